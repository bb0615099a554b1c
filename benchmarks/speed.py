"""Native time / our time for value plus gradient. Above 1, ours is the faster."""

import argparse
import json
import warnings
from pathlib import Path

import jax
import numpy as np

from benchmarks import overhead, speed_report
from benchmarks.steps import MODES
from benchmarks.timing import interleaved
from benchmarks.workloads import WORKLOADS
from rules.backends import backend_of

SIZES = {"small": 1e-3, "usual": 1, "tenfold": 10}


def check_agreement(name, native, ours):
    for a, b in zip(native, ours, strict=True):
        a, b = backend_of(a).to_numpy(a), backend_of(b).to_numpy(b)
        a, b = a[np.isfinite(a)], b[np.isfinite(a)]  # On awkward data, native's may be NaN.
        # torch's float32 3-norm is itself off by 2e-3 at the usual size, and more beyond.
        allowed = 1e-2 * max(1, a.size / 4e6) if a.dtype.itemsize == 4 else 1e-6
        if not np.linalg.norm((a - b).ravel()) <= allowed * np.linalg.norm(a.ravel()):
            raise SystemExit(f"{name}: our gradient and the native one differ")


def prepare(workload, mode, size, device):
    """The native step and ours, compiled and found to agree."""
    make, field = MODES[mode]
    inputs = workload.inputs(SIZES[size])
    native = make(getattr(workload, field), inputs, device, ours=False)
    ours = make(workload.ours, inputs, device, ours=True)
    check_agreement(f"{workload.name}, {mode}, {size}", native.run(), ours.run())
    return native, ours


def measure(workload, mode, size, steps, seconds):
    native, ours = steps
    *times, ratio = interleaved(native.run, ours.run, seconds)
    target = {"eager": workload.targets[0], "JAX": workload.targets[1], "compiled": 0.8}.get(mode)
    sides = [{"seconds": t, **step.facts()} for t, step in zip(times, (native, ours))]
    target = target if size == "usual" else None
    return {"ratio": ratio, "target": target, "native": sides[0], "ours": sides[1]}


def cases(options):
    for size in options.sizes:
        for workload in WORKLOADS:
            named = any(part in workload.name for part in options.only)
            if named or (not options.only and (size == "usual" or workload.every_size)):
                modes = [m for m in options.modes if getattr(workload, MODES[m][1])]
                yield from ((workload, mode, size) for mode in modes)


def line(result):
    native, ours = result["native"], result["ours"]
    text = f"{native['seconds'] * 1e3:10.2f}{ours['seconds'] * 1e3:10.2f}{result['ratio']:7.2f}"
    text += f"{native['peak'] / 1e6:11.0f}{ours['peak'] / 1e6:9.0f}"
    if result["ratio"] < (result["target"] or 0):
        text += f"  short of {result['target']}"
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of the names of the workloads to run")
    parser.add_argument("--modes", nargs="*", choices=MODES, default=list(MODES))
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=["usual", "small", "tenfold"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=1.0, help="to time each case for")
    parser.add_argument("--write", action="store_true", help="write the manual's page and plot")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="torch._inductor")
    jax.config.update("jax_enable_x64", True)
    # A run of some cases replaces only their figures.
    store = Path(f"build/speed-{options.device}.json")
    store.parent.mkdir(exist_ok=True)
    results = json.loads(store.read_text()) if store.exists() else {}
    todo = list(cases(options))
    print(f"{'':76}native ms   ours ms  ratio  native MB  ours MB")
    for i, (workload, mode, size) in enumerate(todo, 1):
        print(f"{i:3}/{len(todo):<4}{workload.name:50}{mode:9}{size:8}", end="", flush=True)
        steps = prepare(workload, mode, size, options.device)
        result = measure(workload, mode, size, steps, options.seconds)
        results.setdefault(workload.name, {}).setdefault(size, {})[mode] = result
        store.write_text(json.dumps(results))
        print(line(result))
    overheads = "" if options.only and not options.write else overhead.table()
    print(overheads)
    if options.write:
        speed_report.write(results, overheads, options.device)


if __name__ == "__main__":
    main()

"""Native time / our time for value plus gradient. Above 1, ours is the faster."""

import argparse

import jax
import numpy as np

from benchmarks.steps import MODES
from benchmarks.timing import interleaved
from benchmarks.workloads import WORKLOADS
from rules.backends import backend_of


def check_agreement(name, native, ours):
    for a, b in zip(native, ours, strict=True):
        a, b = backend_of(a).to_numpy(a), backend_of(b).to_numpy(b)
        # torch's float32 3-norm is itself off by 2e-3.
        allowed = 1e-2 if a.dtype.itemsize == 4 else 1e-6
        if not np.linalg.norm((a - b).ravel()) <= allowed * np.linalg.norm(a.ravel()):
            raise SystemExit(f"{name}: our gradient and the native one differ")


def measure(workload, mode, scale=1.0, device="cpu", seconds=1.0):
    make, field = MODES[mode]
    inputs = workload.inputs(scale)
    native = make(getattr(workload, field), inputs, device, ours=False)
    ours = make(workload.ours, inputs, device, ours=True)
    check_agreement(f"{workload.name}, {mode}", native(), ours())
    return interleaved(native, ours, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of the names of the workloads to run")
    only = parser.parse_args().only
    jax.config.update("jax_enable_x64", True)
    print(f"{'workload':44}{'mode':15}{'native ms':>10}{'ours ms':>10}{'ratio':>8}{'target':>8}")
    for workload in WORKLOADS:
        if only and not any(part in workload.name for part in only):
            continue
        for mode, target in zip(("eager torch", "jitted JAX"), workload.targets):
            if getattr(workload, MODES[mode][1]):
                native, ours, ratio = measure(workload, mode)
                figures = f"{native * 1e3:10.2f}{ours * 1e3:10.2f}{ratio:8.2f}{target:8}"
                print(
                    f"{workload.name:44}{mode:15}{figures}{'  short' * (ratio < target)}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

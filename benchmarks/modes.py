"""The four lowest modes of a grid and their gradient in the masses, as SciPy's time / ours."""

import argparse
import math
import resource
import statistics
import timeit
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import rules
from benchmarks.structures import check_agreement, eager, jitted
from benchmarks.timing import interleaved
from rules import linalg

TARGET = 0.5


def on_numpy(f, inputs):
    return lambda: rules.value_and_grad(f)(*inputs)


MODES = {"NumPy": on_numpy, "torch": eager, "JAX": jitted}


def grid_modes(scale, mode):
    """The size, and SciPy's program and ours. Ours is not told where to shift."""
    side = round(100 * math.sqrt(scale))
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    K, masses = (
        scipy.sparse.kronsum(line, line, "csc"),
        np.random.default_rng(0).uniform(1, 2, side**2),
    )
    stiffness = linalg.Sparse(K.data, *K.tocoo().coords, K.shape)

    def by_hand():
        w, V = scipy.sparse.linalg.eigsh(K, 4, scipy.sparse.diags_array(masses), sigma=0)
        return w.sum(), -(V**2) @ w

    def ours(masses):
        return linalg.eigsh(stiffness, 4, linalg.Diagonal(masses), which="SA").eigenvalues.sum()

    return f"{side}×{side}", by_hand, MODES[mode](ours, [masses])


def beside_scipy(seconds):
    yield "| Grid | Mode | SciPy's ms | Our ms | Ratio |\n" + "| --- " * 5 + "|"
    for mode in MODES:
        size, theirs, ours = grid_modes(1, mode)
        check_agreement(f"modes, {mode}", theirs(), ours())
        a, b, ratio = interleaved(theirs, ours, seconds)
        figure = f"{ratio:.2f}" if ratio >= TARGET else f"**{ratio:.2f}** ({TARGET})"
        yield f"| {size} | {mode} | {a * 1e3:.1f} | {b * 1e3:.1f} | {figure} |"


def _peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _alone(mode):
    before, (size, theirs, ours) = _peak(), grid_modes(10, mode if mode in MODES else "NumPy")
    run = ours if mode in MODES else theirs
    if not all(np.isfinite(np.asarray(x)).all() for x in run()):
        raise SystemExit(f"modes, {mode}: the result is not finite")
    seconds = statistics.median(timeit.repeat(run, number=1, repeat=3))
    return f"| {size} | {mode} | {seconds * 1e3:.0f} | {_peak() - before:.0f} |"


def tenfold():
    """A process for each row, since its peak never falls."""
    yield "| Grid | Mode | ms | Peak MB |\n" + "| --- " * 4 + "|"
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        yield from pool.map(_alone, ["SciPy", *MODES])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenfold", action="store_true", help="each alone, at ten times the size")
    parser.add_argument("--seconds", type=float, default=3.0, help="to time each case for")
    options = parser.parse_args()
    for row in tenfold() if options.tenfold else beside_scipy(options.seconds):
        print(row, flush=True)


if __name__ == "__main__":
    main()

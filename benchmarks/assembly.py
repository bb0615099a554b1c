"""Value plus gradient through the assembly B' diag(s) B in float64, as SciPy's time / ours.

B has twelve strains for each square element of a grid, and two unknowns for each node. The loss is
the sum of the squares of the entries. SciPy's gradient is by hand.
"""

import argparse
import resource
import time

import numpy as np
import scipy.sparse

import rules
from benchmarks.structures import check_agreement, eager, jitted
from benchmarks.timing import interleaved
from rules.linalg import Diagonal, Sparse


def strains(height, width):
    unknowns = np.arange(2 * (height + 1) * (width + 1)).reshape(height + 1, width + 1, 2)
    corners = [unknowns[i : i + height, j : j + width] for i, j in np.ndindex(2, 2)]
    columns = np.concatenate(corners, -1).reshape(-1, 1, 8)
    rows = np.arange(12 * height * width).reshape(-1, 12, 1)
    element = np.random.default_rng(0).normal(size=(12, 8))
    entries = [x.ravel() for x in np.broadcast_arrays(element, rows, columns)]
    return Sparse(*entries, (rows.size, unknowns.size))


def on_numpy(f, inputs):
    return lambda: rules.value_and_grad(f)(*inputs)


def rows_for(B, seconds):
    s = np.random.default_rng(1).uniform(1, 2, B.shape[0])
    S = scipy.sparse.csr_array((B.values, (B.rows, B.columns)))

    def by_hand():
        K = S.T @ scipy.sparse.diags_array(s) @ S
        return (K.data**2).sum(), 2 * (S @ K * S).sum(axis=1)

    def loss(s):
        return ((B.T @ Diagonal(s) @ B).values ** 2).sum()

    for mode, make in {"NumPy": on_numpy, "torch": eager, "JAX": jitted}.items():
        ours, start = make(loss, [s]), time.perf_counter()
        result, first = ours(), time.perf_counter() - start
        check_agreement(mode, by_hand(), result)
        *times, ratio = interleaved(by_hand, ours, seconds, 3)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        figures = [f"{t * 1e3:.0f}" for t in (*times, first)]
        yield [f"{len(s) // 12:,}", mode, *figures, f"{ratio:.1f}", f"{peak:.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.0, help="to time each case for")
    seconds = parser.parse_args().seconds
    print("| Elements | Mode | SciPy's ms | Our ms | First call | Ratio | Process's peak MB |")
    print("| --- " * 7 + "|")
    for shape in (30, 90), (95, 285):
        for row in rows_for(strains(*shape), seconds):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()

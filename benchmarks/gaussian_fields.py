"""Samples and variances of a Gaussian field on a grid in float64, beside SciPy's `splu` alone.

Each of our rows includes a factorization, of new values on a known pattern. `splu` gets the options
that suit a definite matrix. Each row has a process of its own, since a peak never falls.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

import rules
from benchmarks.timing import interleaved
from rules import linalg

DEFINITE = {
    "permc_spec": "MMD_AT_PLUS_A",
    "diag_pivot_thresh": 0.0,
    "options": {"SymmetricMode": True},
}

JOBS = {
    "solve": linalg.solve,
    "sample": lambda Q, z: linalg.solve(linalg.cholesky(Q).mT, z),
    "variances": lambda Q, z: linalg.inverse_diagonal(Q),
}


def precision(m):
    line = scipy.sparse.diags_array([-1, 2.01, -1], offsets=[-1, 0, 1], shape=(m, m))
    return scipy.sparse.coo_array(scipy.sparse.kronsum(line, line))


def program(Q, job, library, with_gradient):
    values, z = Q.data, np.random.default_rng(0).normal(size=Q.shape[0])

    def loss(v):
        A = linalg.PositiveDefinite(linalg.Sparse(v, Q.row, Q.col, Q.shape))
        return (JOBS[job](A, z) ** 2).sum()

    if library == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        jitted = jax.jit(jax.value_and_grad(loss) if with_gradient else loss)
        return lambda: jax.block_until_ready(jitted(values))
    if library == "torch":
        import torch

        v, z = torch.tensor(values, requires_grad=with_gradient), torch.tensor(z)
        return lambda: torch.autograd.grad(loss(v), v) if with_gradient else loss(v)
    return lambda: (rules.value_and_grad(loss) if with_gradient else loss)(values)


def _peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def row(m, job, library, with_gradient):
    Q = precision(m)
    C = Q.tocsc()

    def theirs():
        return splu(C, **DEFINITE)

    ours = theirs
    if job != "splu":
        program(precision(3), job, library, with_gradient)()  # This imports what is needed.
        ours = program(Q, job, library, with_gradient)
    before, start = _peak(), time.perf_counter()
    ours()
    first, peak = time.perf_counter() - start, _peak() - before
    *times, ratio = interleaved(ours, theirs, seconds=0.5, rounds=3)
    figures = [f"{x:.0f}" for x in (first * 1e3, times[0] * 1e3, times[1] * 1e3)]
    names = [f"{m} × {m}", job + " and gradient" * with_gradient, library]
    return f"| {' | '.join([*names, *figures])} | {ratio:.1f} | {peak:.0f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, nargs="+", default=[100, 316])
    parser.add_argument("--libraries", nargs="+", default=["numpy", "torch", "jax"])
    options = parser.parse_args()
    print("| Grid | Job | Library | First ms | Later ms | `splu` ms | Ours / `splu` | Peak MB |")
    print("| --- " * 8 + "|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for m in options.sides:
            cases = [(job, library, True) for library in options.libraries for job in JOBS]
            if "numpy" in options.libraries:
                cases = [(job, "numpy", False) for job in ("splu", *JOBS)] + cases
            for case in cases:
                print(pool.submit(row, m, *case).result(), flush=True)


if __name__ == "__main__":
    main()

"""`expm_multiply` and sparse `lstsq` in float64, as the peer's time / ours."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import torch

from benchmarks.timing import interleaved
from rules import linalg, value_and_grad

jax.config.update("jax_enable_x64", True)


def birth_and_death(scale):
    """The generator of a queue whose rates depend on its length, and a spread-out start."""
    n = 100_000 * scale
    x = np.linspace(0, 1, n)
    births, deaths = 30 * (1 - x[:-1]), 20 * x[1:]
    leaving = np.r_[births, 0] + np.r_[0, deaths]
    Q = scipy.sparse.diags_array([births, -leaving, deaths], offsets=[-1, 0, 1], format="csr")
    p = np.exp(-20 * (x - 0.3) ** 2)
    name = f"`expm_multiply`, {n:,} states"
    return name, Q, p / p.sum(), linalg.expm_multiply, scipy.sparse.linalg.expm_multiply


def smoothing(scale):
    """A signal that is seen at every third point, with a penalty on its second differences."""
    n = 30_000 * scale
    D = scipy.sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(n - 2, n))
    A = scipy.sparse.vstack([scipy.sparse.eye_array(n, format="csr")[::3], 3 * D], "csr")

    def normal_equations(A, b):
        return scipy.sparse.linalg.spsolve(A.T @ A, A.T @ b)

    b = np.random.default_rng(0).normal(size=A.shape[0])
    return f"`lstsq`, {n:,} unknowns", A, b, linalg.lstsq, normal_equations


def runner(mode, f, A, b, with_gradient=False):
    rows, columns = A.tocoo().coords

    def value(values, b):
        return f(linalg.Sparse(values, rows, columns, A.shape), b)

    def loss(values, b):
        return (value(values, b) ** 2).sum()

    if mode == "JAX":
        g = jax.jit(jax.value_and_grad(loss, (0, 1)) if with_gradient else value)
        arrays = jnp.asarray(A.data), jnp.asarray(b)
        return lambda: jax.block_until_ready(g(*arrays))
    if mode == "torch":
        tensors = [torch.tensor(x, requires_grad=with_gradient) for x in (A.data, b)]
        if with_gradient:
            return lambda: torch.autograd.grad(loss(*tensors), tensors)
        return lambda: value(*tensors)
    return lambda: value_and_grad(loss, (0, 1))(A.data, b) if with_gradient else f(A, b)


PROGRAMS = [birth_and_death, smoothing]
MODES = ["NumPy", "torch", "JAX"]


def beside_scipy(make, seconds):
    name, A, b, f, peer = make(1)
    wanted = peer(A, b)
    for mode in MODES:
        ours = runner(mode, f, A, b)
        if not np.abs(np.asarray(ours()) - wanted).max() <= 1e-9 * np.abs(wanted).max():
            raise SystemExit(f"{name}, {mode}: our result and SciPy's differ")
        *times, ratio = interleaved(lambda: peer(A, b), ours, seconds, rounds=3)
        yield f"| {name} | {mode} | {times[0] * 1e3:.0f} | {times[1] * 1e3:.0f} | {ratio:.2f} |"


def _peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _alone(make, mode, scale):
    """The value, and then the value with its gradient. JAX's times include compiling."""
    before, (name, A, b, f, _), figures = _peak(), make(scale), []
    for with_gradient in False, True:
        run, start = runner(mode, f, A, b, with_gradient), time.perf_counter()
        run()
        figures += [f"{time.perf_counter() - start:.2f}", f"{_peak() - before:.0f}"]
    return f"| {' | '.join([name, mode, *figures])} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of {[f.__name__ for f in PROGRAMS]}")
    parser.add_argument("--scale", type=int, help="ours alone, at so many times the size")
    parser.add_argument("--mode", choices=MODES, default="NumPy", help="for --scale")
    parser.add_argument("--seconds", type=float, default=3.0, help="to time each case for")
    options = parser.parse_args()
    programs = [f for f in PROGRAMS if f.__name__ in options.only or not options.only]
    if options.scale:
        print("| Program | Mode | Value, s | Peak MB | With gradient, s | Peak MB |")
        print("| --- " * 6 + "|")
        # A process for each row, since its peak never falls.
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            for make in programs:
                print(pool.submit(_alone, make, options.mode, options.scale).result(), flush=True)
        return
    print("| Program | Mode | SciPy's ms | Our ms | Ratio |\n" + "| --- " * 5 + "|")
    for make in programs:
        for row in beside_scipy(make, options.seconds):
            print(row, flush=True)


if __name__ == "__main__":
    main()

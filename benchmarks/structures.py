"""Value plus gradient through structured matrices in float64, as the peer's time / ours.

The peers need `pip install ".[bench]"`. Every solver is direct.
"""

import argparse
import math
import resource
import statistics
import timeit
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
import torch
from jax.experimental.sparse.linalg import spsolve

from benchmarks.timing import interleaved
from rules import linalg

jax.config.update("jax_enable_x64", True)


class Program(NamedTuple):
    name: str
    inputs: list
    """The gradient is in the floating-point ones."""
    ours: Any
    peers: dict
    """For each mode, the peer's name, its function and the ratio that we aim at."""


def likelihood(A, y):
    A = linalg.factorize(A)
    return y @ linalg.solve(A, y) + linalg.logdet(A)


def gaussian_process(scale):
    n, rng = {1: 1024, 10: 3240}[scale], np.random.default_rng(0)
    t = rng.uniform(0, 10, n)
    K = np.exp(-abs(t[:, None] - t)) + 0.1 * np.eye(n)

    def in_torch(K, y):
        L = torch.linalg.cholesky(K)
        z = torch.linalg.solve_triangular(L, y[:, None], upper=False)
        return (z**2).sum() + 2 * L.diagonal().log().sum()

    def in_jax(K, y):
        L = jnp.linalg.cholesky(K)
        z = jax.scipy.linalg.solve_triangular(L, y, lower=True)
        return (z**2).sum() + 2 * jnp.log(L.diagonal()).sum()

    return Program(
        f"Gaussian process likelihood, n = {n:,}",
        [K, rng.normal(size=n)],
        lambda K, y: likelihood(linalg.PositiveDefinite(K), y),
        {"torch": ("Cholesky by hand", in_torch, 2.3), "JAX": ("Cholesky by hand", in_jax, 2.3)},
    )


def torch_sla_solve(values, rows, columns, b):
    import torch_sla

    return torch_sla.spsolve(values, rows, columns, (len(b), len(b)), b, "scipy", "lu")


def poisson(scale):
    side = round(120 * math.sqrt(scale))
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    A = scipy.sparse.kronsum(line, line, "csr")
    pattern = [index.astype(np.int64) for index in (*A.tocoo().coords, A.indptr)]

    def ours(values, b, rows, columns, starts):
        return (linalg.solve(linalg.Sparse(values, rows, columns, A.shape), b) ** 2).sum()

    def in_torch(values, b, rows, columns, starts):
        return (torch_sla_solve(values, rows, columns, b) ** 2).sum()

    def in_jax(values, b, rows, columns, starts):
        return (spsolve(values, columns, starts, b) ** 2).sum()

    return Program(
        f"Poisson solve on a {side}×{side} grid",
        [A.data, np.random.default_rng(0).normal(size=side**2), *pattern],
        ours,
        {"torch": ("torch-sla", in_torch, 1.1), "JAX": ("JAX's `spsolve`", in_jax, 2)},
    )


def _three_diagonals(n):
    rng = np.random.default_rng(0)
    return rng.uniform(-1, 1, n - 1), rng.uniform(2, 3, n), rng.uniform(-1, 1, n - 1)


def tridiagonal(scale):
    n = 200_000 * scale
    i = torch.arange(n)
    rows, columns = torch.cat([i[1:], i, i[:-1]]), torch.cat([i[:-1], i, i[1:]])

    def ours(lower, diagonal, upper, b):
        return (linalg.solve(linalg.Tridiagonal(lower, diagonal, upper), b) ** 2).sum()

    def in_torch(lower, diagonal, upper, b):
        return (torch_sla_solve(torch.cat([lower, diagonal, upper]), rows, columns, b) ** 2).sum()

    def in_jax(lower, diagonal, upper, b):
        import lineax

        A = lineax.TridiagonalLinearOperator(diagonal, lower, upper)
        return (lineax.linear_solve(A, b, lineax.Tridiagonal()).value ** 2).sum()

    return Program(
        f"tridiagonal solve, n = {n:,}",
        [*_three_diagonals(n), np.random.default_rng(1).normal(size=n)],
        ours,
        {"torch": ("torch-sla", in_torch, 5), "JAX": ("lineax", in_jax, 0.9)},
    )


def low_rank(scale):
    n, rank, rng = 20_000 * scale, 32, np.random.default_rng(0)

    def in_torch(d, U, y):
        from linear_operator.operators import DiagLinearOperator, LowRankRootLinearOperator

        A = LowRankRootLinearOperator(U) + DiagLinearOperator(d)
        return sum(A.inv_quad_logdet(y[:, None], logdet=True))

    def in_jax(d, U, y):
        W = U / d[:, None]
        L = jnp.linalg.cholesky(jnp.eye(rank) + U.T @ W)
        z = jax.scipy.linalg.solve_triangular(L, y @ W, lower=True)
        return y @ (y / d) - z @ z + jnp.log(d).sum() + 2 * jnp.log(L.diagonal()).sum()

    return Program(
        f"diagonal plus rank {rank}, n = {n:,}, solve and `logdet`",
        [rng.uniform(1, 2, n), rng.normal(size=(n, rank)) / rank**0.5, rng.normal(size=n)],
        lambda d, U, y: likelihood(linalg.LowRankUpdate(linalg.Diagonal(d), U), y),
        {"torch": ("linear_operator", in_torch, 1), "JAX": ("Woodbury by hand", in_jax, 0.8)},
    )


def shifted_kronecker(scale):
    side, rng = round(100 * math.sqrt(scale)), np.random.default_rng(0)
    t = np.linspace(0, 10, side)
    # The peers differentiate eigenvectors, or may, so these kernels have distinct eigenvalues.
    kernels = [np.exp(-abs(t[:, None] - t) / length) for length in (1, 2)]

    def ours(A, B, noise, y):
        K = linalg.Kronecker(linalg.PositiveDefinite(A), linalg.PositiveDefinite(B))
        return likelihood(linalg.Shifted(K, noise), y)

    def in_torch(A, B, noise, y):
        from linear_operator.operators import KroneckerProductLinearOperator

        K = KroneckerProductLinearOperator(A, B).add_diagonal(noise)
        return sum(K.inv_quad_logdet(y[:, None], logdet=True))

    def in_jax(A, B, noise, y):
        (v, V), (w, W) = jnp.linalg.eigh(A), jnp.linalg.eigh(B)
        d = jnp.outer(v, w) + noise
        return ((V.T @ y.reshape(side, side) @ W) ** 2 / d + jnp.log(d)).sum()

    return Program(
        f"`Shifted(Kronecker)` likelihood, {side} × {side} points",
        [*kernels, np.array(0.1), rng.normal(size=side**2)],
        ours,
        {"torch": ("linear_operator", in_torch, 1), "JAX": ("`eigh` by hand", in_jax, 0.8)},
    )


def tridiagonal_logdet(scale):
    n = 100_000 * scale
    return Program(
        f"tridiagonal `logdet`, n = {n:,}",
        _three_diagonals(n),
        lambda *diagonals: linalg.logdet(linalg.Tridiagonal(*diagonals)),
        {},
    )


def _floating(inputs):
    return [i for i, x in enumerate(inputs) if x.dtype.kind == "f"]


def eager(f, inputs):
    tensors = [torch.tensor(x) for x in inputs]
    moving = [tensors[i].requires_grad_() for i in _floating(inputs)]

    def run():
        # As in training, no two steps see the same matrix, so no cache of factors can help.
        tensors[0].detach().mul_(1 + 1e-12)
        value = f(*tensors)
        return value.detach(), *torch.autograd.grad(value, moving)

    return run


def jitted(f, inputs):
    arrays = [jnp.asarray(x) for x in inputs]
    both = jax.jit(jax.value_and_grad(f, _floating(inputs)))
    return lambda: jax.tree.leaves(jax.block_until_ready(both(*arrays)))


PROGRAMS = [gaussian_process, poisson, tridiagonal, low_rank, shifted_kronecker, tridiagonal_logdet]
MODES = {"torch": eager, "JAX": jitted}


def check_agreement(name, theirs, ours):
    for a, b in zip(map(np.asarray, theirs), map(np.asarray, ours), strict=True):
        if not np.linalg.norm(a - b) <= 1e-9 * np.linalg.norm(a):
            raise SystemExit(f"{name}: our result and the peer's differ")


def beside_peers(programs, seconds):
    yield "| Program | Mode | Peer | Peer's ms | Our ms | Ratio |\n" + "| --- " * 6 + "|"
    for program in (make(1) for make in programs):
        for mode, (peer, f, target) in program.peers.items():
            theirs, ours = (MODES[mode](g, program.inputs) for g in (f, program.ours))
            check_agreement(f"{program.name}, {mode}", theirs(), ours())
            *times, ratio = interleaved(theirs, ours, seconds)
            figures = [f"{t * 1e3:.1f}" for t in times]
            figures.append(f"{ratio:.2f}" if ratio >= target else f"**{ratio:.2f}** ({target})")
            yield f"| {' | '.join([program.name, mode, peer, *figures])} |"


def _peak():
    """In MB. SuperLU and LAPACK allocate where neither framework's profiler sees it."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _alone(make, mode):
    before, program = _peak(), make(10)
    run = MODES[mode](program.ours, program.inputs)
    if not all(np.isfinite(np.asarray(x)).all() for x in run()):
        raise SystemExit(f"{program.name}, {mode}: our result is not finite")
    seconds = statistics.median(timeit.repeat(run, number=1, repeat=3))
    return f"| {program.name} | {mode} | {seconds * 1e3:.0f} | {_peak() - before:.0f} |"


def tenfold(programs):
    """A process for each row, since its peak never falls. The peak includes the inputs."""
    yield "| Program | Mode | Our ms | Peak MB |\n" + "| --- " * 4 + "|"
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for make in programs:
            for mode in MODES:
                yield pool.submit(_alone, make, mode).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of {[f.__name__ for f in PROGRAMS]}")
    parser.add_argument("--tenfold", action="store_true", help="ours alone, at ten times the size")
    parser.add_argument("--seconds", type=float, default=3.0, help="to time each case for")
    options = parser.parse_args()
    programs = [f for f in PROGRAMS if f.__name__ in options.only or not options.only]
    for row in tenfold(programs) if options.tenfold else beside_peers(programs, options.seconds):
        print(row, flush=True)


if __name__ == "__main__":
    main()

"""A nonlinear Poisson equation by `root(jacobian=)`, beside Newton and the adjoint by hand.

The equation is -Δu + u³ = load on the unit square. `--tenfold LIBRARY` gives our time and peak
memory at ten times the unknowns.
"""

import resource
import sys
import time

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

import rules
from benchmarks.timing import interleaved
from rules.linalg import Diagonal, Sparse

ORDERINGS = "COLAMD", "MMD_AT_PLUS_A"
"""The default of `splu`, and the one that suits this matrix."""


def problem(m):
    T = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(m, m)) * (m + 1) ** 2
    return scipy.sparse.kronsum(T, T, "csc"), np.random.default_rng(0).uniform(50, 150, m * m)


def by_hand(K, load, ordering):
    u = np.zeros_like(load)
    while True:
        factors = splu(K + scipy.sparse.diags_array(3 * u**2), permc_spec=ordering)
        u = u - (step := factors.solve(K @ u + u**3 - load))
        if abs(step).max() <= 1e-10 * abs(u).max():
            return u @ u, factors.solve(2 * u, "T")


def ours(library, K, load):
    """A function that gives the value and the gradient."""
    K, convert = K.tocoo(), np.asarray
    if library == "torch":
        import torch

        convert = torch.tensor
    elif library == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        convert = jax.numpy.asarray
    K, load = Sparse(convert(K.data), K.row, K.col, K.shape), convert(load)

    def loss(load):
        u = rules.root(
            lambda u, load: K @ u + u**3 - load,
            0 * load,
            load,
            jacobian=lambda u, load: K + Diagonal(3 * u**2),
        )
        return (u * u).sum()

    if library == "torch":
        load.requires_grad_()
        return lambda: ((y := loss(load)).detach(), torch.autograd.grad(y, load)[0])
    if library == "jax":
        both = jax.jit(jax.value_and_grad(loss))
        return lambda: jax.block_until_ready(both(load))
    return lambda: rules.value_and_grad(loss)(load)


def rows():
    K, load = problem(100)
    for library, name in ("numpy", "NumPy"), ("torch", "eager torch"), ("jax", "jitted JAX"):
        run = ours(library, K, load)
        np.testing.assert_allclose(run()[1], by_hand(K, load, ORDERINGS[0])[1], rtol=1e-8)
        for ordering in ORDERINGS:
            ratio = interleaved(lambda o=ordering: by_hand(K, load, o), run)[2]
            yield f"| nonlinear Poisson, 100×100, {name} | `splu`, {ordering} | {ratio:.2f} |"


def tenfold(library):
    run = ours(library, *problem(316))
    run()
    start = time.perf_counter()
    run()
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{library}: {seconds:.1f} s, {peak >> 10} MB"


if __name__ == "__main__":
    for row in [tenfold(sys.argv[2])] if "--tenfold" in sys.argv else rows():
        print(row, flush=True)

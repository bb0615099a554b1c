"""A conductivity field, recovered from temperatures through SciPy's sparse solver.

On a grid, -div(k grad u) = f is A u = f, with A = G' diag(M k) G: G takes differences across the
faces of the cells, and M averages k onto them. The rule factorizes A once, and its pullback solves
the adjoint equation with the same factors.
"""

import functools

import jax
import numpy as np
import scipy.optimize
import scipy.sparse as sparse
import torch
from scipy.sparse.linalg import splu

import rules
from rules import NoTangent, NumpyArray, Thunk
from rules.base import exp


@functools.cache
def operators(n):
    """G and M for n × n cells, with u = 0 outside them."""
    step, eye = sparse.eye(n + 1, n) - sparse.eye(n + 1, n, k=-1), sparse.eye(n)
    G = (n + 1) * sparse.vstack([sparse.kron(step, eye), sparse.kron(eye, step)], "csr")
    return G, sparse.diags(1 / (abs(G) @ np.ones(n * n))) @ abs(G)


def factorize(k):
    G, M = operators(len(k))
    return splu((G.T @ sparse.diags(M @ k.ravel()) @ G).tocsc())


@rules.primitive(host=True, result_like=lambda k, f: f)
def temperature(k, f):
    """`k` is n × n. `f` has a row per cell, and a column per experiment."""
    return factorize(k).solve(f)


@rules.rrule.register(temperature)
def _(k: NumpyArray, f: NumpyArray):
    (G, M), factors = operators(len(k)), factorize(k)
    u = factors.solve(f)

    def pullback(u_bar):
        v = factors.solve(u_bar, "T")
        return NoTangent(), Thunk(lambda: -(M.T @ ((G @ v) * (G @ u)).sum(1)).reshape(k.shape)), v

    return u, pullback


def misfit(log_k, sources, seen):
    return ((temperature(exp(log_k), sources) - seen) ** 2).sum() / (seen**2).sum()


def in_torch(log_k, *data):
    log_k = torch.tensor(log_k, requires_grad=True)
    value = misfit(log_k, *map(torch.tensor, data))
    value.backward()
    return value.item(), log_k.grad.numpy(force=True)


in_jax = jax.jit(jax.value_and_grad(misfit))


def truth(n):
    """The logarithm of k: a conducting inclusion."""
    x, y = np.meshgrid(*[(np.arange(n) + 0.5) / n] * 2)
    return np.exp(-((x - 0.6) ** 2 + (y - 0.4) ** 2) / 0.05)


def recover(value_and_gradient, n, experiments=8):
    sources = np.random.default_rng(0).normal(size=(n * n, experiments))
    seen = temperature(np.exp(truth(n)), sources)

    def objective(log_k):
        value, gradient = value_and_gradient(log_k.reshape(n, n), sources, seen)
        return float(value), np.ravel(gradient)

    options = {"jac": True, "method": "L-BFGS-B", "tol": 1e-13}
    return scipy.optimize.minimize(objective, np.zeros(n * n), **options).x.reshape(n, n)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    for name, framework in ("torch", in_torch), ("JAX", in_jax):
        error = abs(recover(framework, 16) - truth(16)).max()
        print(f"{name:6} log k on 16 × 16 cells, to within {error:.0e}")

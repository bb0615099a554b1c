"""Dense matrices as sparse and banded ones, and the routes to their second derivatives."""

import jax
import numpy as np
import scipy.linalg
import torch

import rules
from rules.linalg import Banded, Sparse, Tridiagonal

TYPES = "Sparse", "Banded", "Tridiagonal"


def stored(name, A):
    """The rows and columns of the entries that this type keeps, and the type from those entries."""
    n = len(A)
    if name == "Sparse":
        rows, columns = np.nonzero((A != 0) | (A.T != 0))
        return rows, columns, lambda v: Sparse(v, rows, columns, (n, n))
    if name == "Tridiagonal":
        i = np.arange(n)
        rows, columns = np.r_[i[1:], i, i[:-1]], np.r_[i[:-1], i, i[1:]]
        return (
            rows,
            columns,
            lambda v: Tridiagonal(v[..., : n - 1], v[..., n - 1 : 2 * n - 1], v[..., 2 * n - 1 :]),
        )
    width = int(max(scipy.linalg.bandwidth(A)))
    all_rows = np.arange(-width, width + 1)[:, None] + np.arange(n)
    is_entry = (all_rows >= 0) & (all_rows < n)
    places = np.cumsum(is_entry).reshape(is_entry.shape) * is_entry - is_entry
    return all_rows[is_entry], is_entry.nonzero()[1], lambda v: Banded(v[..., places], width, width)


def tridiagonal_like(A, symmetry):
    """The three middle diagonals, or if those are nearly singular, a similar tridiagonal matrix."""
    T = np.triu(np.tril(A, 1), -1)
    sizes = np.sqrt(abs(T).max(0) * abs(T).max(1))
    fits = symmetry != "definite" or np.linalg.eigvalsh(T.astype(complex))[0] > 0
    if fits and sizes.all() and np.linalg.cond(T / np.sqrt(np.outer(sizes, sizes))) < 1e4:
        return T
    T = np.triu(np.tril(scipy.linalg.hessenberg(A), 1), -1)
    return T if symmetry == "general" else (T + T.conj().T) / 2


def accurate_inverse(A):
    """With Newton's steps in extended precision, where the machine has it."""
    X = np.linalg.inv(A.astype(complex)).astype(np.clongdouble)
    for _ in range(2):
        X = X + X @ (np.eye(len(A)) - A @ X)
    return X.astype(complex)


def field(m, n, dtype):
    """The precision of a Gaussian field on an m × n grid, with uneven couplings."""
    rng = np.random.default_rng(0)
    links = np.kron(np.eye(m), np.eye(n, k=1)) + np.eye(m * n, k=n)
    C = links * rng.uniform(0.5, 1, links.shape)
    C = C * np.exp(1j * rng.normal(size=C.shape)) if np.dtype(dtype).kind == "c" else C
    C = C + C.conj().T
    return np.diag(abs(C).sum(1) + 0.5) - C


def _nested(inner, outer):
    return lambda f, t: (f(t), inner(f)(t), outer(inner(f))(t))


def _jitted(route):
    return lambda f, t: jax.jit(lambda t: route(f, t))(t)


def _backward_twice(f, t):
    [slope] = torch.autograd.grad(y := f(t.requires_grad_()), t, create_graph=True)
    return y, slope, torch.autograd.grad(slope, t)[0]


derivatives = {
    "numpy": _nested(rules.grad, rules.grad),
    "torch backward": _backward_twice,
    "torch forward over reverse": _nested(torch.func.grad, torch.func.jacfwd),
    "torch forward twice": _nested(torch.func.jacfwd, torch.func.jacfwd),
    "jax reverse over forward": _jitted(_nested(jax.jacfwd, jax.grad)),
}
"""Each gives the value, the slope and the curvature of a scalar function f at t."""

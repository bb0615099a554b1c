"""Seeded equations with known solutions, on the matrices of `matrices.py`.

The truth is that of the data as they are stored, and comes with the error that rounding allows.
"""

import dataclasses

import numpy as np

from rules.base import tanh
from tests.support.matrices import matrix


def bent(y):
    return y + tanh(y) / 4


@dataclasses.dataclass
class System:
    """A g(x / units) = p, where g is monotone. Its solution is y × units, and y is about 1 or 0."""

    is_fixed: bool
    A: np.ndarray
    p: np.ndarray
    units: np.ndarray
    rows: np.ndarray
    start: np.ndarray
    weights: np.ndarray

    def f(self, x, p):
        misfit = self.A @ bent(x / self.units) - p
        return x - self.units * misfit if self.is_fixed else self.rows * misfit

    def truth(self):
        """y and the gradient of weights · y in p, each beside its allowed error."""
        A, eps = self.A.astype(float), float(np.finfo(self.A.dtype).eps)
        inverse = np.linalg.inv(A)
        y = g = inverse @ self.p
        for _ in range(40):
            y = g - np.tanh(y) / 4
        w = self.weights / (1 + 0.25 / np.cosh(y) ** 2)
        bar, terms = inverse.T @ w, abs(A) + self.is_fixed * np.eye(len(A))
        error = 64 * eps * abs(inverse) @ terms.sum(1) + 16 * eps**0.75
        bar_terms = abs(w) * error + 64 * eps * terms.T @ abs(bar) + 64 * eps**0.5 * abs(w)
        return (y, error), (bar, abs(inverse).T @ bar_terms + eps * abs(bar).max() * (bar == 0))


def system(is_fixed, family, n, seed, dtype):
    """For odd seeds, the unknowns and the equations have units that span the dtype's digits."""
    rng, digits = np.random.default_rng([seed, n, 7]), np.finfo(dtype).precision * (seed % 2)
    A = matrix(family, n, seed, dtype, "definite" if is_fixed else "general")
    A = A / np.linalg.norm(A, 2) if is_fixed else A
    units, rows = 10.0 ** rng.uniform(-digits / 2, digits / 2, (2, n))
    y = rng.uniform(-2, 2, n) * (rng.uniform(size=n) > 0.2)
    parts = A, A @ bent(y), units, rows, units * (seed % 3), rng.uniform(0.5, 2, n)
    return System(is_fixed, *[x.astype(dtype) for x in parts])


def control_problem(discrete, family, n, seed, dtype):
    """A, B, Q and R. The dynamics are unstable for odd seeds, and each input drives every third."""
    rng = np.random.default_rng([seed, n, 8])
    A = matrix(family, n, seed, dtype)
    A = A / abs(np.linalg.eigvals(A)).max() * (1.2 if seed % 2 else 0.9)
    A = A if discrete or seed % 2 else A - np.eye(n)
    B = rng.normal(size=(n, 3)) * (np.arange(n)[:, None] % 3 == np.arange(3))
    weights = matrix(family, n, seed + 1, dtype, "definite"), np.diag([1, 1e-2, 1e2])
    return [M.astype(dtype) for M in (A, B, *weights)]


def linear_problem(kind, family, n, seed, dtype):
    """The arguments of a Sylvester or Lyapunov solver, and the matrix that acts on the flat X."""
    A, B, C = (matrix(family, n, seed + k, dtype) for k in range(3))
    if kind == "solve_discrete_lyapunov":
        A = (A / abs(np.linalg.eigvals(A)).max() * (0.99 if seed % 2 else 1.5)).astype(dtype)
    a, b, eye = A.astype(np.result_type(dtype, float)), B, np.eye(n)
    if kind == "solve_sylvester":
        return (A, B, C), np.kron(a, eye) + np.kron(eye, b.T)
    if kind == "solve_continuous_lyapunov":
        return (A, C), np.kron(a, eye) + np.kron(eye, a.conj())
    return (A, C), np.eye(n * n) - np.kron(a, a.conj())

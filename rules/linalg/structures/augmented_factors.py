"""Factors of one augmented matrix K = [[alpha I, A], [Aᴴ, 0]], on the host.

Pivoted LU factors of K are accurate for any A, but a column of A with c entries may fill in c² of
theirs. So where A is well conditioned, we factorize Aᴴ A, and refine against K until the digits
that this loses are back.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rules.authoring import Array
from rules.linalg.iterative.loops import nonzero, probes
from rules.linalg.structures.superlu import Factors

_EPS, _REFINEMENTS = np.finfo(float).eps, 5
_SHIFTS = 2.0 ** np.array([-52, -44])
"""Relative to the norm of Aᴴ A. The first is used that keeps it definite in spite of rounding."""
_SLOWEST = 0.1
"""The most of the error that a step of refinement may leave."""


def iterated(step: Callable[[Array], Array], x: Array) -> Array:
    """Three steps of the power method."""
    for _ in range(3):
        x = step(x)
        x = x / nonzero(np.max(abs(x)))
    return x


def quotient(A: Any, x: Array) -> Any:
    """|A x| / |x|, which bounds the least singular value from above."""
    return np.linalg.norm(A @ x) / np.linalg.norm(x)


class NormalEquations:
    """Shifted factors of Aᴴ A, for a CSR matrix A.

    `weakest` is near the singular vector of the least value, or NaN if there are no factors.
    `steps` is the number of solves that refinement needs, or 0 if it would be too slow.
    """

    def __init__(self, A: Any) -> None:
        from scipy import sparse

        n, counts = A.shape[1], np.diff(A.indptr).astype(float)
        self.weakest, self.steps = np.full((n, 1), np.nan), 0
        # A dense row would make Aᴴ A dense.
        if not A.nnz or (counts.max() > 10 * n**0.5 and min(counts @ counts, n * n) > 32 * A.nnz):
            return
        units = nonzero(np.bincount(A.indices, abs(A.data) ** 2, n)) ** -0.5
        M, self.units = A @ sparse.diags_array(units), units[:, None]
        N = M.T.conj() @ M
        for shift in _SHIFTS * abs(N).sum(axis=0).max():
            S = (N + shift * sparse.eye_array(n)).tocoo()
            self.factors = Factors(S.data, S.row, S.col, n, True)
            if self.factors.lu is not None:
                break

        def left(y: Array) -> Array:
            """What a step of refinement leaves of the error y. It leaves all of a null vector."""
            return y - self.factors.solve(M.T.conj() @ (M @ y), False)

        y = iterated(lambda y: self.factors.solve(y, False), start := probes(np.zeros((n, 1)), 0))
        error = iterated(left, start)
        rate = np.max([shift / quotient(M, y) ** 2, np.max(abs(left(error)))])
        if rate < _SLOWEST:
            self.steps = math.ceil(math.log(_EPS) / math.log(rate))
        else:
            y = iterated(left, iterated(left, y))
        self.weakest = self.units * y

    def solve(self, B: Array) -> Array:
        return self.units * self.factors.solve(self.units * B, False)


class AugmentedFactors:
    """It stands in for the `Factors` of K, but can only solve."""

    def __init__(self, values: Array, rows: Array, columns: Array, n: int, definite: bool) -> None:
        from scipy.sparse import csr_array

        self.K = K = csr_array(
            (values.astype(np.result_type(values, float)), (rows, columns)), (n, n)
        )
        self.upper = (diagonal := K.diagonal()) != 0
        self.A, self.alpha = K[self.upper][:, ~self.upper], diagonal[self.upper, None]
        normal = NormalEquations(self.A)
        self.normal = normal if normal.steps else None
        self.factors = normal.factors if normal.steps else Factors(values, rows, columns, n, False)
        self.nbytes = self.factors.nbytes + 2 * (K.data.nbytes + self.A.data.nbytes)

    def solve(self, B: Array, transposed: bool) -> Array:
        """A column is NaN unless it solves a system that is close to this one in each entry."""
        if transposed:
            return self.solve(B.conj(), False).conj()
        R, error = self._judged(X := self._unchecked(B), B)
        for _ in range(_REFINEMENTS):
            if not np.any(error > 4 * _EPS):
                break
            R_new, left = self._judged(X_new := X + self._unchecked(R), B)
            gains = np.any(left < error / 2)
            pairs = (X_new, X), (R_new, R), (left, error)
            X, R, error = [np.where(left < error, new, old) for new, old in pairs]
            if not gains:
                break
        return np.where(error <= _EPS ** (2 / 3), X, np.nan)

    def _judged(self, X: Array, B: Array) -> tuple[Array, Array]:
        """The residual, and the backward error of each column."""
        # An unknown that should be 0 holds the rounding of the others.
        terms = abs(self.K) @ (abs(X) + _EPS**0.5 * abs(X).max(axis=0)) + abs(B)
        R = B - self.K @ X
        return R, (abs(R) / nonzero(terms)).max(axis=0)

    def _unchecked(self, B: Array) -> Array:
        if self.normal is None:
            return self.factors.solve(B, False)
        A, Ah, alpha, F, G = self.A, self.A.T.conj(), self.alpha, B[self.upper], B[~self.upper]
        # A row with no entries may have another diagonal.
        coupled = alpha[np.diff(A.indptr).argmax()]
        R, X = F / alpha, np.zeros(G.shape)
        for _ in range(self.normal.steps):
            change = (F - A @ X) / alpha - R
            move = self.normal.solve(coupled * (Ah @ change + (Ah @ R - G)))
            R, X = R + (change - A @ move / alpha), X + move
        Z = np.empty(B.shape, X.dtype)
        Z[self.upper], Z[~self.upper] = R, X
        return Z

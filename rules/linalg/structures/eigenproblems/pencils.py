"""The problem A v = w M v for two sparse Hermitian matrices on the host, in double precision.

By Sylvester's law of inertia, A - s M = L D Lᴴ has a negative pivot for each value below s. The
same factors apply (A - s M)⁻¹, whose dominant vectors are those of the values nearest to s.

Errors are measured by |A| and |M| entry by entry, and not by their norms. So they do not depend on
the units of the unknowns, and a penalty on some rows does not hide the others.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rules.authoring import Array
from rules.linalg.iterative.spectra import random_block
from rules.linalg.structures.superlu import _MINIMUM_DEGREE, Factors, _dense_last, _is_dense

EPS = float(np.finfo(float).eps)
STABLE = 200 * EPS
"""The backward error up to which factors that were made without pivoting are used for solves."""


class Symmetric(NamedTuple):
    """K[order][:, order] = L D Lᴴ, up to SuperLU's own symmetric permutation."""

    lu: Any
    order: Array
    pivots: Array

    def solve(self, B: Array) -> Array:
        X = np.empty_like(B)
        X[self.order] = self.lu.solve(B[self.order])
        return X


def _multipliers_late(K: Any, order: Array) -> Array:
    """The order, with each zero of the diagonal after the unknowns that its row constrains.

    Their elimination fills it in, so a Lagrange multiplier needs no pivoting.
    """
    is_zero, places, (rows, columns) = K.diagonal() == 0, np.argsort(order) * 2, K.tocoo().coords
    is_constraint = is_zero[rows] & ~is_zero[columns]
    np.maximum.at(places, rows[is_constraint], places[columns[is_constraint]] + 1)
    return np.argsort(places, kind="stable")


def symmetric_factors(K: Any) -> Symmetric | None:
    """The factors, or None if a pivot is zero."""
    from scipy.sparse import csgraph, linalg

    # SuperLU may write out of bounds if no values could make the pattern invertible.
    if not K.diagonal().all() and csgraph.structural_rank(K.tocsr()) < K.shape[0]:
        return None
    K, order = K.tocsc(), np.arange(K.shape[0])
    options = {**_MINIMUM_DEGREE, "diag_pivot_thresh": 0.0}
    is_dense = _is_dense(np.diff(K.indptr))
    if (is_dense.any() and not is_dense.all()) or not K.diagonal().all():
        order, options["permc_spec"] = _multipliers_late(K, _dense_last(K, is_dense)), "NATURAL"
        K = K[order][:, order]
    try:
        lu = linalg.splu(K, **options)
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
        return None
    pivots = lu.U.diagonal().real
    is_sound = (lu.perm_r == lu.perm_c).all() and np.isfinite(pivots).all()
    return Symmetric(lu, order, pivots) if is_sound else None


def _is_definite(factors: Symmetric | None) -> bool:
    return factors is not None and bool((factors.pivots > 0).all())


class SparsePencil:
    """A and M, as SciPy's CSR arrays of one dtype. M may have rows and columns of zeros."""

    def __init__(self, A: Any, M: Any) -> None:
        self.A, self.M, self.sizes, self.masses = A, M, abs(A), abs(M)
        self.has_mass = self.masses.sum(axis=1) > 0
        self.rank = int(self.has_mass.sum())
        """The number of finite values, if A is nonsingular on the rows that have no mass."""
        diagonal = self.masses.diagonal()
        t = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
        rows = t * (self.sizes @ t)
        rows = rows[rows > 0] if rows.any() else np.ones(1)
        self.softest, self.stiffest = float(rows.min()), float(rows.max())
        """The least and the greatest size of a row of A, relative to its mass."""

    @functools.cached_property
    def root(self) -> Any:
        """C with C Cᴴ = M and `rank` columns. None unless M is definite on the rows with mass."""
        from scipy.sparse import coo_array

        rows = np.flatnonzero(self.has_mass)
        M = self.M[rows][:, rows]
        if not ((diagonal := M.diagonal().real) > 0).all():
            return None
        shape = self.M.shape[0], self.rank
        if M.count_nonzero() == self.rank:
            return coo_array((diagonal**0.5, (rows, np.arange(self.rank))), shape).tocsr()
        if (factors := symmetric_factors(M)) is None:
            return None
        L, places = factors.lu.L.tocoo(), factors.order[np.argsort(factors.lu.perm_c)]
        if not (factors.pivots > 64 * EPS * diagonal[places]).all():
            return None
        values = L.data * factors.pivots[L.col] ** 0.5
        return coo_array((values, (rows[places[L.row]], L.col)), shape).tocsr()

    @functools.cached_property
    def has_known_ends(self) -> bool:
        """Whether the inertia goes from 0 to `rank` as the shift goes over the real line."""
        rows = np.flatnonzero(~self.has_mass)
        return not len(rows) or _is_definite(symmetric_factors(self.A[rows][:, rows]))

    def _weights(self, w: Array) -> Array:
        """Factors for the rows of a residual, which take out their units. A column for each w."""
        d = self.sizes.diagonal()[:, None] + self.masses.diagonal()[:, None] * self._floored(w)
        if not d.all():  # A Lagrange multiplier has the unit of its pivot.
            d = np.where(d > 0, d, self.sizes.power(2) @ (1 / np.where(d > 0, d, np.inf)))
        return np.where(d > 0, d, d.max(axis=0)) ** -0.5

    def _floored(self, w: Array) -> Array:
        return abs(w) + self.softest

    def _terms(self, w: Array, V: Array) -> Array:
        """The sizes of the terms that cancel in A v - w M v."""
        return self.sizes @ abs(V) + self.masses @ abs(V) * self._floored(w)

    def backward_errors(self, w: Array, V: Array, B: Any = 0) -> Array:
        """Of each column of A V - M V diag(w) = B."""
        weights, R = self._weights(w), self.A @ V - self.M @ V * w - B
        residuals, terms = (np.linalg.norm(weights * X, axis=0) for X in (R, self._terms(w, V)))
        return residuals / terms

    def scales(self, w: Array, V: Array) -> Array:
        """Relative errors of eps in the entries move each value by up to eps times this."""
        return np.sum(abs(V) * self._terms(w, V), axis=0)

    def quotients(self, V: Array) -> Array:
        """Rayleigh's, in extended precision, since for a stiff matrix most digits cancel."""
        V = V.astype(np.result_type(V, np.longdouble))
        above, below = (np.sum(V.conj() * (K @ V), axis=0).real for K in (self.A, self.M))
        return (above / below).astype(float)

    def factors(self, shift: float) -> Symmetric | None:
        return symmetric_factors(self.A - shift * self.M)

    def solver(self, shift: float, factors: Symmetric | None) -> Callable[[Array], Array] | None:
        """(A - shift M)⁻¹, by these factors if they are stable. None if the matrix is singular."""
        if factors is not None:
            if _is_definite(factors):
                return factors.solve
            w = np.array([shift])
            b = random_block(self.A.data, (self.A.shape[0], 1), 6) / self._weights(w)
            if self.backward_errors(w, factors.solve(b), b) <= STABLE:
                return factors.solve
        K = (self.A - shift * self.M).tocoo()
        # Pivots are chosen by their size, so the units go first. Powers of two round nothing.
        t = np.ldexp(1.0, np.frexp(self._weights(np.array([shift]))[:, 0])[1])
        pivoted = Factors(t[K.row] * K.data * t[K.col], K.row, K.col, K.shape[0], False)
        return None if pivoted.lu is None else lambda B: (t * pivoted.solve((t * B.T).T, False).T).T

    def solve_outside(self, w: float, Q: Array, b: Array, nudge: float) -> Array:
        """The x that is M-orthogonal to Q, with (w M - A) x = b less its part along M Q.

        w is the value of a column of Q, so the factors are those for w - `nudge`, and refinement
        makes up for that. The result is NaN if it does not settle.
        """
        for shift in w - nudge, w + nudge / 3:
            if solve := self.solver(shift, self.factors(shift)):
                break
        else:
            return b * np.nan
        MQ, x, last = self.M @ Q, np.zeros_like(b), np.inf
        gram = np.linalg.pinv(Q.conj().T @ MQ, hermitian=True)
        # A load on a constrained unknown moves nothing but the multiplier, which has no mass.
        is_multiplier, at = (self.A.diagonal() == 0) & ~self.has_mass, np.array([w])
        units = is_multiplier / self._weights(at)[:, 0] / self._floored(at) ** 0.5
        for _ in range(60):
            r = b + self.A @ x - w * (self.M @ x)
            step = -solve(r - MQ @ (gram @ (Q.conj().T @ r)))
            for _ in range(2):
                step -= Q @ (gram @ (MQ.conj().T @ step))
            x = x + step
            change, size = (
                abs(np.vdot(y, self.M @ y + units * (units * y))) ** 0.5 for y in (step, x)
            )
            if change <= 64 * EPS * size or not change < 0.7 * last:
                break
            last = change
        return x if change <= 1e-3 * size or size == 0 else b * np.nan

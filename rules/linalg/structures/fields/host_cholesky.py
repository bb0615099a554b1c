"""The Cholesky factor of one banded or sparse matrix on the host, and its derivatives.

Both classes give L_s, the derivative along some directions, and the gradient of a linear function
of it. `cholesky_sweeps.py` has the recurrences. The work is in double precision.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rules.authoring import Array
from rules.linalg.structures import lapack_bands
from rules.linalg.structures.fields import fronts
from rules.linalg.structures.fields.cholesky_sweeps import pulled, pushed
from rules.linalg.structures.fields.fronts import Front
from rules.linalg.structures.index_plans import planned
from rules.linalg.structures.superlu import Factors


class BandedFactor:
    """LAPACK's factor of the Hermitian part of a lower band. Its bands are joined end to end."""

    def __init__(self, values: Array, n: int) -> None:
        self.dtype, self.n, self.width = np.result_type(values, float), n, len(values) // n
        bands = values.astype(self.dtype).reshape(-1, n)
        bands[1:] /= 2
        self.bands = lapack_bands.banded_cholesky(bands).ravel()
        self.is_definite = bool(np.isfinite(self.bands).all())
        self._places = functools.cache(functools.partial(_band_places, n, self.width))

    @functools.cached_property
    def fronts(self) -> list[Front]:
        step = fronts.BLOCK if self.width > 16 else fronts.BLOCK // 2
        bounds = np.append(np.arange(0, self.n, step), self.n)
        reach = [np.arange(end, min(end + self.width - 1, self.n)) for end in bounds[1:].tolist()]
        parents = [b + 1 if len(S) else -1 for b, S in enumerate(reach)]
        return fronts.linked(reach, parents, bounds)

    def entries(self, b: int) -> tuple[Array, Array, Array]:
        indices, size, *_ = self.fronts[b]
        k, i, j = self._places(len(indices), size)
        return k + indices[0], i, j

    def panel(self, b: int, bands: Array | None = None) -> Array:
        (k, i, j), front = self.entries(b), self.fronts[b]
        P = np.zeros((len(front.indices), front.size), self.dtype)
        P[i, j] = (self.bands if bands is None else bands)[k]
        return P

    def stored(self, directions: Sequence[Array]) -> Array:
        """The bands of L_s."""
        if not len(directions):
            return self.bands
        bands = np.zeros_like(self.bands)
        for b, P in enumerate(pushed(self, directions)):
            k, i, j = self.entries(b)
            bands[k] = P[-1][i, j]
        return bands

    def stored_gradient(self, directions: Sequence[Array], bar: Array, out: Array) -> None:
        pulled(self, directions, lambda b: self.panel(b, bar), out)


def _band_places(n: int, width: int, rows: int, columns: int) -> tuple[Array, Array, Array]:
    offsets, j = np.nonzero(np.add.outer(np.arange(width), np.arange(columns)) < rows)
    return offsets * n + j, offsets + j, j


class _Analysis(NamedTuple):
    place: Array
    """Where each of SuperLU's indices stands in the order of the fronts."""
    fronts: list[Front]
    entries: list[tuple[Array, Array, Array]]


def _analysis(n: int, order: Array, rows: Array, columns: Array) -> _Analysis:
    """It reads A's pattern, and not that of L, from which SciPy leaves out what is exactly 0."""
    position = np.argsort(order)
    rows, columns = position[rows], position[columns]
    place, bounds = fronts.postorder(fronts.elimination_tree(rows, columns, n))
    rows, columns = place[rows], place[columns]
    ends = [(k, rows[k], columns[k]) for k in fronts.by_block(rows, columns, bounds)]
    linked = fronts.linked(*fronts.reaches([own[1:] for own in ends], bounds), bounds)
    entries = [
        (k, front.indices.searchsorted(i), front.indices.searchsorted(j))
        for front, (k, i, j) in zip(linked, ends)
    ]
    return _Analysis(place, linked, entries)


class SparseFactor:
    """The L for which L[order][:, order] is SuperLU's L times the roots of its pivots.

    Exchanging two indices of which neither is the other's ancestor does not change it.
    """

    def __init__(self, factors: Factors, rows: Array, columns: Array) -> None:
        self.dtype, self.is_definite = factors.dtype, factors.lu is not None
        self.pattern = rows, columns
        if self.is_definite:
            self.order, self.unit, self.roots = factors.cholesky

    @functools.cached_property
    def _analysis(self) -> _Analysis:
        return planned(_analysis, len(self.order), self.order, *self.pattern)

    @property
    def fronts(self) -> list[Front]:
        return self._analysis.fronts

    def entries(self, b: int) -> tuple[Array, Array, Array]:
        return self._analysis.entries[b]

    @functools.cached_property
    def _nodes(self) -> Array:
        """A's indices, in the order of the fronts."""
        return self.order[np.argsort(self._analysis.place)]

    @functools.cached_property
    def _columns(self) -> tuple[Any, Array, Array]:
        """`unit` and `roots` in the order of the fronts, and room for the places in a front."""
        order = np.argsort(self._analysis.place)
        return self.unit[:, order], self.roots[order], np.empty(len(order), int)

    def panel(self, b: int) -> Array:
        (L, roots, local), (indices, size, *_) = self._columns, self.fronts[b]
        ends, P = L.indptr[indices[0] :][: size + 1], np.zeros((len(indices), size), self.dtype)
        local[indices], k = np.arange(len(indices)), slice(ends[0], ends[-1])
        rows = local[self._analysis.place[L.indices[k]]]
        P[rows, np.repeat(np.arange(size), np.diff(ends))] = L.data[k]
        return P * roots[indices[:size]]

    def _of(self, b: int) -> tuple[Array, Array]:
        """A's indices for the rows and the columns of a panel."""
        nodes = self._nodes[self.fronts[b].indices]
        return nodes, nodes[: self.fronts[b].size]

    def product(self, directions: Sequence[Array], X: Array, adjoint: bool) -> Array:
        """L_s X, or L_sᴴ X."""
        Y = np.zeros(X.shape, np.result_type(X, self.dtype))
        if not len(directions):
            L, roots, X = self.unit, self.roots[:, None], X[self.order]
            Y[self.order] = roots * (L.T @ X.conj()).conj() if adjoint else L @ (roots * X)
            return Y
        for b, (*_, P) in enumerate(pushed(self, directions)):
            rows, columns = self._of(b)
            if adjoint:
                Y[columns] = P.conj().T @ X[rows]
            else:
                Y[rows] += P @ X[columns]
        return Y

    def product_gradient(self, directions: Sequence[Array], Y: Array, X: Array, out: Array) -> None:
        """The gradient of Re <Y, L_s X>."""
        X = X.astype(np.result_type(X, float)).conj()

        def panel(b: int) -> Array:
            rows, columns = self._of(b)
            W = Y[rows] @ X[columns].T
            return W if self.dtype.kind == "c" else W.real

        pulled(self, directions, panel, out)

    def stored(self, directions: Sequence[Array]) -> Array:
        """The diagonal of L_s."""
        d = np.empty(len(self.order))
        if not len(directions):
            d[self.order] = self.roots
        else:
            d[self._nodes] = np.concatenate(
                [P[-1].diagonal().real for P in pushed(self, directions)]
            )
        return d

    def stored_gradient(self, directions: Sequence[Array], bar: Array, out: Array) -> None:
        def panel(b: int) -> Array:
            rows, columns = self._of(b)
            return np.eye(len(rows), len(columns)) * bar[columns].real

        pulled(self, directions, panel, out)

    def solve(self, B: Array, adjoint: bool) -> Array:
        """L⁻¹ B, or L⁻ᴴ B."""
        from scipy.sparse.linalg import spsolve_triangular

        if B.dtype.kind == "c" != self.dtype.kind:
            return self.solve(B.real, adjoint) + 1j * self.solve(B.imag, adjoint)
        X, roots = B.astype(self.dtype), self.roots[:, None]
        if adjoint:
            side = (X[self.order] / roots).conj()
            X[self.order] = spsolve_triangular(self.unit.T, side, False, unit_diagonal=True).conj()
        else:
            X[self.order] = spsolve_triangular(self.unit, X[self.order], unit_diagonal=True) / roots
        return X

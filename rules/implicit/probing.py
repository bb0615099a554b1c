"""The sparse matrix of a linear map, from far fewer products than it has columns.

Summing the columns in classes shows which classes each row reads. An entry can only be where the
row reads both its block of √n columns and its remainder by √n, and more divisors rule out most of
those. Columns that share no row are then measured by one product. The pattern depends on values,
so this needs arrays that can be read.
"""

import math
from typing import Any

import numpy as np

from rules import linalg
from rules._internal import RuleConfig, backend_of
from rules.authoring import Array, like
from rules.implicit.vectors import MEDIUM, Operator, Packing

_CHUNK = 1 << 22
"""The most entries in one stack of products."""

_MOST_PAIRS = 1 << 26
"""The most candidates for entries, or pairs of entries in a row, that are worth handling."""

_SAMPLE = 4
"""The number of classes from which the density is estimated."""

_FULL = 0.5
"""A map is dense if its rows read this share of the classes."""

_THINNING = 0.9
"""Candidates are sifted again while that leaves less than this share of them."""


def _on_host(x: Array) -> Array:
    return backend_of(x).to_numpy(x)


def _colors(pattern: Any) -> Array:
    """A class for each column, such that no row has two entries in one class."""
    neighbors = (pattern.T @ pattern).tocsr()
    colors = np.full(pattern.shape[1], -1)
    for j, (a, b) in enumerate(zip(neighbors.indptr, neighbors.indptr[1:])):
        taken = set(colors[neighbors.indices[a:b]].tolist())
        colors[j] = next(c for c in range(b - a + 1) if c not in taken)
    return colors


class Prober:
    """Keeps the pattern that it has found, for the next of Newton's steps."""

    def __init__(self) -> None:
        self.pattern: tuple[Array, Array, Array] | None = None
        """The rows and columns of the entries, and the color of each column."""
        self.is_dense = False
        self.needs_matrix = False
        """Whether GMRES has been too slow, so that it is not worth another trial."""

    def matrix(self, config: RuleConfig, M: Operator, packing: Packing) -> Any:
        """M as a `Sparse` of NumPy arrays, or None if it is not sparse."""
        n, model = packing.size, packing.signs()

        def images(classes: Array, weights: Array) -> Any:
            from scipy.sparse import csr_array, vstack

            count, step, parts = classes.max() + 1, max(1, _CHUNK // n), []
            for first in range(0, count, step):
                V = weights * (classes == np.arange(first, min(first + step, count))[:, None])
                stack = config.stacked(lambda v: [M(v)], like(V, model))[0]
                parts.append(csr_array(_on_host(stack)))
            return vstack(parts).T.tocsr()

        weights = np.random.default_rng(0).uniform(1, 2, n)
        for is_new in (False, True):
            if is_new and not self.is_dense:
                self.pattern = _pattern(lambda classes: images(classes, weights) != 0, n)
                self.is_dense = self.pattern is None
            if self.pattern is None:
                continue
            rows, columns, colors = self.pattern
            values = images(colors, np.ones(n))[rows, colors[columns]] if len(rows) else 0.0 * rows
            # An entry that was 0 when the pattern was found may not be so any longer.
            terms = values * weights[columns]
            error = np.bincount(rows, terms, n) - _on_host(M(like(weights, model)))
            if not np.any(abs(error) > packing.eps**MEDIUM * np.bincount(rows, abs(terms), n)):
                return linalg.Sparse(values.astype(float), rows, columns, (n, n))
        self.pattern, self.is_dense = None, True
        return None


def _pattern(reads: Any, n: int) -> tuple[Array, Array, Array] | None:
    """`reads(classes)` flags, for each row, the classes of columns in which it has an entry."""
    from scipy.sparse import csr_array

    index, p = np.arange(n), math.isqrt(n) + 1
    # A few classes show whether the map is dense, before all of them fill the memory.
    share = reads(np.minimum(index % p, _SAMPLE))[:, :_SAMPLE].nnz / (n * _SAMPLE)
    if share > _FULL or share * n * p > _MOST_PAIRS:
        return None
    remainders = reads(index % p)
    rows, blocks = reads(index // p).nonzero()
    if np.diff(remainders.indptr)[rows].sum() > _MOST_PAIRS:
        return None
    k, columns = remainders[rows].nonzero()
    rows, columns = rows[k], blocks[k].astype(int) * p + columns
    keep = columns < n
    rows, columns = rows[keep], columns[keep]
    while len(rows):
        p += 1
        keep = reads(index % p)[rows, columns % p]
        rows, columns = rows[keep], columns[keep]
        if keep.mean() > _THINNING:
            break
    counts = np.bincount(rows, minlength=n)
    if counts.max() > _FULL * n or counts @ counts > 2 * _MOST_PAIRS:
        return None
    return rows, columns, _colors(csr_array((np.ones(len(rows), bool), (rows, columns)), (n, n)))


def inverse_of(A: Any, model: Array) -> Operator:
    """The solve with a matrix from `Prober`, on vectors like `model`.

    If A is singular, a matrix within rounding of it takes its place, so that the equations which
    are apart from the singular ones are still solved.
    """
    n, values = A.shape[-1], np.where(np.isfinite(A.values), A.values, 0)
    F = linalg.factorize(linalg.Sparse(values, A.rows, A.columns, A.shape))
    if np.isnan(linalg.solve(F, np.zeros(n))).any():
        sizes, index = np.bincount(A.rows, abs(values), n), np.arange(n)
        shifts = np.where(sizes > 0, 4 * np.finfo(float).eps * sizes, 1)
        rows, columns = np.r_[A.rows, index], np.r_[A.columns, index]
        F = linalg.factorize(linalg.Sparse(np.r_[values, shifts], rows, columns, A.shape))
    return lambda b: like(linalg.solve(F, _on_host(b).astype(float)), model)

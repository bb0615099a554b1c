"""Any structure with entries as a `Sparse`, and sums and products of those."""

import functools
import math
from typing import Any

import numpy as np

from rules import base
from rules._internal import NoRuleError, conversion_of, describe, routines
from rules.authoring import Array, namespace, promote, untraced
from rules.linalg.products.matrix_products import matmul
from rules.linalg.structures.banded import Banded, Tridiagonal, diagonals, places_of
from rules.linalg.structures.conversions import is_array, to_dense
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import Hermitian, hermitian_form
from rules.linalg.structures.index_plans import Plan, merging, multiplying, planned
from rules.linalg.structures.kronecker import Kronecker
from rules.linalg.structures.shifted import Shifted
from rules.linalg.structures.shifted import terms as shifted_terms
from rules.linalg.structures.sparse import PaddedSparse, Sparse, pattern, summed_at
from rules.linalg.structures.structure import Shape, batch_of, changed
from rules.linalg.structures.triangular import Triangular


def known_pattern(A: Sparse) -> tuple[Array, Array] | None:
    """The rows and the columns as NumPy arrays, or None if a transform hides them."""
    rows, columns = map(routines.known_indices, untraced((A.rows, A.columns)))
    return None if rows is None or columns is None else (rows, columns)


@functools.singledispatch
def as_sparse(A: Any) -> Sparse:
    """An array, a library's sparse matrix or a structure with entries, as a `Sparse`.

    The pattern is all that the type stores, zeros included. It may have duplicates.
    """
    if other := conversion_of(A):
        return as_sparse(other.value)
    if not is_array(A):
        raise NoRuleError(f"a {describe(A)} stores no entries: `to_dense` gives an array")
    *batch, m, n = A.shape
    rows, columns = np.indices((m, n)).reshape(2, m * n)
    return Sparse(base.reshape(A, (*batch, m * n)), rows, columns, (m, n))


@as_sparse.register
def _(A: Sparse) -> Sparse:
    return A


@as_sparse.register
def _(A: PaddedSparse) -> Sparse:
    flags, known = routines.known_indices(untraced(A.is_entry)), known_pattern(A)
    if flags is None or known is None:
        return A
    kept = np.flatnonzero(flags)
    return Sparse(base.take(A.values, kept, -1), known[0][kept], known[1][kept], A.shape[-2:])


@as_sparse.register
def _(A: Diagonal) -> Sparse:
    steps = np.arange(A.shape[-1])
    return Sparse(A.diagonal, steps, steps, A.shape[-2:])


@as_sparse.register
def _(A: Tridiagonal | Banded) -> Sparse:
    parts = diagonals(A)
    return Sparse(base.concat([*parts.values()], -1), *places_of(parts), A.shape[-2:])


@as_sparse.register
def _(A: Triangular) -> Sparse:
    rows, columns = (np.tril_indices if A.lower else np.triu_indices)(A.shape[-1])
    return Sparse(base.getitem(to_dense(A), (..., rows, columns)), rows, columns, A.shape[-2:])


@as_sparse.register
def _(A: Hermitian) -> Sparse:
    S = as_sparse(A.matrix)
    if known := known_pattern(S):  # Under `jit`, what is computed from JAX's constants is traced.
        S = changed(S, rows=known[0], columns=known[1])
    return hermitian_form(S, False)


@as_sparse.register
def _(A: Factorized) -> Sparse:
    return as_sparse(A.oriented(A.matrix))


@as_sparse.register
def _(A: Shifted) -> Sparse:
    M, shift = shifted_terms(A)
    d = base.broadcast_to(shift[..., None], (*shift.shape, A.shape[-1]))
    return sparse_sum(as_sparse(M), as_sparse(Diagonal(d)))


@as_sparse.register
def _(A: Kronecker) -> Sparse:
    L, R = merged(as_sparse(A.left)), merged(as_sparse(A.right))
    table = base.multiply(L.values[..., :, None], R.values[..., None, :])
    values = base.reshape(table, (*table.shape[:-2], table.shape[-2] * table.shape[-1]))

    def paired(outer: Array, inner: Array, size: int) -> Array:
        outer, inner = promote(outer, inner)
        xp = namespace(outer)
        return xp.reshape(xp.astype(outer, xp.arange(1).dtype)[:, None] * size + inner, (-1,))

    rows, columns = map(paired, _pattern(L), _pattern(R), R.shape[-2:])
    if not (isinstance(L, PaddedSparse) or isinstance(R, PaddedSparse)):
        return Sparse(values, rows, columns, A.shape[-2:])
    first, second = promote(_is_entry(L), _is_entry(R))
    flags = namespace(first).reshape(first[:, None] & second, (-1,))
    return PaddedSparse(base.where(flags, values, 0), rows, columns, A.shape[-2:], flags)


def _pattern(A: Sparse) -> tuple[Array, Array]:
    return known_pattern(A) or pattern(A)


def _is_entry(A: Sparse) -> Array:
    is_padded = isinstance(A, PaddedSparse)
    return untraced(A.is_entry) if is_padded else np.ones(A.values.shape[-1], bool)  # type: ignore[attr-defined]


def with_values(A: Sparse, values: Array) -> Sparse:
    """Other values on the pattern of A. Its padding stays zero."""
    is_padded = isinstance(A, PaddedSparse)
    return changed(A, values=base.where(_is_entry(A), values, 0) if is_padded else values)


def _assembled(terms: Array, plan: Plan, shape: tuple[int, ...]) -> Sparse:
    if plan.places is not None:
        terms = summed_at(terms[..., None], plan.places, len(plan.rows))[..., 0]
    return Sparse(terms, plan.rows, plan.columns, shape)


def merged(A: Sparse) -> Sparse:
    """A with its duplicates added up, if its pattern is known."""
    if isinstance(A, PaddedSparse) or (known := known_pattern(A)) is None:
        return A
    plan = planned(merging, A.shape[-2:], *known)
    return A if plan.places is None else _assembled(A.values, plan, A.shape[-2:])


def sparse_sum(A: Sparse, B: Sparse) -> Sparse:
    """A + B. If a transform hides a pattern, the entries of both are kept, as duplicates."""
    shape, first, second = A.shape[-2:], known_pattern(A), known_pattern(B)
    is_padded = isinstance(A, PaddedSparse) or isinstance(B, PaddedSparse)
    is_same = A.rows is B.rows and A.columns is B.columns
    if first and second and not is_same:
        is_same = all(map(np.array_equal, first, second))
    if is_same and not is_padded:
        return changed(A, values=base.add(A.values, B.values))
    batch = batch_of("add", A.shape[:-2], B.shape[:-2])
    wide = [base.broadcast_to(v, (*batch, v.shape[-1])) for v in (A.values, B.values)]
    values = base.concat(wide, -1)
    if first and second and not is_padded:
        return _assembled(values, planned(merging, shape, *first, *second), shape)
    rows, columns = (base.concat(pair) for pair in zip(pattern(A), pattern(B)))
    if is_padded:
        return PaddedSparse(values, rows, columns, shape, base.concat([_is_entry(A), _is_entry(B)]))
    return Sparse(values, rows, columns, shape)


def sparse_product(A: Sparse, B: Sparse) -> Sparse | None:
    """A B, or None if a transform hides a pattern, on which the number of entries depends."""
    A, B = merged(A), merged(B)
    first, second = known_pattern(A), known_pattern(B)
    if not (first and second) or isinstance(A, PaddedSparse) or isinstance(B, PaddedSparse):
        return None
    (m, p), n = A.shape[-2:], B.shape[-1]
    plan = planned(multiplying, (m, p, n), *first, *second)
    shapes = plan.blocks.tolist()
    lefts = _stacks(A.values, plan.left, [(count, a, b) for count, a, b, _ in shapes])
    rights = _stacks(B.values, plan.right, [(count, b, c) for count, _, b, c in shapes])
    terms = [*map(_flat_product, lefts, rights)]
    return _assembled(base.concat(terms, -1) if terms[1:] else terms[0], plan, (m, n))


def _stacks(values: Array, places: Array, shapes: list[Shape]) -> list[Array]:
    parts = np.split(places, np.cumsum([*map(math.prod, shapes)])[:-1])
    return [
        base.reshape(base.take(values, part, -1), (*values.shape[:-1], *shape))
        for part, shape in zip(parts, shapes)
    ]


def _flat_product(L: Array, R: Array) -> Array:
    C = base.multiply(L, R) if L.shape[-1] == 1 else matmul(L, R)
    return base.reshape(C, (*C.shape[:-3], math.prod(C.shape[-3:])))


def scaled_lines(A: Sparse, d: Array, axis: int) -> Sparse:
    """A with each row (axis 0) or each column (axis 1) multiplied by its entry of d."""
    return with_values(A, base.multiply(A.values, base.take(d, pattern(A)[axis], -1)))

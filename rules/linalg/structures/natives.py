"""The sparse matrices of SciPy, torch and JAX as arguments.

Each is converted to a `Sparse`, and its cotangent is converted back to its own type and pattern.
"""

import functools
from typing import Any

from rules._internal import FINDERS, Conversion, Tangent, coordinates, describe, lookup
from rules.authoring import floating, is_zero, namespace, require, unthunk
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import logdet, slogdet
from rules.linalg.products.diagonals import diagonal, matrix_transpose, trace
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import solve
from rules.linalg.structures.conversions import factorize, to_dense
from rules.linalg.structures.operators import with_explicit_operators
from rules.linalg.structures.sparse import PaddedSparse, Sparse


def _inward(A: Sparse, dot: Any) -> Tangent:
    """The tangent of A, given the tangent of the library's matrix."""
    error = ValueError(
        f"a sparse matrix's tangent must have its pattern, unlike this {describe(dot)}"
    )
    if (given := coordinates(dot)) is None or given.rows.shape != A.rows.shape:
        raise error
    is_same = (given.rows == A.rows) & (given.columns == A.columns)
    return Tangent(values=require(is_same, error, result=given.values))


def _as_sparse(x: Any) -> Conversion | None:
    if (given := coordinates(x)) is None:
        return None
    fields = floating(given.values), given.rows, given.columns, given.shape
    A = Sparse(*fields) if given.is_entry is None else PaddedSparse(*fields, given.is_entry)

    def outward(bar: Any) -> Any:
        values = bar if is_zero(bar) else unthunk(bar.values)
        return given.refill(namespace(A.values).zeros_like(A.values) if is_zero(values) else values)

    return Conversion(A, functools.partial(_inward, A), outward)


FINDERS.append(_as_sparse)
for f in (
    solve,
    matmul,
    det,
    logdet,
    slogdet,
    trace,
    diagonal,
    matrix_transpose,
    to_dense,
    factorize,
):
    lookup(f).converts_arguments = True  # type: ignore[union-attr]
lookup(solve).uncovers = with_explicit_operators  # type: ignore[union-attr]

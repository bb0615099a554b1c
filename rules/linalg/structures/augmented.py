"""Least squares for a matrix with entries, by one sparse solve with the augmented matrix.

For a tall A with scaled columns, and the residual r = b - A x,

    [[alpha I, A], [Aᴴ, 0]] [r / alpha; x] = [b; 0].

For a wide A, the same matrix of Aᴴ, with the right side [0; b], has the x of least norm in its
upper half. The answer depends on neither alpha nor the scales, so they are constants, and the
rules of `solve` give every derivative.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from rules import base
from rules._internal import NoRuleError, describe, lookup
from rules.authoring import (
    Array,
    converted,
    is_complex,
    namespace,
    real_dtype,
    require,
    untraced,
    widened,
)
from rules.linalg.factorizations.least_squares import lstsq
from rules.linalg.operands import narrowed_as, placed_like
from rules.linalg.products.diagonals import matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import solve
from rules.linalg.structures.algebra.sparse import as_sparse
from rules.linalg.structures.augmented_factors import AugmentedFactors
from rules.linalg.structures.augmented_scales import scales
from rules.linalg.structures.conversions import constants, floats, is_array, one_like
from rules.linalg.structures.host import per_matrix
from rules.linalg.structures.methods import in_one_library, no_method
from rules.linalg.structures.sparse import Sparse, pattern
from rules.linalg.structures.sparse_factors import SparseLU, sparse_lu
from rules.linalg.structures.structure import Structure, batch_of, changed


@dataclass(frozen=True, eq=False)
class AugmentedLU(SparseLU):
    on_host = AugmentedFactors


def _augmented(A: Sparse, one: Array) -> tuple[SparseLU, Array]:
    """The augmented matrix of a tall A, and the scales of A's columns, as a column."""
    (m, n), (rows, columns) = A.shape[-2:], pattern(A)
    given = widened(constants(A.values)[0] * 1.0)
    likes = [(shape, real_dtype(one)) for shape in ((n,), (m + n,), ())]
    units, diagonal, has_full_rank = per_matrix(
        functools.partial(scales, shape=(m, n)), [(given, 1), (rows, 1), (columns, 1)], likes
    )
    error = ValueError(
        "lstsq: the sparse matrix is rank deficient, or within rounding of that. Add rows that "
        "regularize it, or pass `to_dense(A)` for the solution of least norm."
    )
    units = require(has_full_rank > 0, error, result=units)
    # A compiler may drop the callback that raises.
    units = namespace(units).where(has_full_rank[..., None] > 0, units, np.nan)
    values = A.values * base.take(units, columns, -1)
    values = [diagonal, values, base.conj(values) if is_complex(given) else values]
    xp = namespace(rows)
    along = converted(np.arange(m + n), rows.dtype, rows)
    places = xp.concat([along, rows, columns + m]), xp.concat([along, columns + m, rows])
    K = Sparse(base.concat(values, -1), *places, (m + n, m + n))
    return sparse_lu(K, False, AugmentedLU), units[..., None]


@lstsq.register
def _(A: Structure, b: Any) -> Array:
    if not is_array(b):
        raise NoRuleError(f"lstsq: b must be an array, not a {describe(b)}")
    try:
        S = as_sparse(A)
    except NoRuleError as error:
        raise no_method("lstsq", A) from error
    if not b.ndim or b.shape[-2:][0] != A.shape[-2]:
        raise ValueError(
            f"lstsq: a {describe(A)} of shape {tuple(A.shape)} and b of shape {tuple(b.shape)} "
            "must have the same number of rows"
        )
    batch_of("lstsq", A.shape[:-2], b.shape[:-2])
    S, B = in_one_library(S, b[:, None] if b.ndim == 1 else b)
    (m, n), one = S.shape[-2:], widened(one_like(S, B))
    B = placed_like(B, one)
    if 0 in (*S.shape, *B.shape):
        X = matmul(matrix_transpose(S), B)
    elif m >= n:
        K, units = _augmented(S, one)
        X = units * solve(K, _padded(B, 0, n))[..., m:, :]
    else:
        K, units = _augmented(_adjoint(S), one)
        X = solve(K, _padded(units * B, n, 0))[..., :n, :]
    return narrowed_as(X[..., 0] if b.ndim == 1 else X, *floats((A, b)) or [one])


def _adjoint(A: Sparse) -> Sparse:
    is_real = not is_complex(untraced(A.values))
    return matrix_transpose(A if is_real else changed(A, values=base.conj(A.values)))


def _padded(B: Array, above: int, below: int) -> Array:
    return base.pad(B, [(0, 0)] * (B.ndim - 2) + [(above, below), (0, 0)])


lookup(lstsq).converts_arguments = True  # type: ignore[union-attr]

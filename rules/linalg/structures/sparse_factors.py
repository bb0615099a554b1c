"""A sparse matrix with SuperLU's factors.

The factors are not arrays, so they stay on the host, and a token array refers to them. If the
factors of a token have been dropped, the next use computes them again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rules import base
from rules._internal import kept_runs
from rules.authoring import Array, conj, ignore_derivatives, real_dtype, widened
from rules.linalg.checks import require_square
from rules.linalg.structures.conversions import factorize
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import hermitian_form
from rules.linalg.structures.host import per_matrix
from rules.linalg.structures.methods import solver
from rules.linalg.structures.sparse import Sparse, pattern, together
from rules.linalg.structures.superlu import Factors


@dataclass(frozen=True, eq=False)
class SparseLU(Factorized):
    token: Array
    definite: bool
    on_host: ClassVar[Any] = Factors


def _operands(A: Sparse) -> list[tuple[Array, int]]:
    values, rows, columns = ignore_derivatives((A.values, A.rows, A.columns))
    return [(widened(values), 1), (rows, 1), (columns, 1)]


def _filed(token: Array, cls: type[SparseLU], *matrix: Any) -> Any:
    factors = cls.on_host(*matrix)
    return kept_runs.file(token, kept_runs.Run(factors, nbytes=factors.nbytes))


def sparse_lu(A: Sparse, definite: bool, cls: type[SparseLU] = SparseLU) -> SparseLU:
    require_square("factorize", A)
    keeper, held, n = kept_runs.Keeper(), list[Any](), A.shape[-1]

    def factor(*coordinates: Array) -> list[Array]:
        token = kept_runs.new_token(())
        if n:
            held.append(_filed(token, cls, *coordinates, n, definite))
        return [token]

    def after() -> None:
        keeper.take([held.pop() for _ in range(len(held))])

    like = [((kept_runs.TOKEN_SIZE,), np.dtype(np.int32))]
    [token] = per_matrix(factor, _operands(A), like, after)
    keeper.hand_over(token)
    return cls(A, token, definite)


def with_factors(
    A: SparseLU, f: Callable[..., Any], others: Sequence[Any], results: Any, is_last: bool
) -> Sequence[Array]:
    """`f(factors, rows, columns, *others)` on the host. `is_last` marks the use by a pullback."""
    cls, n, definite = type(A), A.shape[-1], A.definite

    def run(token: Array, values: Array, rows: Array, columns: Array, *rest: Array) -> Any:
        if (kept := kept_runs.find(token)) is None:
            kept_runs.shelve([kept := _filed(token, cls, values, rows, columns, n, definite)])
        kept.is_spent |= is_last
        return f(kept.work, rows, columns, *rest)

    return per_matrix(run, [(A.token, 1), *_operands(A.matrix), *others], results)


@factorize.register
def _(A: Sparse) -> SparseLU:
    return sparse_lu(A, False)


@hermitian_form.register
def _(A: Sparse, definite: bool) -> Any:
    half, (rows, columns) = A.values * 0.5, pattern(A)
    values = base.concat([half, conj(half)], -1)
    H = Sparse(values, together(rows, columns), together(columns, rows), A.shape[-2:])
    return sparse_lu(H, True) if definite else H


@solver
def _(A: SparseLU, B: Array) -> Array:
    transposed = A.transposed

    def solved(factors: Factors, rows: Array, columns: Array, B: Array) -> list[Array]:
        return [factors.solve(B, transposed)]

    return with_factors(A, solved, [(B, 2)], [(B.shape[-2:], B.dtype)], transposed)[0]


def sparse_slogdet(A: SparseLU) -> Sequence[Array]:
    values = widened(A.matrix.values)
    results = [((), values.dtype), ((), real_dtype(values))]
    return with_factors(A, lambda factors, *_: factors.slogdet(), [], results, False)


def sparse_slopes(A: SparseLU) -> Array:
    values = widened(A.matrix.values)

    def slopes(factors: Factors, rows: Array, columns: Array) -> list[Array]:
        return [factors.inverse_at(columns, rows)]

    return with_factors(A, slopes, [], [(values.shape[-1:], values.dtype)], True)[0]

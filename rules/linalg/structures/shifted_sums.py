"""A `Shifted` as a structure of its matrix's own kind, where that kind holds the sum."""

import functools
from typing import Any

from rules import base
from rules._internal import atoms
from rules.authoring import Array, is_complex
from rules.linalg.structures.algebra.bands import band_sum
from rules.linalg.structures.algebra.operators import DenseOperator
from rules.linalg.structures.algebra.sparse import as_sparse, sparse_sum
from rules.linalg.structures.banded import Banded, Tridiagonal
from rules.linalg.structures.conversions import is_array, to_dense
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.eigenproblems.eigensolvers import bare
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import (
    Hermitian,
    hermitian_form,
)
from rules.linalg.structures.kronecker import Kronecker
from rules.linalg.structures.low_rank import LowRankUpdate
from rules.linalg.structures.shifted import Shifted, dense_sum, terms
from rules.linalg.structures.sparse import Sparse
from rules.linalg.structures.structure import changed
from rules.linalg.structures.triangular import Triangular


def holds_a_function(M: Any) -> bool:
    """Whether a part of M is known by its product alone."""
    if isinstance(M := bare(M), Kronecker):
        return holds_a_function(M.left) or holds_a_function(M.right)
    return not isinstance(M, DenseOperator) and any(map(callable, atoms(M)))


@functools.singledispatch
def plus(M: Any, s: Array) -> Any:
    """M + s I, in M's own structure if that can hold it, and else as a `Shifted`."""
    return dense_sum(M, s) if is_array(M) else Shifted(M, s)


def absorbed(A: Shifted) -> Any:
    return plus(*terms(A))


@plus.register
def _(M: Shifted, s: Array) -> Any:
    inner, t = terms(M, s)
    return plus(inner, base.add(s, t))


@plus.register
def _(M: Factorized, s: Array) -> Any:
    return Shifted(M, s) if holds_a_function(M) else plus(M.oriented(M.matrix), s)


@plus.register
def _(M: Hermitian, s: Array) -> Any:
    """The sum needs none of M's factors, so it does not test whether M is definite."""
    if holds_a_function(M):
        return Shifted(M, s)
    if not isinstance(H := hermitian_form(bare(M), False), Hermitian):
        return plus(H, s)
    return dense_sum(to_dense(H), s) if is_complex(s) else Hermitian(dense_sum(H.matrix, s))


@plus.register
def _(M: Diagonal, s: Array) -> Diagonal:
    return Diagonal(M.diagonal + s[..., None])


@plus.register
def _(M: Triangular, s: Array) -> Triangular:
    return Triangular(dense_sum(to_dense(M), s), M.lower)


@plus.register
def _(M: DenseOperator, s: Array) -> Array:
    return dense_sum(M.params, s)


def _identity_times(s: Array, M: Any) -> Diagonal:
    return Diagonal(base.broadcast_to(s[..., None], (*s.shape, M.shape[-1])))


@plus.register
def _(M: Tridiagonal | Banded, s: Array) -> Any:
    return band_sum(M, _identity_times(s, M))


@plus.register
def _(M: Sparse, s: Array) -> Sparse:
    return sparse_sum(as_sparse(M), as_sparse(_identity_times(s, M)))


@plus.register
def _(M: LowRankUpdate, s: Array) -> Any:
    return changed(M, matrix=plus(M.matrix, s))

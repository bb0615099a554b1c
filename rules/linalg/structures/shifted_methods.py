"""How to solve with a `Shifted`, and how to factorize it.

A matrix that has entries takes the shift into them, in `shifted_sums.py`. A `Kronecker` goes to
`shifted_kronecker.py`, and anything else is solved as an `Operator`.
"""

from typing import Any

from rules.authoring import Array, branch, is_complex
from rules.linalg.factorizations.elimination import cholesky
from rules.linalg.factorizations.hermitian_eigenvalues import EighResult, eigh, eigvalsh
from rules.linalg.functions.exponential import expm
from rules.linalg.products.diagonals import matrix_transpose
from rules.linalg.solves.general import inv, solve
from rules.linalg.structures.conversions import copied, factorize, is_array, to_dense
from rules.linalg.structures.diagonal import Diagonal, real_entries
from rules.linalg.structures.eigenproblems.eigensolvers import bare
from rules.linalg.structures.hermitian import (
    Definite,
    Hermitian,
    PositiveDefinite,
    hermitian_form,
)
from rules.linalg.structures.kronecker import Kronecker, factors_of, is_declared
from rules.linalg.structures.low_rank_methods import _layers
from rules.linalg.structures.methods import for_type, no_method, solver
from rules.linalg.structures.operators import HermitianOperator, Operator
from rules.linalg.structures.shifted import Shifted, as_operator, terms
from rules.linalg.structures.shifted_kronecker import diagonalized
from rules.linalg.structures.shifted_sums import absorbed, holds_a_function, plus

LARGEST_FACTOR = 4096
"""Beyond this order, a Kronecker factor that is not stored as an array is not made one."""


def _has_small_factors(M: Any) -> bool:
    """Whether M is a Kronecker product whose factors can go to `eigh`."""

    def fits(factor: Any) -> bool:
        *_, m, n = factor.shape
        is_dense = is_array(inner := bare(factor)) or isinstance(inner, Diagonal)
        return m == n and (is_dense or n <= LARGEST_FACTOR)

    return isinstance(M, Kronecker) and not holds_a_function(M) and all(map(fits, factors_of(M)))


@factorize.register
def _(A: Shifted) -> Any:
    if not (isinstance(A.matrix, Kronecker) or isinstance(A := absorbed(A), Shifted)):
        return factorize(A)
    if not _has_small_factors(A.matrix):
        return copied(Shifted(*terms(A)))
    return diagonalized(A) if A.shape[-1] else factorize(to_dense(A))


def _precondition(A: Shifted, r: Array) -> Array:
    return bare(A.matrix).preconditioner(bare(A.matrix).params, r)


def _operator(A: Shifted) -> Operator:
    """A as an `Operator`, with the settings of one that it shifts."""
    if not isinstance(M := bare(A.matrix), Operator):
        return as_operator(A)
    if callable(P := M.preconditioner):
        fits = M.shape == A.shape and not M.transposed
        P = _precondition if fits else None
    elif P is not None:
        P = Shifted(matrix_transpose(P) if M.transposed else P, A.shift)
    return as_operator(A, tol=M.tol, max_iterations=M.max_iterations, preconditioner=P)


def _is_declared_definite(M: Any) -> bool:
    return any(
        isinstance(layer, (PositiveDefinite, Definite))
        or (isinstance(layer, HermitianOperator) and layer.definite)
        for layer in _layers(M)
    )


@solver
def _(A: Shifted, B: Array) -> Array:
    if not isinstance(A := factorize(A), Shifted):
        return solve(A, B)
    M, s = terms(A, B)
    if is_complex(s) or not _is_declared_definite(M):
        return solve(_operator(Shifted(M, s)), B)
    H = _operator(Shifted(bare(M), s))
    return branch(s >= 0, lambda: solve(PositiveDefinite(H), B), lambda: solve(Hermitian(H), B))


@hermitian_form.register
def _(A: Shifted, definite: bool) -> Any:
    M, s = terms(A)
    if holds_a_function(M):
        return hermitian_form(_operator(Shifted(bare(M), s)), definite)
    is_ready = isinstance(M, Kronecker) and is_declared(M)
    H = plus(M if is_ready else Hermitian(M), real_entries(s))
    if not isinstance(H, Shifted):
        return hermitian_form(H, definite)
    if not definite:
        return H
    if not _has_small_factors(H.matrix):
        return hermitian_form(_operator(H), True)
    return diagonalized(H, True) if A.shape[-1] else PositiveDefinite(to_dense(H))


def _of_the_sum(f: Any, A: Shifted, **options: Any) -> Any:
    if not isinstance(S := absorbed(A), Shifted):
        return f(S, **options)
    if f is eigvalsh:
        return eigvalsh(S.matrix) + real_entries(S.shift)[..., None]
    if f is not eigh or S.shape != S.matrix.shape:
        raise no_method(f.__name__, A)
    w, V = eigh(S.matrix, **options)
    return EighResult(w + real_entries(S.shift)[..., None], V)


for_type(Shifted, _of_the_sum, cholesky, eigh, eigvalsh, expm, inv)

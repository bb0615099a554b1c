"""The linear maps in the rules of small matrices. The framework differentiates them in turn."""

from rules._internal import routines
from rules.authoring import Array, conj, matmul
from rules.linalg.small.elimination import substitute
from rules.linalg.small.entrywise import (
    SIZES,
    Entries,
    adjoint,
    dot,
    each,
    fused_if_small,
    is_small_batch,
    mirrored,
    product,
)
from rules.linalg.systems import zero_where_tangent_is


@routines.jit
def _multiply(*factors: Array) -> Array:
    return routines.from_entries(product(*map(routines.entries, factors)))


def sandwich(X: Array, E: Array) -> Array:
    """X E X."""
    if not is_small_batch(X):
        return matmul(X, E, X)
    if not routines.are_plain(X, E):
        return _multiply(X, E, X)
    X = routines.along_batch(X)
    return routines.contiguous(routines.small_matmul(routines.small_matmul(X, E), X))


def outer(A: Array, U: Array, V: Array) -> Array:
    """U Vᴴ, which is a cotangent of A."""
    V = conj(V).mT
    if not (is_small_batch(A) and 0 < U.shape[-1] <= SIZES[-1]):
        return matmul(U, V)
    if routines.are_plain(U, V):
        return routines.contiguous(routines.small_matmul(U, V))
    return _multiply(U, V)


def _hermitian_part(a: Entries) -> Entries:
    half = each(lambda x: x * 0.5, a)
    return mirrored(
        [[x + conj(half[j][i]) for j, x in enumerate(row[: i + 1])] for i, row in enumerate(half)]
    )


def _congruence(t: Entries, m: Entries, lower: bool) -> Entries:
    """T⁻¹ M T⁻ᴴ."""
    return adjoint(substitute(t, adjoint(substitute(t, m, lower)), lower))


@fused_if_small
@routines.jit
def cholesky_push(L: Array, A_dot: Array) -> Array:
    """L Φ(L⁻¹ A_dot L⁻ᴴ), where Φ keeps the lower triangle and halves its diagonal."""
    t, n = routines.entries(L), L.shape[-1]
    f = _congruence(t, routines.entries(A_dot), lower=True)
    columns = [[f[j][j] * 0.5, *[f[i][j] for i in range(j + 1, n)]] for j in range(n)]
    zero = 0 * f[0][0]
    L_dot = routines.from_entries(
        [[dot(t[i][j : i + 1], columns[j]) if j <= i else zero for j in range(n)] for i in range(n)]
    )
    return zero_where_tangent_is(L_dot, A_dot)


@fused_if_small
@routines.jit
def cholesky_pull(L: Array, L_bar: Array) -> Array:
    """The Hermitian part of L⁻ᴴ Φ(Lᴴ L_bar) L⁻¹."""
    t, columns, n = adjoint(routines.entries(L)), routines.entries(L_bar.mT), L.shape[-1]
    f = [[dot(t[i][i:], columns[j][i:]) * 0.5 for j in range(i + 1)] for i in range(n)]
    A_bar = routines.from_entries(_hermitian_part(_congruence(t, mirrored(f), lower=False)))
    return zero_where_tangent_is(A_bar, L_bar)

"""Least squares, x = X b with X the pseudoinverse of A, differentiated at constant rank.

Applying the derivative of X to b gives, with E = A_dot and the residual r = b - A x,

    x_dot = X (b_dot - E x + Xᴴ Eᴴ r) + (I - X A) Eᴴ Xᴴ x.

X is never formed: the rules get its factors as constants.
"""

from typing import Any

from rules._internal import routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Reverse,
    Thunk,
    cast,
    frule,
    is_zero,
    matmul,
    narrowed,
    primitive,
    promote,
    rrule,
    widened,
)
from rules.linalg.checks import matrix
from rules.linalg.factorizations.pseudoinverse import inverse_size, inverted
from rules.linalg.factorizations.singular_kernels import Factors, decompose
from rules.linalg.matrices import adjoint


@primitive
def lstsq(A: Array, b: Array) -> Array:
    """The x of least norm among those that minimize |A x - b|, which is `pinv(A) @ b`.

    `b` is one vector, or a matrix or a stack. The derivative is that at constant rank. With X the
    pseudoinverse, E = A_dot and r = b - A x,

        x_dot = X (b_dot - E x + Xᴴ Eᴴ r) + (I - X A) Eᴴ Xᴴ x.

    A may also be a library's sparse matrix, or a structure with entries. That takes a refined
    solve with [[alpha I, A], [Aᴴ, 0]], which does not square the condition number. It raises a
    ValueError unless A has full rank once its rows and columns are scaled to one size. Columns of
    a tall A, and rows of a wide one, do not count if they store no entries.
    """
    A_wide, B = _operands(A, b)
    return _result(_solution(A_wide, B, inverse=_inverse(A_wide)), A, b)


def _inverse(A: Array) -> Factors:
    return inverted(A, decompose("lstsq", A))


def _columns(x: Any, vector: bool) -> Any:
    return x[..., None] if vector and not is_zero(x) else x


def _operands(A: Array, b: Array) -> list[Array]:
    shapes = f"A of shape {tuple(A.shape)} and b of shape {tuple(b.shape)}"
    B = _columns(b, b.ndim == 1)
    if b.ndim == 0 or matrix("lstsq", A).shape[-2] != B.shape[-2]:
        raise ValueError(f"lstsq: {shapes} must have the same number of rows")
    if any(1 != i != j != 1 for i, j in zip(A.shape[-3::-1], tuple(B.shape)[-3::-1])):
        raise ValueError(f"lstsq: the stacks in {shapes} do not broadcast")
    return [widened(M) for M in promote(A, B)]


def _result(x: Array, A: Array, b: Array) -> Array:
    return narrowed(x[..., 0] if b.ndim == 1 else x, A, b)


@rrule.register(lstsq)
def _(A: Array, b: Array) -> Reverse:
    (A_wide, B), vector = _operands(A, b), b.ndim == 1
    x, pull = _solution_reverse(A_wide, B, inverse=_inverse(A_wide))

    def pullback(x_bar: Array) -> tuple:
        _, A_bar, B_bar = pull(cast(_columns(x_bar, vector), x.dtype))
        return NoTangent(), A_bar, B_bar[..., 0] if vector else B_bar

    return _result(x, A, b), pullback


@frule.register(lstsq)
def _(dots: Dots, A: Array, b: Array) -> Forward:
    A_wide, B = _operands(A, b)
    moves = [dots[1], _columns(dots[2], b.ndim == 1)]
    moves = [dot if is_zero(dot) else promote(dot, B)[0] for dot in moves]
    x, x_dot = _solution_forward((dots[0], *moves), A_wide, B, inverse=_inverse(A_wide))
    return _result(x, A, b), x_dot[..., 0] if b.ndim == 1 else x_dot


@primitive
def _solution(A: Array, B: Array, *, inverse: Known) -> Array:
    """X B."""
    V, w, Uh = inverse
    return matmul(V, w[..., None] * matmul(Uh, B))


def _adjoint_solution(A: Array, B: Array, inverse: Factors) -> Array:
    """Xᴴ B."""
    V, w, Uh = inverse
    return _solution(adjoint(A), B, inverse=(adjoint(Uh), w, adjoint(V)))


@rrule.register(_solution)
def _solution_reverse(A: Array, B: Array, *, inverse: Known) -> Reverse:
    x = _solution(A, B, inverse=inverse)

    def pullback(x_bar: Array) -> tuple:
        B_bar = _adjoint_solution(A, x_bar, inverse)

        def in_A() -> Array:
            """The three terms in E, as one product."""
            size, concat = inverse_size(inverse), routines.concat
            left = -B_bar, (B - matmul(A, x)) * size, _adjoint_solution(A, x / size, inverse)
            unseen = (x_bar - matmul(adjoint(A), B_bar)) * size
            right = x, _solution(A, B_bar / size, inverse=inverse), unseen
            return matmul(concat(left, -1), adjoint(concat(right, -1)))

        return NoTangent(), Thunk(in_A), B_bar

    return x, pullback


@frule.register(_solution)
def _solution_forward(dots: Dots, A: Array, B: Array, *, inverse: Known) -> Forward:
    (_, E, B_dot), x = dots, _solution(A, B, inverse=inverse)
    if is_zero(E):
        return x, _solution(A, B_dot, inverse=inverse)
    size = inverse_size(inverse)
    Eh = adjoint(E) * size
    from_residual = _adjoint_solution(A, matmul(Eh, B - matmul(A, x)) / size, inverse)
    drift = matmul(Eh, _adjoint_solution(A, x / size, inverse))
    right_side = B_dot - matmul(E, x) + from_residual - matmul(A, drift)
    return x, _solution(A, right_side, inverse=inverse) + drift

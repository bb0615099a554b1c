"""The action of the matrix exponential, exp(A) B, without exp(A).

Along E, exp(A) moves by L(E), the corner of the exponential of the doubled matrix [[A, E], [0, A]].
So a tangent is one more action. A cotangent is the gradient of Re tr(Uᴴ exp(A) V), and the
derivative of that along E is the same gradient for the doubled matrix. These two primitives
therefore give each other's derivatives, at every order.
"""

import dataclasses
from typing import Any

import numpy as np

from rules import base
from rules._internal import describe, lookup, loops_on_values, map_leaves
from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Reverse,
    Thunk,
    ZeroTangent,
    composite,
    converted,
    frule,
    is_zero,
    namespace,
    primitive,
    real_dtype,
    rrule,
    unthunk,
    untraced,
    widened,
)
from rules.linalg.checks import require_square
from rules.linalg.functions.exponential import expm
from rules.linalg.operands import narrowed_as, placed_like
from rules.linalg.products.matrix_products import matmul
from rules.linalg.structures.action_kernels import Entries, Products, taken_apart
from rules.linalg.structures.algebra.sparse import as_sparse
from rules.linalg.structures.banded import Banded, Tridiagonal
from rules.linalg.structures.conversions import constants, floats, is_array, one_like, to_dense
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import Hermitian
from rules.linalg.structures.methods import in_one_library
from rules.linalg.structures.operators import with_explicit_operators
from rules.linalg.structures.solving import watch_product
from rules.linalg.structures.sparse import Sparse, pattern
from rules.linalg.structures.structure import Structure, batch_of

SMALL = 64
"""Up to this order `expm` costs about as much as one step, and no more for a stiff matrix."""
SMALL_ARRAY = 256
"""The same for a matrix that is dense already."""


@composite
@loops_on_values
def expm_multiply(A: Any, b: Array) -> Array:
    """`expm(A) @ b`, for an array, a structure, a library's sparse matrix or an `Operator`.

    `b` is one vector, or a matrix or a stack. Unless A is small or `Diagonal`, this takes Taylor
    steps, with about 8 products for each unit of the norm of A less its mean eigenvalue. It raises
    a ValueError if that norm is above 1e7. The result is NaN if A is not finite, or if a series
    fails its check. No random numbers are drawn.

    The derivative along E is the upper half of exp([[A, E], [0, A]]) [b_dot; b]. That in A's
    fields keeps about 60 arrays like b, however many steps there are.
    """
    _check(A, b)
    A, B = in_one_library(A, b[:, None] if b.ndim == 1 else b)
    batch = batch_of("expm_multiply", A.shape[:-2], B.shape[:-2])
    one = widened(one_like(A, B))
    if not (is_array(A) or _is_sparse(A)):
        A = with_explicit_operators(A, placed_like(B, one))
        # An `Operator` may be complex though its `params` are not.
        one = one_like(one, matmul(*constants(A, placed_like(B[..., :1], one))))
    Y = _by_kind(A, base.broadcast_to(placed_like(B, one), (*batch, *B.shape[-2:])), one)
    return narrowed_as(Y[..., 0] if b.ndim == 1 else Y, *floats((A, b)) or [one])


_TABLE: Any = lookup(expm_multiply)
_TABLE.converts_arguments = True


@expm_multiply.register
def _(A: Array | Structure, b: Array) -> Array:
    """As a kernel the body is chained by `rrule`, whose pullback must take any cotangent."""
    return _TABLE.body(A, b)


def _check(A: Any, b: Array) -> None:
    if not (is_array(A) or isinstance(A, Structure)):
        raise TypeError(
            "expm_multiply: expected an array, a sparse matrix, a structure or an Operator, not a "
            f"{describe(A)}"
        )
    require_square("expm_multiply", A)
    if not is_array(b):
        raise TypeError(f"expm_multiply: b must be an array, not a {describe(b)}")
    if not b.ndim or b.shape[-2:][0] != A.shape[-1]:
        raise ValueError(
            f"expm_multiply: A of shape {tuple(A.shape)} does not fit b of shape {tuple(b.shape)}"
        )


def _is_sparse(A: Any) -> bool:
    """Whether a product with A's entries costs no more than one with A."""
    if isinstance(A, (Factorized, Hermitian)):
        return _is_sparse(A.matrix)
    return isinstance(A, (Sparse, Diagonal, Tridiagonal, Banded))


def _without_traced_numbers(A: Any, one: Array) -> Any:
    """A with an array for each Python number that NumPy's tracer follows."""
    unit = converted(1, real_dtype(one), one)
    return map_leaves(
        lambda x: base.multiply(x, unit), A, lambda x: is_array(x) and not is_array(untraced(x))
    )


def _by_kind(A: Any, B: Array, one: Array) -> Array:
    n = A.shape[-1]
    if 0 in B.shape:
        return matmul(A, B)
    if isinstance(A, Diagonal):
        return base.exp(placed_like(A.diagonal, one))[..., None] * B
    if is_array(A) and n <= SMALL_ARRAY:
        return matmul(expm(placed_like(A, one)), B)
    if n <= SMALL and not (is_array(A) or _is_sparse(A)):
        return matmul(expm(matmul(A, converted(np.eye(n), one.dtype, one))), B)
    if is_array(A) or not _is_sparse(A):
        A = placed_like(A, one) if is_array(A) else _without_traced_numbers(A, one)
        return _action(taken_apart(A)[1], B, Products(*constants(A)), adjoint=False)
    S = as_sparse(A)
    if n <= SMALL:
        return matmul(expm(placed_like(to_dense(S), one)), B)
    values = base.broadcast_to(placed_like(S.values, one), (*B.shape[:-2], S.values.shape[-1]))
    return _action([values], B, Entries(*pattern(S)), adjoint=False)


@primitive
@loops_on_values
def _action(arrays: list, B: Array, form: Any, *, adjoint: bool) -> Array:
    """exp(A) B, or exp(Aᴴ) B, for the matrix of this form with these arrays."""
    return form.action(arrays, B, adjoint)


@primitive
@loops_on_values
def _gradients(arrays: list, U: Array, V: Array, form: Any) -> list[Array]:
    """The gradient of Re tr(Uᴴ exp(A) V) in the arrays."""
    return form.gradients(arrays, U, V)


def _filled(dot: Any, x: Array) -> Array:
    return namespace(untraced(x)).zeros_like(constants(x)[0]) if is_zero(dot) else unthunk(dot)


def _doubled(arrays: list, dots: Any, form: Any) -> tuple[list, Any]:
    """The arrays and the form of [[A, A_dot], [0, A]]."""
    tangents = [_filled(dot, x) for dot, x in zip(dots, arrays)]
    return [*arrays, *tangents], dataclasses.replace(form, order=form.order + 1)


def _stacked(upper: Any, lower: Any, like: Array) -> Array:
    return base.concat([_filled(upper, like), _filled(lower, like)], -2)


def _moved(arrays: list, dots: Any, B: Array, B_dot: Any, form: Any, adjoint: bool) -> Array:
    """The tangent of `_action`. The adjoint of a doubled matrix has its corner below."""
    (both, form), n = _doubled(arrays, dots, form), B.shape[-2]
    if adjoint:
        return _action(both, _stacked(B, B_dot, B), form, adjoint=True)[..., n:, :]
    return _action(both, _stacked(B_dot, B, B), form, adjoint=False)[..., :n, :]


def _curvature(arrays: list, dots: Any, U: Array, V: Array, form: Any) -> list[Array]:
    """The tangent of `_gradients` along `dots`. As a Hessian's product, it is its own adjoint."""
    (both, form), zero = _doubled(arrays, dots, form), ZeroTangent()
    return _gradients(both, _stacked(U, zero, U), _stacked(zero, V, V), form)[: len(arrays)]


@rrule.register(_action)
def _(arrays: list, B: Array, form: Any, *, adjoint: bool) -> Reverse:
    is_watched = isinstance(form, Products) and not form.order
    if_unchanged = watch_product("expm_multiply", form.matrix if is_watched else None, B)

    def pullback(Y_bar: Array) -> tuple:
        Y_bar = if_unchanged(Y_bar)
        U, V = (B, Y_bar) if adjoint else (Y_bar, B)
        return (
            NoTangent(),
            Thunk(lambda: _gradients(arrays, U, V, form) if arrays else ZeroTangent()),
            Thunk(lambda: _action(arrays, Y_bar, form, adjoint=not adjoint)),
            NoTangent(),
        )

    return _action(arrays, B, form, adjoint=adjoint), pullback


@frule.register(_action)
def _(dots: Dots, arrays: list, B: Array, form: Any, *, adjoint: bool) -> Forward:
    Y, (_, A_dot, B_dot, _) = _action(arrays, B, form, adjoint=adjoint), dots
    if not is_zero(A_dot):
        return Y, _moved(arrays, A_dot, B, B_dot, form, adjoint)
    return Y, B_dot if is_zero(B_dot) else _action(arrays, B_dot, form, adjoint=adjoint)


@rrule.register(_gradients)
def _(arrays: list, U: Array, V: Array, form: Any) -> Reverse:
    def pullback(bars: list) -> tuple:
        return (
            NoTangent(),
            Thunk(lambda: _curvature(arrays, bars, U, V, form)),
            Thunk(lambda: _moved(arrays, bars, V, ZeroTangent(), form, False)),
            Thunk(lambda: _moved(arrays, bars, U, ZeroTangent(), form, True)),
            NoTangent(),
        )

    return _gradients(arrays, U, V, form), pullback


@frule.register(_gradients)
def _(dots: Dots, arrays: list, U: Array, V: Array, form: Any) -> Forward:
    _, A_dot, U_dot, V_dot, _ = dots
    parts = [] if is_zero(A_dot) else [_curvature(arrays, A_dot, U, V, form)]
    for pair in (U_dot, V), (U, V_dot):
        if not any(map(is_zero, pair)):
            parts.append(_gradients(arrays, *pair, form))
    total = [sum(column[1:], column[0]) for column in zip(*parts)]
    return _gradients(arrays, U, V, form), total or ZeroTangent()

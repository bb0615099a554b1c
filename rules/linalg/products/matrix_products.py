"""Products of two arrays."""

import itertools
from typing import Any

from rules import base
from rules._internal import axis_of, integers, ordered_axes, routines
from rules.authoring import (
    Array,
    Map,
    NoTangent,
    Option,
    Reverse,
    Thunk,
    common_shape,
    composite,
    conj,
    is_complex,
    kind,
    namespace,
    narrowed,
    partials,
    primitive,
    promote,
    rrule,
    untraced,
    widened,
)
from rules.authoring import matmul as full_precision_matmul
from rules.linalg.products.contractions import contract, product_rule


def _mismatch(name: str, x1: Array, x2: Array, need: str) -> ValueError:
    return ValueError(
        f"{name}: expected {need}, not shapes {tuple(x1.shape)} and {tuple(x2.shape)}"
    )


@primitive
def matmul(x1: Array, x2: Array, /) -> Array:
    """The matrix product, in the full precision of the dtype.

    Stacks broadcast. A vector is a row on the left, and a column on the right. For Y = A B,

        Y_dot = A_dot B + A B_dot,    A_bar = Y_bar Bᴴ,    B_bar = Aᴴ Y_bar.

    In the derivatives, as in the product itself, zero times infinity is NaN even if the zero is a
    mask.
    """
    if not (x1.ndim and x2.ndim) or x1.shape[-1] != x2.shape[-min(x2.ndim, 2)]:
        raise _mismatch("matmul", x1, x2, "(..., n, k) or (k,), and (..., k, m) or (k,)")
    if x1.shape[:-2] != x2.shape[:-2]:
        batches = zip(reversed(x1.shape[:-2]), reversed(x2.shape[:-2]))
        if any(1 != m != n != 1 for m, n in batches):
            raise _mismatch("matmul", x1, x2, "batch axes that broadcast")
    return full_precision_matmul(*promote(x1, x2))


product_rule(matmul)


def _batch_labels(shape: Any, batch: Any) -> list[int]:
    """The axes of `shape`, counted from the end, that are not broadcast to `batch`."""
    return [a for a in range(-len(shape), 0) if shape[a] == batch[a]]


def _matmul_cotangent(Y_bar: Array, A: Array, B: Array, *, of_first: bool) -> Array:
    """Y_bar Bᴴ or Aᴴ Y_bar. An axis that was broadcast is summed within the product."""
    if A.ndim == B.ndim > 1 and A.shape[:-2] == B.shape[:-2]:
        return matmul(Y_bar, conj(B).mT) if of_first else matmul(conj(A).mT, Y_bar)
    batch = common_shape("matmul", A.shape[:-2], B.shape[:-2])
    rows, columns = "i" * (A.ndim > 1), "j" * (B.ndim > 1)
    a = (*_batch_labels(A.shape[:-2], batch), *rows, "k")
    b = (*_batch_labels(B.shape[:-2], batch), "k", *columns)
    y = (*range(-len(batch), 0), *rows, *columns)
    x, own, other, others = (A, a, B, b) if of_first else (B, b, A, a)
    kept = (*[batch[i] for i in others if isinstance(i, int)], *other.shape[-2:])
    other = conj(namespace(other).reshape(other, kept))
    x_bar = contract(Y_bar, other, first=y, second=others, result=own)
    return namespace(x_bar).reshape(x_bar, x.shape)


@rrule.register(matmul)
def _(A: Array, B: Array) -> Reverse:
    def pullback(Y_bar: Array) -> tuple:
        A_bar = Thunk(lambda: _matmul_cotangent(Y_bar, A, B, of_first=True))
        return NoTangent(), A_bar, Thunk(lambda: _matmul_cotangent(Y_bar, A, B, of_first=False))

    return matmul(A, B), pullback


def _vector_axis(name: str, x1: Array, x2: Array, axis: int) -> int:
    """An axis of the broadcast shape, counted from the end, on which the lengths agree."""
    axis = axis_of(name, axis, max(x1.ndim, x2.ndim))
    if min(x1.ndim, x2.ndim) < -axis or x1.shape[axis] != x2.shape[axis]:
        raise _mismatch(name, x1, x2, f"vectors of one length along axis {axis}")
    common_shape(name, x1.shape, x2.shape)
    return axis


@composite
def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The sum of conj(x1) x2 along an axis. The other axes broadcast.

    The cotangents are x1_bar = conj(y_bar) x2 and x2_bar = y_bar x1.
    """
    axis = _vector_axis("vecdot", x1, x2, axis)
    shape = common_shape("vecdot", x1.shape, x2.shape)
    first, second = (tuple(_batch_labels(x.shape, shape)) for x in (x1, x2))
    x1, x2 = (
        x if len(kept) == x.ndim else base.reshape(x, [shape[a] for a in kept])
        for x, kept in ((x1, first), (x2, second))
    )
    result = tuple(a for a in range(-len(shape), 0) if a != axis)
    x1 = base.conj(x1) if is_complex(untraced(x1)) else x1
    return contract(x1, x2, first=first, second=second, result=result)


@composite
def outer(x1: Array, x2: Array, /) -> Array:
    """The matrix of x1[i] x2[j], for two vectors. Nothing is conjugated.

    The cotangents are x1_bar = Y_bar conj(x2) and x2_bar = Y_barᵀ conj(x1).
    """
    if x1.ndim != 1 or x2.ndim != 1:
        raise _mismatch("outer", x1, x2, "two vectors")
    return contract(x1, x2, first=(0,), second=(1,), result=(0, 1))


def _paired_axes(axes: Any, x1: Array, x2: Array) -> list[tuple[int, ...]]:
    if not isinstance(axes, (tuple, list)):
        count = integers("tensordot", "axes", [axes])[0]
        if not 0 <= count <= min(x1.ndim, x2.ndim):
            raise _mismatch("tensordot", x1, x2, f"{count} axes to sum over")
        axes = tuple(range(-count, 0)), tuple(range(count))
    if len(axes) != 2:
        raise ValueError(f"tensordot: axes must be a count or two sequences, not {axes}")
    return [ordered_axes("tensordot", a, x.ndim) for a, x in zip(axes, (x1, x2))]


@composite
def tensordot(x1: Array, x2: Array, /, axes: Option = 2) -> Array:
    """The product, summed over pairs of axes. Nothing is conjugated.

    `axes` lists those of each array, or counts the last of `x1` and the first of `x2`. It is linear
    in each array, whose cotangent is the product of y_bar and the other's conjugate.
    """
    left, right = _paired_axes(axes, x1, x2)
    if [x1.shape[a] for a in left] != [x2.shape[a] for a in right]:
        raise _mismatch("tensordot", x1, x2, f"equal lengths on axes {left} and {right}")
    first = tuple(range(x1.ndim))
    second = tuple(left[right.index(a)] if a in right else x1.ndim + a for a in range(x2.ndim))
    result = tuple(a for a in first + second if a not in left)
    return contract(x1, x2, first=first, second=second, result=result)


@composite
def kron(a: Array, b: Array) -> Array:
    """The Kronecker product over every axis, as in NumPy: a copy of `b` for each entry of `a`.

    It is linear in each. a_bar has the sum of conj(b) times each block of y_bar, and b_bar is the
    sum of the blocks, weighted by conj(a).
    """
    first, second = tuple(range(-2 * a.ndim, 0, 2)), tuple(range(1 - 2 * b.ndim, 0, 2))
    y = contract(a, b, first=first, second=second, result=tuple(sorted(first + second)))
    lengths = itertools.zip_longest(a.shape[::-1], b.shape[::-1], fillvalue=1)
    return base.reshape(y, [m * n for m, n in lengths][::-1])


@primitive
def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The cross product of 3-vectors along an axis. The other axes broadcast.

    The cotangents are x1_bar = conj(x2) × y_bar and x2_bar = y_bar × conj(x1).
    """
    axis = _vector_axis("cross", x1, x2, axis)
    if x1.shape[axis] != 3:
        raise _mismatch("cross", x1, x2, f"vectors of length 3 along axis {axis}")
    u, v = (
        routines.unstack(widened(x) if kind(x) == "f" else x, axis=axis) for x in promote(x1, x2)
    )
    entries = [u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return narrowed(namespace(x1, x2).stack(entries, axis=axis), x1, x2)


partials(
    cross,
    lambda y, x1, x2, axis=-1: Map(
        lambda x1_dot: cross(x1_dot, x2, axis=axis), lambda y_bar: cross(conj(x2), y_bar, axis=axis)
    ),
    lambda y, x1, x2, axis=-1: Map(
        lambda x2_dot: cross(x1, x2_dot, axis=axis), lambda y_bar: cross(y_bar, conj(x1), axis=axis)
    ),
)

"""Sums of products over labelled axes, as matrix products.

`contract` is the one primitive. Each of its labels is on at least two of its three arrays, so a
cotangent is the same contraction with the result and that operand exchanged.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Numeric,
    Reverse,
    Thunk,
    ZeroTangent,
    cast,
    conj,
    frule,
    is_zero,
    kind,
    matmul,
    namespace,
    primitive,
    promote,
    rrule,
    scalar_if_0d,
    widened,
)

Labels = Sequence[Hashable]


def product_rule(f: Callable[..., Array]) -> None:
    """Register the frule of a function that is linear in each of its two arguments."""

    @frule.register(f)
    def _(dots: Dots, x1: Numeric, x2: Numeric, **options: Any) -> Forward:
        y_dot: Any = ZeroTangent()
        if not is_zero(dots[1]):
            y_dot = f(dots[1], x2, **options)
        if not is_zero(dots[2]):
            y_dot = y_dot + f(x1, dots[2], **options)
        return f(x1, x2, **options), y_dot


def _reshaped(x: Array, shape: tuple[int, ...]) -> Array:
    """`x` in this shape, with axes of length 1 dropped and added in separate steps.

    JAX cannot split or merge an explicitly sharded axis while it adds or drops another.
    """
    xp, before, after = namespace(x), *[tuple(n for n in s if n != 1) for s in (x.shape, shape)]
    for step in (shape,) if before == after else (before, after, shape):
        x = x if x.shape == step else xp.reshape(x, step)
    return x


def _grouped(x: Array, labels: Labels, groups: Sequence[Labels], size: dict[Any, int]) -> Array:
    """`x` with one axis for each group of labels."""
    order = tuple(labels.index(label) for group in groups for label in group)
    shape = tuple(math.prod(size[label] for label in group) for group in groups)
    if order != tuple(range(x.ndim)):
        x = namespace(x).permute_dims(x, order)
    return _reshaped(x, shape)


@primitive
def contract(x1: Numeric, x2: Numeric, *, first: Labels, second: Labels, result: Labels) -> Array:
    """The product of x1 and x2, summed over the labels that the result lacks.

    The labels name the axes of x1, x2 and the result. No label repeats within an array, and no axis
    broadcasts. Tuples of integers take the fastest path of a call.
    """
    x1, x2 = promote(x1, x2)
    size = dict(zip([*first, *second], [*x1.shape, *x2.shape]))
    batch = [[i] for i in result if i in first and i in second]
    rows, columns = ([i for i in result if i not in other] for other in (second, first))
    summed = [i for i in first if i not in result]
    if rows and columns and result.index(columns[0]) < result.index(rows[0]):
        # This way round, the result is more often contiguous.
        x1, x2, first, second, rows, columns = x2, x1, second, first, columns, rows
    A = _grouped(x1, first, [*batch, rows, summed], size)
    B = _grouped(x2, second, [*batch, summed, columns], size)
    xp = namespace(A)
    if not summed:
        Y = A * B
    elif batch and not rows and not columns:  # A stack of 1×1 matrix products is slow.
        terms = widened(A) * widened(B).mT if kind(A) == "f" else A * B.mT
        Y = cast(xp.sum(terms, axis=-1), A.dtype)
    else:
        Y = matmul(A, B)
    found = [*[i for (i,) in batch], *rows, *columns]
    y = _reshaped(Y, tuple(size[i] for i in found))
    return scalar_if_0d(_grouped(y, found, [[i] for i in result], size))


product_rule(contract)


@rrule.register(contract)
def _(x1: Numeric, x2: Numeric, *, first: Labels, second: Labels, result: Labels) -> Reverse:
    def pullback(y_bar: Array) -> tuple:
        return (
            NoTangent(),
            Thunk(lambda: contract(y_bar, conj(x2), first=result, second=second, result=first)),
            Thunk(lambda: contract(conj(x1), y_bar, first=first, second=result, result=second)),
        )

    return contract(x1, x2, first=first, second=second, result=result), pullback

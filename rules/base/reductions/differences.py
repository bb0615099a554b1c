"""Differences along an axis. The adjoint is minus the difference of the zero-padded cotangent."""

import operator
from typing import Any

from rules._internal import along, axis_of, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Numeric,
    frule,
    kind,
    linear_rule,
    namespace,
    primitive,
    promote,
)


def _edge(edge: Array, x: Array, axis: int) -> Array:
    """What `diff` puts at one end of `x`. A scalar stands for one whole slice."""
    shape = list(x.shape)
    shape[axis] = edge.shape[axis] if edge.ndim == x.ndim else 1
    if edge.ndim and list(edge.shape) != shape:
        raise ValueError(f"diff: shape {tuple(edge.shape)} cannot extend shape {tuple(x.shape)}")
    return namespace(x).broadcast_to(edge, tuple(shape))


@primitive
def diff(
    x: Array,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Numeric | None = None,
    append: Numeric | None = None,
) -> Array:
    """The n-th forward difference along an axis. `prepend` and `append` are constants.

    The adjoint of one difference is minus the difference of the zero-padded cotangent.
    """
    axis = axis_of("diff", axis, x.ndim)
    if not hasattr(n, "__index__") or n < 0:
        raise ValueError(f"diff: n must be an integer that is not negative, not {n!r}")
    if n and (edges := [edge for edge in (prepend, append) if edge is not None]):
        x, *edges = promote(x, *edges)
        parts = [_edge(edge, x, axis) for edge in edges]
        parts.insert(prepend is not None, x)
        x = routines.concat(parts, axis)
    subtract = operator.ne if kind(x) == "b" else operator.sub
    for _ in range(n):
        x = subtract(along(x, axis, 1, None), along(x, axis, None, -1))
    return x


def _diff_adjoint(
    y_bar: Array, x: Any, *, axis: int = -1, n: int = 1, prepend: Any = None, append: Any = None
) -> Array:
    axis, start = axis_of("diff", axis, x.ndim), 0
    if not y_bar.shape[axis]:
        return routines.new_zeros(y_bar, x.shape)
    if n and prepend is not None:
        start = prepend.shape[axis] if getattr(prepend, "ndim", 0) else 1
    for _ in range(n):
        y_bar = diff(y_bar, axis=axis, prepend=0, append=0)
    x_bar = along(y_bar, axis, start, start + x.shape[axis])
    return -x_bar if n % 2 else x_bar


linear_rule(diff, _diff_adjoint)


@frule.register(diff)
def _(dots: Dots, x: Array, /, **options: Any) -> Forward:
    edges = {end: options[end] for end in ("prepend", "append") if options.get(end) is not None}
    zeros = {
        end: namespace(edge).zeros_like(edge) if hasattr(edge, "shape") else 0
        for end, edge in edges.items()
    }
    return diff(x, **options), diff(dots[1], **options | zeros)

"""Joining arrays, and taking one apart. The parts may differ in dtype, and are promoted."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from rules._internal import (
    LIBRARY,
    AbstractZero,
    atoms,
    describe,
    flatten,
    is_atom,
    map_leaves,
    one_axis,
    rebuild,
    replaced,
    routines,
    shape_of,
)
from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Option,
    Reverse,
    as_array,
    converted,
    floating,
    frule,
    linear_rule,
    namespace,
    primitive,
    promote,
    rrule,
)
from rules.base.manipulation.shapes import Outline


def _dense(tangent: Any, shape: tuple[int, ...], model: Array) -> Array:
    """A tangent, which may be a symbolic zero or a number, as an array like `model`."""
    if isinstance(tangent, AbstractZero):
        return namespace(model).zeros(shape, dtype=model.dtype, device=routines.device(model))
    return converted(tangent, model.dtype, model)


def _joining_rule(f: Callable[..., Array], adjoint: Callable[..., Any]) -> None:
    """`linear_rule`, for a first argument that is a nested sequence of arrays and numbers."""

    @rrule.register(f)
    def _(parts: Any, /, *options: Any) -> Reverse:
        y, outlines = f(parts, *options), map_leaves(Outline, parts, is_atom)

        def pullback(y_bar: Any) -> tuple:
            bars = adjoint(as_array(y_bar), outlines, *options)
            return NoTangent(), bars, *[NoTangent()] * len(options)

        return y, pullback

    @frule.register(f)
    def _(dots: Dots, parts: Any, /, *options: Any) -> Forward:
        y, leaves = f(parts, *options), list[Any]()
        skeleton, model = flatten(parts, leaves, is_atom), floating(y)
        dense = [_dense(dot, shape_of(x), model) for dot, x in zip(atoms(dots[1]), leaves)]
        return y, f(rebuild(skeleton, dense), *options)


def _promoted(name: str, parts: Any) -> list[Array]:
    if not isinstance(parts, (list, tuple)):
        raise TypeError(f"{name}: expected a list or a tuple of arrays, not {describe(parts)}")
    if not parts:
        raise ValueError(f"{name}: there are no arrays to join")
    for part in parts:
        if not (LIBRARY[type(part)] or isinstance(part, (int, float, complex))):
            raise TypeError(f"{name}: each part must be an array or a number, not {describe(part)}")
    return promote(*parts)


def _join(name: str, parts: Sequence[Array], axis: Any) -> Array:
    first = parts[0]
    axis = one_axis(name, axis, first.ndim)
    for x in parts[1:]:
        if x.ndim != first.ndim or replaced(x.shape, axis) != replaced(first.shape, axis):
            shapes = f"{tuple(first.shape)} and {tuple(x.shape)}"
            raise ValueError(f"{name}: the shapes {shapes} cannot be joined along axis {axis}")
    return routines.concat(parts, axis)


@primitive
def concat(arrays: Sequence[Any], /, axis: Option = 0) -> Array:
    """The arrays joined along an existing axis; with `axis=None`, flattened and then joined.

    It is linear, and its adjoint splits the cotangent.
    """
    parts = _promoted("concat", arrays)
    if axis is None:
        parts, axis = [namespace(x).reshape(x, (-1,)) for x in parts], 0
    return _join("concat", parts, axis)


def _split(y_bar: Array, parts: Sequence[Any], axis: Any) -> Sequence[Array]:
    if axis is not None:
        return list(routines.split(y_bar, [x.shape[axis] for x in parts], axis))
    pieces = routines.split(y_bar, [math.prod(x.shape) for x in parts], 0)
    return [namespace(piece).reshape(piece, x.shape) for piece, x in zip(pieces, parts)]


_joining_rule(concat, _split)


@primitive
def stack(arrays: Sequence[Any], /, axis: Option = 0) -> Array:
    """Arrays of one shape, joined along a new axis. It is linear, and its adjoint is `unstack`."""
    first, *rest = parts = _promoted("stack", arrays)
    for x in rest:
        if x.shape != first.shape:
            raise ValueError(f"stack: the shapes {tuple(first.shape)} and {tuple(x.shape)} differ")
    return namespace(first).stack(parts, axis=one_axis("stack", axis, first.ndim + 1))


_joining_rule(stack, lambda y_bar, parts, axis: unstack(y_bar, axis))


@primitive
def unstack(x: Array, /, axis: Option = 0) -> tuple[Array, ...]:
    """The slices of `x` along an axis, as a tuple. It is linear, and its adjoint is `stack`."""
    return tuple(routines.unstack(x, axis=one_axis("unstack", axis, x.ndim)))


def _restack(y_bars: Sequence[Any], x: Any, axis: int) -> Array:
    model = next(bar for bar in y_bars if not isinstance(bar, AbstractZero))
    zero = functools.cache(lambda: namespace(model).zeros_like(model))
    return stack([zero() if isinstance(bar, AbstractZero) else bar for bar in y_bars], axis)


linear_rule(unstack, _restack)


def _depth(blocks: Any) -> int:
    if not isinstance(blocks, (list, tuple)):
        return 0
    depths = {_depth(part) for part in blocks}
    if len(depths) != 1:
        raise ValueError("block: the lists must not be empty, and must be nested equally deep")
    return 1 + depths.pop()


def _assemble(blocks: Any, depth: int, ndim: int) -> Array:
    if not depth:
        return namespace(blocks).reshape(blocks, (*[1] * (ndim - blocks.ndim), *blocks.shape))
    return _join("block", [_assemble(part, depth - 1, ndim) for part in blocks], -depth)


@primitive
def block(arrays: Any, /) -> Array:
    """An array from nested lists of blocks. The innermost lists join along the last axis.

    It is linear, and its adjoint splits the cotangent into the same blocks.

    If a part is a structure or a library's sparse matrix, the result is a `Sparse`. Then None or 0
    stands for a block of zeros, whose shape follows from its row and its column.
    """
    depth, leaves = _depth(arrays), list[Any]()
    skeleton = flatten(arrays, leaves, is_atom)
    parts = _promoted("block", leaves)
    if not depth:
        return routines.reshape(parts[0], parts[0].shape, True)
    return _assemble(rebuild(skeleton, parts), depth, max(depth, *[x.ndim for x in parts]))


def _disassemble(y_bar: Array, blocks: Any) -> Any:
    depth = _depth(blocks)
    if not depth:
        return namespace(y_bar).reshape(y_bar, blocks.shape)
    # The blocks within a part have the same length along this axis, so the first one gives it.
    firsts = [atoms(part)[0] for part in blocks]
    lengths = [x.shape[-depth] if len(x.shape) >= depth else 1 for x in firsts]
    return list(map(_disassemble, routines.split(y_bar, lengths, -depth), blocks))


_joining_rule(block, _disassemble)

"""The array API for symbols: as much of it as keeps the elements of a batch apart."""

import builtins
import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy import bool, e, finfo, float32, float64, inf, int32, int64, nan, pi  # noqa: F401

from rules.backends.symbolic.elementary import (  # noqa: F401
    asinh,
    copysign,
    cosh,
    exp,
    expm1,
    hypot,
    log,
    log1p,
    pow,
    rint,
    sinh,
    sqrt,
    tanh,
)
from rules.backends.symbolic.graph import BOOL, Node
from rules.backends.symbolic.symbols import (
    ANY_LENGTH,
    Moved,
    Stack,
    Symbol,
    aligned,
    apply,
    binary,
    convert,
    from_libm,
    intrinsic,
    record,
    refuse,
    result_type,
    where,
)

sin, cos, tan, asin, acos = map(from_libm, ["sin", "cos", "tan", "asin", "acos"])
atan, atan2, acosh, atanh = map(from_libm, ["atan", "atan2", "acosh", "atanh"])
log2, log10 = map(from_libm, ["log2", "log10"])
floor, ceil, trunc = map(intrinsic, ["floor", "ceil", "trunc"])
round = rint
add, subtract, multiply, divide = map(binary, ["add", "sub", "mul", "div"])
less, less_equal, greater, greater_equal = map(binary, ["lt", "le", "gt", "ge"])
equal, not_equal, bitwise_and, bitwise_or = map(binary, ["eq", "ne", "and", "or"])


def __getattr__(name: str) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(name)
    refuse(f"`{name}` cannot be compiled")


def positive(x: Symbol) -> Symbol:
    return x


real = conj = positive


def negative(x: Symbol) -> Symbol:
    return record("fneg", x.dtype, x) if x.dtype.kind == "f" else 0 - x


def abs(x: Symbol) -> Symbol:
    return intrinsic("fabs")(x) if x.dtype.kind == "f" else where(x < 0, -x, x)


def bitwise_invert(x: Symbol) -> Symbol:
    return x ^ (True if x.dtype == BOOL else -1)


def logical_not(x: Symbol) -> Symbol:
    return ~convert(x, BOOL)


def logical_and(x: Any, y: Any) -> Symbol:
    return convert(x, BOOL) & convert(y, BOOL)


def logical_or(x: Any, y: Any) -> Symbol:
    return convert(x, BOOL) | convert(y, BOOL)


def square(x: Symbol) -> Symbol:
    return x * x


def reciprocal(x: Symbol) -> Symbol:
    return 1 / x


def isnan(x: Symbol) -> Symbol:
    return x != x


def isinf(x: Symbol) -> Symbol:
    return abs(x) == math.inf


def isfinite(x: Symbol) -> Symbol:
    return abs(x) < math.inf


def signbit(x: Symbol) -> Symbol:
    return copysign(1.0, x) < 0


def sign(x: Symbol) -> Symbol:
    return where(x > 0, 1, where(x < 0, -1, abs(x)))


def maximum(x: Any, y: Any) -> Symbol:
    return where(apply("gt", x, y) | apply("ne", x, x), x, y)


def minimum(x: Any, y: Any) -> Symbol:
    return where(apply("lt", x, y) | apply("ne", x, x), x, y)


def clip(x: Symbol, min: Any = None, max: Any = None) -> Symbol:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def remainder(x: Any, y: Any) -> Symbol:
    r = from_libm("fmod")(x, y)
    r = where(r == 0, copysign(r, y), where((r < 0) != (y < 0), r + y, r))
    return convert(r, result_type(x, y))


def astype(x: Symbol, dtype: Any, copy: builtins.bool = True) -> Symbol:
    return convert(x, dtype)


def asarray(x: Any, dtype: Any = None, device: None = None) -> Symbol:
    if dtype is None:
        dtype = result_type(*([x] if hasattr(x, "dtype") else np.ravel(x).tolist()))
    return convert(x, dtype)


def full_like(x: Symbol, fill_value: Any, dtype: Any = None) -> Symbol:
    value = convert(fill_value, x.dtype if dtype is None else dtype)
    return x.with_nodes(np.broadcast_to(value.nodes, x.nodes.shape), value.dtype)


zeros_like = functools.partial(full_like, fill_value=0)
ones_like = functools.partial(full_like, fill_value=1)


def eye(n: int, m: int | None = None, *, k: int = 0, dtype: Any, device: None = None) -> Symbol:
    return convert(np.eye(n, m, k), dtype)


def arange(*limits: Any, dtype: Any = np.int64, device: None = None) -> Symbol:
    return convert(np.arange(*limits), dtype)


def _entry_shape(x: Symbol, shape: Sequence[Any]) -> tuple[Sequence[int], builtins.bool]:
    """`shape` without its batch axis, and whether it had one."""
    batched = len(shape) > 0 and shape[0] is ANY_LENGTH
    if (x.batched and not batched) or ANY_LENGTH in shape[1:]:
        refuse(f"the shape {x.shape} cannot become {tuple(shape)}")
    return shape[batched:], batched


def reshape(x: Symbol, shape: Sequence[Any]) -> Symbol:
    return x.with_nodes(x.entries().reshape(_entry_shape(x, shape)[0]))


def broadcast_to(x: Symbol, shape: Sequence[Any]) -> Symbol:
    entries, batched = _entry_shape(x, shape)
    return Symbol(np.broadcast_to(x.entries(), entries), x.dtype, batched)


def broadcast_arrays(*xs: Symbol) -> list[Symbol]:
    flags, arrays = aligned(*xs), np.broadcast_arrays(*[x.nodes for x in xs])
    return [Symbol(nodes, x.dtype, *flags) for x, nodes in zip(xs, arrays)]


def _joined(join: Callable[..., Any], xs: Sequence[Symbol], axis: int, extra: int) -> Symbol:
    dtype = result_type(*xs)
    xs = [convert(x, dtype) for x in xs]
    if builtins.any(x.batched != xs[0].batched for x in xs):
        refuse("the arrays to be joined have different shapes")
    return xs[0].with_nodes(join([x.entries() for x in xs], xs[0].axis(axis, extra)))


def stack(xs: Sequence[Symbol], axis: int = 0) -> Symbol:
    if axis == 0 and builtins.all(type(x) is Stack or (x.batched and x.ndim == 1) for x in xs):
        dtype = result_type(*xs)
        return Stack(np.stack([convert(x, dtype).nodes for x in xs]), dtype, batched=False)
    return _joined(np.stack, xs, axis, 1)


def moveaxis(x: Symbol, source: Any, destination: Any) -> Symbol:
    old, new = (np.atleast_1d(axes).tolist() for axes in (source, destination))
    n = x.nodes.ndim
    if type(x) is Stack and old + new == [*range(n), *range(-n, 0)]:
        return Moved(x.nodes, x.dtype)
    return x.with_nodes(np.moveaxis(x.entries(), [*map(x.axis, old)], [*map(x.axis, new)]))


def concat(xs: Sequence[Symbol], axis: int = 0) -> Symbol:
    return _joined(np.concatenate, xs, axis, 0)


def unstack(x: Symbol, axis: int = 0) -> tuple[Symbol, ...]:
    return tuple(map(x.with_nodes, np.moveaxis(x.entries(), x.axis(axis), 0)))


def expand_dims(x: Symbol, axis: int = 0) -> Symbol:
    return x.with_nodes(np.expand_dims(x.entries(), x.axis(axis, 1)))


def flip(x: Symbol, axis: int = 0) -> Symbol:
    return x.with_nodes(np.flip(x.entries(), x.axis(axis)))


def matrix_transpose(x: Symbol) -> Symbol:
    return x.with_nodes(np.swapaxes(x.entries(), x.axis(-2), -1))


linalg = sys.modules[__name__]


def diagonal(x: Symbol) -> Symbol:
    return x.with_nodes(np.diagonal(x.entries(), 0, x.axis(-2), -1))


def tril(x: Symbol, k: int = 0) -> Symbol:
    return where(np.tri(x.shape[-2], x.shape[-1], k, dtype=BOOL), x, 0)


def triu(x: Symbol, k: int = 0) -> Symbol:
    return where(np.tri(x.shape[-2], x.shape[-1], k - 1, dtype=BOOL), 0, x)


def matmul(A: Any, B: Any) -> Symbol:
    A, B = (convert(x, result_type(A, B)) for x in (A, B))
    if A.nodes.ndim < 2 or B.nodes.ndim < 2 or A.shape[-1] != B.shape[-2]:
        refuse(f"the shapes {A.shape} and {B.shape} are not those of a product of matrices")
    return sum(A[..., None] * B[..., None, :, :], axis=-2)


def _pairwise(combine: Callable[..., Symbol], xs: Sequence[Symbol]) -> Symbol:
    """Halving a long sum keeps its rounding error as small as it is on arrays."""
    if (half := len(xs) // 2) < 4:
        return functools.reduce(combine, xs)
    return combine(_pairwise(combine, xs[:half]), _pairwise(combine, xs[half:]))


def _reduction(name: str, combine: Callable[..., Symbol]) -> Callable[..., Symbol]:
    def reduce(x: Symbol, axis: Any = None, keepdims: Any = False, dtype: Any = None) -> Symbol:
        if name in ("any", "all"):
            dtype = BOOL
        elif dtype is None and name in ("sum", "prod") and x.dtype.kind != "f":
            dtype = np.int64
        x = x if dtype is None else convert(x, dtype)
        if axis is None:
            if x.batched and (name not in ("any", "all") or x.long):
                refuse(f"`{name}` over all axes would mix the elements of the batch")
            y = reduce(x, tuple(range(-x.nodes.ndim, 0)))
            node = Node("across", BOOL, [y.nodes.item()], name) if x.batched else y.nodes
            return Symbol(node, y.dtype, batched=False)
        axes = [x.axis(a) for a in np.atleast_1d(axis).tolist()]
        if x.long and axes:
            node = Node("reduce", x.dtype, [x.nodes.item()], (name, combine))
            return Symbol([node] if keepdims else node, x.dtype)
        for a in axes:
            x = expand_dims(_pairwise(combine, unstack(x, a)), a)
        return x if keepdims else x.with_nodes(np.squeeze(x.nodes, tuple(axes)))

    return reduce


sum, prod = _reduction("sum", operator.add), _reduction("prod", operator.mul)
max, min = _reduction("max", maximum), _reduction("min", minimum)
any, all = _reduction("any", operator.or_), _reduction("all", operator.and_)


def mean(x: Symbol, axis: Any = None, keepdims: Any = False) -> Symbol:
    return sum(x, axis, keepdims) / sum(ones_like(x), axis, keepdims)


def vector_norm(x: Symbol, axis: Any = None, keepdims: Any = False) -> Symbol:
    return sqrt(sum(x * x, axis, keepdims))


def sort(x: Symbol, axis: int = -1) -> Symbol:
    """A bubble sort, which puts NaN last."""
    xs = list(unstack(x, axis))
    for i in [i for last in range(len(xs) - 1, 0, -1) for i in range(last)]:
        a, b = xs[i : i + 2]
        swap = (a > b) | isnan(a)
        xs[i : i + 2] = where(swap, b, a), where(swap, a, b)
    return stack(xs, axis)


def scan(op: str, x: Symbol, axis: int = 0, dtype: Any = None, backwards: Any = False) -> Symbol:
    """The running "add" or "mul". On a long row, it is a pass that leaves its result in memory."""
    x = convert(x, dtype or (x.dtype if x.dtype.kind == "f" else np.int64))
    if x.long and x.axis(axis):
        row = Node("reduce", x.dtype, [x.nodes.item()], ("scan", op, backwards))
        node = Node("scanned", x.dtype, [row])
        node.varies = True
        return x.with_nodes([node])
    step = -1 if backwards else 1
    parts = itertools.accumulate(unstack(x, axis)[::step], getattr(operator, op))
    return stack(list(parts)[::step], axis)


cumulative_sum, cumulative_prod = functools.partial(scan, "add"), functools.partial(scan, "mul")

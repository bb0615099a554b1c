"""Both modes of an elementwise function, from its partials."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.backends import (
    BACKENDS,
    backend_of,
    detach,
    kind,
    like,
    routines,
    widened,
)
from rules.backends.arrays import LIBRARY, Array, Numeric
from rules.backends.silence import loud
from rules.core.definitions import primitive
from rules.core.dispatch.tables import is_ours, table_of
from rules.core.primitives.static_types import Definition
from rules.core.shorthands.partials import Partial, parameters_read, with_arity
from rules.core.shorthands.several_results import pullback_of_several, push_several
from rules.core.shorthands.slopes import pull, push
from rules.core.values.arguments import PRIMITIVES
from rules.core.values.pullbacks import UnaryPullback, fitted_cotangent
from rules.core.values.registry_version import RegistryVersion
from rules.core.values.spaces import space_of
from rules.core.values.tangents import (
    AbstractZero,
    Dots,
    Forward,
    NoTangent,
    Reverse,
    Thunk,
    ZeroTangent,
)
from rules.core.values.trees import ArrayFree, opener

_NO_TANGENT = NoTangent()
_NUMPY = {np.ndarray, np.float64, float, int}


def _in_precision_of(y: Array, value: Any) -> Any:
    """A number, an integer array or a narrower one, made fit for a formula that also holds `y`."""
    if type(y) is np.ndarray and type(value) in (float, int) and y.dtype.kind == "f":
        return np.asarray(value, y.dtype)
    if value is None or kind(y) != "c":
        return value if value is None else like(value, y)
    backend = backend_of(y, value)
    return backend.convert(value, y.dtype, backend.device(y))


class ScalarRule(ArrayFree):
    """The partials of an elementwise function.

    The arguments at the positions in `literals` reach the partials as they were given.
    """

    def __init__(
        self, f: Callable[..., Any], partials: Sequence[Partial], literals: Sequence[int] = ()
    ) -> None:
        self.f = f
        self.is_own = is_ours(f) and f in PRIMITIVES
        self.kernel = loud(vars(f)["__wrapped__"]) if self.is_own else f
        self.partials, self.kernels = partials, table_of(f).kernels
        self.resolutions = table_of(f).resolutions
        # Only our own partials' results may be overwritten. A user's might return an array that is
        # still in use.
        self.overwrites = all(is_ours(p) for p in partials if p)
        self.is_unary = len(partials) == 1 and partials[0] is not None
        self.converted = [True, *[bool(p) and i not in literals for i, p in enumerate(partials)]]

    def register(self, types: Sequence[Any]) -> None:
        table = table_of(self.f)
        table.has_scalar_rule = True
        rrule = with_arity(self.rrule, len(types))
        if self.is_own and self.overwrites and (not self.is_unary or [*types] == [Numeric]):
            rrule.__dict__["eager"] = self.eager_rrule
        table.rrules.add(rrule, types, self.partials)
        table.frules.add(with_arity(self.frule, len(types) + 1), [tuple, *types], self.partials)

    @functools.cached_property
    def reads(self) -> list[list[bool]]:
        """For each partial, whether it needs `y`, and each argument."""
        count = len(self.partials) + 1
        return [parameters_read(p, count) for p in self.partials]

    @functools.cached_property
    def unread(self) -> list[int]:
        """The positions in `(y, *args)` that no partial reads.

        They are dropped, since torch would save everything that the pullback holds.
        """
        return [i for i, column in enumerate(zip(*self.reads)) if not any(column)]

    def operands(self, values: Sequence[Any], used: Sequence[bool], y: Array) -> list[Any]:
        operands: list[Any] = []
        cls, dtype = type(y), y.dtype
        for value, reads, converted in zip(values, used, self.converted):
            if not reads:
                value = None
            elif converted and not (type(value) is cls and value.dtype == dtype):
                value = _in_precision_of(y, value)
            operands.append(value)
        return operands

    def rrule(self, *args: Any, **options: Any) -> Reverse:
        is_numpy = (
            type(args[0]) is np.ndarray or type(args[-1]) is np.ndarray
        ) and _NUMPY.issuperset(map(type, args))
        if is_numpy and self.kernels.any:
            found = self.resolutions.get(tuple(map(type, args)))
            is_numpy = bool(found and found.is_plain and found.version == RegistryVersion.number)
        y = (self.kernel if is_numpy else self.f)(*args, **options)
        nans = self._nans(y) if self.notes_nans and not (is_numpy and self.is_own) else None
        if self.is_unary and not options and _are_alike(y, x := args[0]):
            reads_y, reads_x = self.reads[0]
            kept = [self, nans, y if reads_y else None, x if reads_x else None]
            return y, functools.partial(_unary_pullback, *kept)
        return y, self._pullback(y, nans, args, options)

    def eager_rrule(self, *args: Any, **options: Any) -> Reverse:
        """`rrule` for arrays on the CPU that nothing differentiates, which need no dispatch."""
        y = (self.f if self.kernels.any else self.kernel)(*args, **options)
        if self.is_unary and not options and _are_alike(y, x := args[0]):
            reads_y, reads_x = self.reads[0]
            return y, UnaryPullback(self._fitted, y if reads_y else None, x if reads_x else None)
        return y, self._pullback(y, None, args, options)

    def _fitted(self: Any, y: Array, x: Array, y_bar: Array | None) -> Array | None:
        """The cotangent of the one argument, which has the shape and dtype of `y_bar`."""
        if y_bar is None:
            return None
        r = self.partials[0](y, x)
        bar = pull(self.f, r, y_bar, (y, x), lambda: self.undefined(None, (y, x), None))
        if type(bar) is type(y_bar) and bar.dtype is y_bar.dtype and bar.shape == y_bar.shape:
            return bar
        return fitted_cotangent(table_of(self.f).name, space_of(y_bar), bar)

    def _pullback(self, y: Any, nans: Any, args: Sequence[Any], options: Any) -> Any:
        if not LIBRARY[type(y)] and opener(type(y)):
            return pullback_of_several(self, y, args, options)
        kept = [y, *args]
        for i in self.unread:
            kept[i] = None
        return functools.partial(_scalar_pullback, self, options or None, nans, *kept)

    @functools.cached_property
    def notes_nans(self) -> bool:
        """Whether the NaNs of `y` must be noted or recomputed, since `y` itself is not kept.

        They are needed where a slope is infinite, to tell which zeros are masks.
        """
        return self.unread == [0] or (not self.is_own and 0 in self.unread)

    def _nans(self, y: Numeric) -> Any:
        """Flags for where `y` is NaN, or None if `undefined` is to recompute them when needed."""
        if self.is_own and (not LIBRARY[type(y)] or routines.branches_cheaply(y)):
            return None
        return y != y

    def undefined(self, nans: Any, kept: Sequence[Any], options: Any) -> Any:
        """Where the value is NaN, from what was kept."""
        if nans is not None:
            return nans
        y, *args = kept
        if y is None and self.notes_nans:
            y = self.kernel(*[detach(x) if LIBRARY[type(x)] else x for x in args], **options or {})
        values = [x for x in args if x is not None] if y is None else [y]
        return functools.reduce(operator.or_, [x != x for x in values], False)

    def cotangent(self, i: int, nans: Any, kept: Sequence[Any], options: Any, y_bar: Any) -> Any:
        partial: Any = self.partials[i]
        operands = self.operands(kept, self.reads[i], y_bar) if any(self.reads[i]) else kept
        r = partial(*operands, **options) if options else partial(*operands)
        if type(r) is int:
            return y_bar if r == 1 else y_bar * r
        is_number = type(r) is type(y_bar) is np.ndarray and not r.ndim and r.dtype.kind == "f"
        if is_number and math.isfinite(r.item()):
            return y_bar * r  # A finite factor needs no guard.
        spare = kept if self.overwrites else None
        return pull(self.f, r, y_bar, spare, lambda: self.undefined(nans, kept, options))

    def frule(self, dots: Dots, *args: Any, **options: Any) -> Forward:
        y = self.f(*args, **options)
        if not LIBRARY[type(y)] and opener(type(y)):
            return y, push_several(self, dots, y, args, options)
        wide, y_dot = widened(y), ZeroTangent()
        operands = self.operands((y, *args), [any(column) for column in zip(*self.reads)], wide)
        for partial, dot in zip(self.partials, dots[1:]):
            if partial and not isinstance(dot, AbstractZero):
                r = partial(*operands, **options)
                y_dot = y_dot + push(self.f, r, like(dot, wide), lambda: y != y)
        return y, y_dot


def _are_alike(y: Any, x: Any) -> bool:
    """Whether these are arrays that a partial can take as they are."""
    if not ((library := LIBRARY[type(y)]) and LIBRARY[type(x)]):
        return False
    dtype = y.dtype
    return dtype == x.dtype and dtype.itemsize > 2 and BACKENDS[library].kind(dtype) in "fc"


def _unary_pullback(rule: Any, nans: Any, y: Array, x: Array, y_bar: Array) -> tuple:
    r, kept = rule.partials[0](y, x), (y, x) if rule.overwrites else None
    return _NO_TANGENT, pull(rule.f, r, y_bar, kept, lambda: rule.undefined(nans, (y, x), None))


def _scalar_pullback(rule: ScalarRule, options: Any, nans: Any, *values: Any) -> tuple:
    """`values` are what was kept of y and of the arguments, and then the cotangent."""
    bars: list[Any] = [_NO_TANGENT]
    kept, y_bar = values[:-1], values[-1]
    if type(y_bar) is not np.ndarray or y_bar.dtype.char not in "fdFD":
        y_bar = widened(y_bar)
    for i, partial in enumerate(rule.partials):
        if partial is unit_slope:
            bars.append(y_bar)
        elif partial:
            bars.append(Thunk(functools.partial(rule.cotangent, i, nans, kept, options, y_bar)))
        else:
            bars.append(_NO_TANGENT)
    return tuple(bars)


def cotangent_of(pullback: Any, position: int, y_bar: np.ndarray) -> Any:
    """`pullback(y_bar)[position]` with no thunks, if that is one of these rules', and else None."""
    if getattr(pullback, "func", None) is not _scalar_pullback or y_bar.dtype.char not in "fdFD":
        return None
    rule, options, nans, *kept = pullback.args
    if (partial := rule.partials[position - 1]) is unit_slope:
        return y_bar
    return rule.cotangent(position - 1, nans, kept, options, y_bar) if partial else _NO_TANGENT


def scalar_rule(
    f: Callable[..., Any], *partials: Partial, types: Sequence[Any] | None = None
) -> None:
    """Register both rules of an elementwise function.

    `partials[i](y, *args)` is the derivative of `y` in `args[i]`, or None if there is none. It
    receives arrays in y's precision, and any keyword-only options. `types` are the annotations
    to dispatch on, by default `Numeric` for each argument that has a partial.

    If `y` is a tuple or a list of results, each `partials[i]` returns a tuple with one derivative
    for each of them, which is None or 0 for a result that does not depend on `args[i]`.
    """
    table = table_of(f)
    if not partials or not all(p is None or callable(p) for p in partials):
        raise TypeError(f"scalar_rule: give one function or None per argument of {table.name}")
    ScalarRule(f, partials).register(types or [Numeric if p else object for p in partials])


def elementwise(
    *partials: Partial, types: Sequence[Any] | None = None, literals: Sequence[int] = ()
) -> Definition:
    """A decorator that is `primitive` and `scalar_rule` in one.

    The arguments at the positions in `literals` reach the partials as they were given, and not as
    arrays in the precision of the result.
    """

    def define(kernel: Any) -> Any:
        f = primitive(kernel)
        table_of(f).is_elementwise = is_ours(kernel)  # A user's kernel may read anything.
        hints = types or [Numeric if p else object for p in partials]
        ScalarRule(f, partials, literals).register(hints)
        return f

    return define


def unit_slope(y: Array, *args: Any) -> int:
    """The partial of a term in a sum. Its cotangent is at hand, and so needs no thunk."""
    return 1


def flat(y: Array, *args: Any) -> ZeroTangent:
    """The partial of a function that is constant between its jumps."""
    return ZeroTangent()

"""`Tracer`, which wraps a value being differentiated and sends NumPy's functions to our rules."""

import operator
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from rules.core.dispatch.helpers import is_ours
from rules.core.dispatch.tables import TABLES, NoRuleError, lookup
from rules.core.frameworks.adapters import ADAPTERS, TRACED
from rules.core.primitives.wrapping import wrap
from rules.core.tracing.advice import LIBRARIES, leaving, no_rule
from rules.core.tracing.aliases import RESHAPES, as_in_numpy, indexed, on_constants, reshaped
from rules.core.tracing.assignments import (
    WRITERS,
    apply_at,
    assign,
    overwritten,
    refuse_overlap,
)
from rules.core.tracing.disguises import Disguise
from rules.core.tracing.entries import Constant, Stale, require_open, without_constant
from rules.core.tracing.layouts import are_in_c_order, with_layout
from rules.core.tracing.methods import Methods
from rules.core.tracing.scipy_products import (
    declining,
    declining_to_scale,
    is_scipy_matrix,
    is_scipy_vector,
    promoted_as_in_scipy,
    scalable,
)
from rules.core.tracing.sequences import as_array, has_sequence, with_arrays
from rules.core.tracing.views import View, adopt, exported, fill, is_stored, shares_memory
from rules.core.values.tangents import AbstractZero
from rules.core.values.trees import atoms, map_leaves

_INSPECTORS = {
    *(np.result_type, np.iscomplexobj, np.isrealobj, np.can_cast, np.common_type),
    *(np.may_share_memory, np.shares_memory, np.array2string, np.array_repr, np.array_str),
}
_LIKES = {np.zeros_like, np.ones_like, np.empty_like, np.full_like}
_OVERLAPS = {np.may_share_memory, np.shares_memory}
_OUT_POSITIONS = {np.dot: 2, np.outer: 2, np.round: 2, np.clip: 3, np.cumsum: 3, np.sum: 3}
_OUTLINES = {np.shape: "shape", np.ndim: "ndim", np.size: "size"}


def is_tracer(x: object) -> bool:
    return type(x) is Tracer


def concrete(x: Any) -> Any:
    """The plain value inside `x`, with the tracers of every trace removed."""
    while type(x) is Tracer:
        if x.owner is Stale:
            raise ValueError(Stale.complaint)
        x = x.value
    return x


def _constants(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The tracers among the arguments, if none has a derivative and NumPy knows the others."""
    for x in args:
        if x.owner is not Constant if type(x) is Tracer else is_ours(type(x)):
            return []
    tracers = [*filter(is_tracer, atoms((args, kwargs)))]
    return tracers if all(x.owner is Constant for x in tracers) else []


def _call(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a library function on tracers by its rules, or raise `NoRuleError` if it has none."""
    if kwargs and is_tracer(kwargs.get("out")):
        out, y = kwargs.pop("out"), _result(f, args, kwargs)
        refuse_overlap(f, out, (args, kwargs))
        if y.dtype != out.dtype:  # NumPy would compute in the dtype of `out`.
            raise TypeError(f"{f.__name__}: `out` has dtype {out.dtype}, and not {y.dtype}")
        return _into(out, y, sys._getframe())
    if f in RESHAPES and (y := reshaped(f, args, kwargs)) is not None:
        return y
    if f is np.where and len(args) == 1:
        f = np.nonzero
    table = TABLES.get(f) or lookup(f)
    if f in _INSPECTORS or (table and table.is_constant):
        args, kwargs = map_leaves(concrete, (args, kwargs), is_tracer)
        return f(*args, **kwargs)
    if tracers := _constants(args, kwargs):
        return on_constants(f, args, kwargs, tracers)
    if table is None:
        raise no_rule(f)
    if kwargs:
        args, kwargs = table.respelled(args, kwargs)
    if f is not operator.getitem and (kwargs or has_sequence(args)):
        args, kwargs = with_arrays(f, table, args, kwargs)
    return as_in_numpy(f, args, kwargs, (table.wrapped or wrap(f))(*args, **kwargs))


def _quickly(f: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """`_call` for an operator or a ufunc, which tries the adapter's fast path first."""
    if table := TABLES.get(f):
        y = ADAPTERS[TRACED].follow(table, args, {})
        if y is not NotImplemented:
            if y.viewed is None and f is not operator.getitem:
                if type(value := y.value) is not np.ndarray:
                    return y
                if value.ndim == 1 or (value.ndim and are_in_c_order(args)):
                    y.has_layout = value.flags.c_contiguous
                    return y
                if value.ndim:
                    return with_layout(f, args, {}, y)
            return as_in_numpy(f, args, {}, y)
    if f is not operator.getitem:
        if has_sequence(args):
            return _quickly(f, tuple(map(as_array, args)))
        owners = {x.owner is Constant for x in args if type(x) is Tracer}
        if len(owners) > 1:
            return _quickly(f, tuple(map(without_constant, args)))
    # A symbolic zero has operators of its own.
    return NotImplemented if isinstance(args[-1], AbstractZero) else _call(f, *args)


def _result(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result that is to go into `out`, which may have been the only tracer in the call."""
    if not any(map(is_tracer, atoms((args, kwargs)))):
        return f(*args, **kwargs)
    return _call(f, *(map(as_array, args) if type(f) is np.ufunc else args), **kwargs)


def _into(out: Any, y: Any, frame: FrameType) -> Any:
    """The argument `out`, after the result `y` has been written into it."""
    if type(concrete(out)) is not np.ndarray:
        raise TypeError("`out` must be an array")
    return overwritten(out, y, frame)


def _ufunc_into(out: Any, f: Any, args: Any, kwargs: dict[str, Any], frame: FrameType) -> Any:
    """The result of a ufunc, which is broadcast to `out`, and written only `where` it is asked."""
    where, y = kwargs.pop("where", True), _result(f, args, kwargs)
    if where is not True:
        y = np.where(where, y, out)
    if np.shape(y) != out.shape:
        y = np.broadcast_to(y, out.shape).copy()
    return _into(out, y if hasattr(y, "dtype") else np.asarray(y), frame)


def _method(f: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: _call(f, *args, **kwargs)


def _operators(f: Callable[..., Any]) -> tuple[Any, Any, Any]:
    return (
        lambda self, other: _quickly(f, (self, other)),
        lambda self, other: _quickly(f, (other, self)),
        lambda self, other: overwritten(self, _quickly(f, (self, other)), sys._getframe()),
    )


class Tracer(Methods, Disguise):
    """A value in the trace `owner`. `tag` is its tangent, or in reverse mode its number.

    `viewed` says which part of what memory it shows, once it shares any or has been written to. A
    write to that memory unsets those three attributes, until one of them is asked for. Without a
    `viewed`, it `has_layout` if its value is known to lie in memory as the plain call's does.
    """

    __slots__ = ("__weakref__", "has_layout", "owner", "tag", "value", "viewed")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, owner: Any, value: Any, tag: Any) -> None:
        self.owner, self.value, self.tag = owner, value, tag
        self.viewed: View | None = None
        self.has_layout = False

    adopt = adopt

    __add__, __radd__, __iadd__ = _operators(operator.add)
    __sub__, __rsub__, __isub__ = _operators(operator.sub)
    __imul__ = _operators(operator.mul)[2]
    __truediv__, __itruediv__ = _operators(operator.truediv)[::2]
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__, __imod__ = _operators(operator.mod)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __imatmul__ = _operators(operator.matmul)[2]
    __setitem__ = assign
    __neg__, __pos__, __abs__ = map(_method, (operator.neg, operator.pos, operator.abs))
    __lt__, __le__, __eq__ = map(_method, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(_method, (operator.gt, operator.ge, operator.ne))

    def __getitem__(self, index: Any) -> Any:
        y = indexed(self, index)
        return _quickly(operator.getitem, (self, index)) if y is NotImplemented else y

    def __matmul__(self, other: Any) -> Any:
        if is_scipy_vector(other):
            return (self @ other.reshape(-1, 1))[..., 0]
        return _quickly(operator.matmul, (self, promoted_as_in_scipy(other, self)))

    def __rmatmul__(self, other: Any) -> Any:
        if is_scipy_vector(other):
            y = self.__rmatmul__(other.reshape(1, -1))
            return y[0] if self.ndim == 1 else y[..., 0, :]
        return _quickly(operator.matmul, (promoted_as_in_scipy(other, self), self))

    def __mul__(self, other: Any) -> Any:
        if type(other) in _DENSE:
            return _quickly(operator.mul, (self, other))
        if is_scipy_matrix(other) and self.ndim:
            return self @ other
        return _quickly(operator.mul, (self, scalable(other, self)))

    def __rmul__(self, other: Any) -> Any:
        if type(other) in _DENSE:
            return _quickly(operator.mul, (other, self))
        if is_scipy_matrix(other) and self.ndim:
            return self.__rmatmul__(other)
        return _quickly(operator.mul, (scalable(other, self), self))

    def __rtruediv__(self, other: Any) -> Any:
        return _quickly(operator.truediv, (scalable(other, self), self))

    def __getattr__(self, name: str) -> Any:
        """What a write has unset, and the methods that NumPy also has as functions."""
        if name in ("owner", "value", "tag"):
            fill(self)
            return getattr(self, name)
        if name in _METHODS:
            return lambda *args, **kwargs: _call(getattr(np, name), self, *args, **kwargs)
        if not name.startswith("_") and hasattr(np.ndarray, name) and self.owner is Constant:
            return getattr(exported(self), name)
        if name in ("item", "tolist", "tobytes"):
            raise leaving(name, sys._getframe(1))
        raise AttributeError(f"a value that is being differentiated has no attribute {name!r}")

    def __iter__(self) -> Iterator[Any]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        if not self.viewed and self.owner.chains:
            return iter(np.unstack(self))
        # As in NumPy, an entry is read only when it is reached, since the loop may change it.
        return map(self.__getitem__, range(len(self)))

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "at":
            return apply_at(ufunc, *args)
        f = ufunc if method == "__call__" else getattr(ufunc, method)
        if not kwargs:
            return _quickly(f, args) if f is ufunc else _call(f, *args)
        if (out := kwargs.pop("out", None)) is None:
            return _call(f, *args, **kwargs)
        if len(out) > 1:
            raise NoRuleError(f"{ufunc.__name__}: no rule covers `out` for several results")
        if f is ufunc:
            return _ufunc_into(out[0], f, args, kwargs, sys._getframe(1))
        if is_tracer(out[0]):
            return _call(f, *args, **kwargs, out=out[0])
        return _into(out[0], _call(f, *args, **kwargs), sys._getframe(1))

    def __array_function__(self, f: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if f in WRITERS and not (args and type(args[0]) is np.ndarray and _constants(args, kwargs)):
            return WRITERS[f](*args, **kwargs)
        if f in _OVERLAPS and any(is_tracer(x) and is_stored(x) for x in args):
            return shares_memory(f, *args[:2])
        if f in _OUTLINES and len(args) == 1 and not kwargs:
            return getattr(self, _OUTLINES[f])
        if f in _OUT_POSITIONS and len(args) == _OUT_POSITIONS[f] + 1:
            args, kwargs = args[:-1], {**kwargs, "out": args[-1]}
        y = _call(f, *args, **kwargs)
        if f in _LIKES and type(y) is np.ndarray and y.dtype.kind in "fc":
            # The program may want to fill it. A library's code expects a plain array.
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if not (caller.startswith((*LIBRARIES, "rules.", "array_api_")) or self.owner.chains):
                return with_layout(f, args, kwargs, Tracer(Constant, y, None))
        return y

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self.owner is Constant:
            is_copy = copy or (dtype is not None and dtype != self.dtype)
            return np.array(self.value, dtype) if is_copy else exported(self)
        if (
            reply := (declining if self.ndim else declining_to_scale)(sys._getframe(1))
        ) is not None:
            return reply
        require_open(self.owner)
        raise leaving("array", sys._getframe(1))


_DENSE = {Tracer, np.ndarray, float, int}
_METHODS = """all any argmax argmin argsort cumprod cumsum diagonal dot max mean min nonzero
    prod ravel repeat round squeeze std sum swapaxes take trace var
    argpartition searchsorted""".split()  # noqa: SIM905

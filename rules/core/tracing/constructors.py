"""NumPy's ways to make an array, in forms whose results can hold derivatives.

NumPy's own function always runs on the plain values. So the shape, the dtype, the layout and any
error are NumPy's.
"""

import itertools
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from rules.core.dispatch.tables import NoRuleError
from rules.core.tracing.callbacks import calling_back
from rules.core.tracing.entries import holding
from rules.core.tracing.mirrored_functions import (
    by_rules,
    first_tracer,
    mirrored_function,
    standing_for,
)
from rules.core.tracing.sequences import as_array
from rules.core.tracing.tracers import concrete, is_tracer
from rules.core.tracing.traces import assignable
from rules.core.values.trees import map_leaves

Function = Callable[..., Any]


def _plain(x: Any) -> Any:
    return map_leaves(concrete, x, is_tracer)


def _as(plain: np.ndarray, y: Any) -> Any:
    """A new array that is `plain`, with the derivatives of `y`, which has the same entries."""
    if plain.dtype.kind in "biu":
        return plain
    if plain.dtype.kind not in "fc":
        raise NoRuleError(f"an array of dtype {plain.dtype} cannot hold a derivative")
    if y.dtype != plain.dtype or type(concrete(y)) is not np.ndarray:
        y = y.astype(plain.dtype)
    y = y if y.shape == plain.shape else np.reshape(y, plain.shape)
    return holding(y, plain) if is_tracer(y) else assignable(plain)


def _maker(f: Function) -> Function:
    """For a function that makes a new array, unless it gives a view of its first argument."""
    make = by_rules(f)

    def function(*args: Any, **kwargs: Any) -> Any:
        y = make(*args, **kwargs)
        is_view = f is np.diag and y.ndim == 1
        return y if is_view else assignable(y)

    return function


def _converter(f: Function) -> Function:
    """For a function that turns its first argument into an array, which may be that argument."""
    name = "object" if f is np.array else "a"

    def function(*args: Any, **kwargs: Any) -> Any:
        if not args and name not in kwargs:
            return f(**kwargs)
        x, *rest = args or [kwargs.pop(name)]
        if first_tracer([x]) is None:
            y = f(x, *rest, **kwargs)
            if isinstance(x, np.ndarray):
                is_new = y is not x and not np.may_share_memory(x, y)
            else:  # Another object may have lent its memory.
                is_new = isinstance(x, (list, tuple, range, int, float, complex, np.number))
            return assignable(y) if is_new or (f is np.array and kwargs.get("copy", True)) else y
        y = f(value := _plain(x), *rest, **kwargs)
        if type(value) is not np.ndarray or y.dtype != value.dtype:
            return _as(y, as_array(x))
        is_same = y is value or np.may_share_memory(y, value)
        order = kwargs.get("order", rest[1] if len(rest) > 1 else None)
        if (f is np.array and kwargs.get("copy", True)) or kwargs.get("copy"):
            return _as(y, x)
        if is_same and order is None and f not in _BY_LAYOUT:
            return x if y.ndim == x.ndim else x[(None,) * (y.ndim - x.ndim)]
        # Whether NumPy copies depends on a layout, which our kernels need not give as its own do.
        x.adopt(y := _as(y, x))
        return y

    return function


def _from_iterable(f: Function) -> Function:
    def function(iter: Any, dtype: Any, count: int = -1, **options: Any) -> Any:
        items = [*itertools.islice(iter, count if count >= 0 else None)]
        if first_tracer(items) is None:
            return assignable(f(items, dtype, count, **options))
        return _as(f(_plain(items), dtype, count, **options), as_array(items))

    return function


class Concatenator:
    """`np.r_` or `np.c_`, whose items may have derivatives."""

    def __init__(self, original: Any, path: str) -> None:
        self._original, self._path, self.__doc__ = original, path, original.__doc__

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):  # It names variables of the caller's.
            return np.bmat(key, sys._getframe(1).f_globals, sys._getframe(1).f_locals)
        key = key if isinstance(key, tuple) else (key,)
        if first_tracer(key) is None:
            return assignable(self._original[key])
        if type(plain := self._original[_plain(key)]) is not np.ndarray:
            raise NoRuleError(f"an np.matrix cannot hold a derivative. Leave out {key[0]!r}.")
        directive = key[: isinstance(key[0], str)]
        items = [np.r_[x] if type(x) is slice else as_array(x) for x in key[len(directive) :]]
        # NumPy arranges the entries' numbers as it did the entries.
        ends = itertools.accumulate(map(np.size, items))
        numbers = [np.arange(n - np.size(x), n).reshape(np.shape(x)) for x, n in zip(items, ends)]
        entries = np.concatenate([np.ravel(x) for x in items])
        return _as(plain, entries[self._original[*directive, *numbers]])

    def __len__(self) -> int:
        return 0

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._path,)


def _named(names: str) -> list[Any]:
    return [getattr(np, name) for name in names.split()]


_BY_LAYOUT = _named("ascontiguousarray asfortranarray require")
_FORMS: dict[Any, Callable[[Function], Function]] = {
    **dict.fromkeys(_named("zeros ones empty full eye identity tri diag copy"), _maker),
    **dict.fromkeys(_named("zeros_like ones_like empty_like full_like arange linspace"), _maker),
    **dict.fromkeys(_named("array asarray asanyarray asarray_chkfinite") + _BY_LAYOUT, _converter),
    np.fromiter: _from_iterable,
    **dict.fromkeys((np.piecewise, np.apply_along_axis), calling_back),
}


def mirrored_in_numpy(value: Any, path: str) -> Any:
    """What stands for one of NumPy's objects, at a path such as "adapters.numpy:zeros"."""
    if value is np.r_ or value is np.c_:
        return Concatenator(value, path)
    if any(value is f for f in _FORMS):
        return standing_for(value, path, _FORMS[value](value))
    return mirrored_function(value, path)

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
from rules.core.tracing.entries import LOCAL, holding
from rules.core.tracing.layouts import guide, laid_out, order_of
from rules.core.tracing.mirrored_functions import (
    by_rules,
    first_tracer,
    mirrored_function,
    standing_for,
)
from rules.core.tracing.sequences import as_array, as_lists, is_sequence
from rules.core.tracing.tracers import concrete, is_tracer
from rules.core.tracing.traces import assignable
from rules.core.values.trees import map_leaves

Function = Callable[..., Any]


def _plain(x: Any) -> Any:
    return map_leaves(concrete, x, is_tracer)


def _as(plain: np.ndarray, y: Any, has_layout: bool = True) -> Any:
    """A new array that is `plain`, with the derivatives of `y`, which has the same entries."""
    if plain.dtype.kind in "biu":
        return plain
    if plain.dtype.kind not in "fc":
        raise NoRuleError(f"an array of dtype {plain.dtype} cannot hold a derivative")
    if y.dtype != plain.dtype or type(concrete(y)) is not np.ndarray:
        y = y.astype(plain.dtype)
    y = y if y.shape == plain.shape else np.reshape(y, plain.shape)
    if not is_tracer(y):
        return assignable(plain, has_layout)
    return laid_out(holding(y, plain), order_of(plain) if has_layout else None)


def _maker(f: Function) -> Function:
    """For a function that makes new arrays, unless it gives views of its arguments."""
    make = by_rules(f)

    def function(*args: Any, **kwargs: Any) -> Any:
        y = make(*args, **kwargs)
        if not LOCAL.is_tracing or is_tracer(y):
            return y
        given = (*args, *kwargs.values())
        has_layout = first_tracer(given) is None

        def new(y: Any) -> Any:
            is_packed = type(y) is np.ndarray and (y.base is None or order_of(y))
            is_new = is_packed and not any(_overlaps(y, x) for x in given)
            return assignable(y, has_layout) if is_new else y

        return tuple(map(new, y)) if type(y) is tuple else new(y)

    return function


def _overlaps(y: np.ndarray, x: Any) -> bool:
    return isinstance(x, np.ndarray) and np.may_share_memory(x, y)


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
                is_new = is_sequence(x) or isinstance(x, (int, float, complex, np.number))
            return assignable(y) if is_new or (f is np.array and kwargs.get("copy", True)) else y
        if not is_tracer(x) or type(value := concrete(x)) is not np.ndarray:
            return _as(f(_plain(x := as_lists(x)), *rest, **kwargs), as_array(x))
        order = order_of(guide(x))
        y = f(value := np.asarray(value, order=order), *rest, **kwargs)  # type: ignore[arg-type]
        is_known = order is not None
        is_copy = kwargs.get("copy", f is np.array) or y.dtype != value.dtype
        is_same = y is value or np.may_share_memory(y, value)
        if is_copy or (is_known and not is_same):
            return _as(y, x, is_known or y.ndim < 2)
        asked = kwargs.get("order", rest[1] if len(rest) > 1 else None)
        if is_same and (is_known or (asked is None and f not in _BY_LAYOUT)):
            return x if y.ndim == x.ndim else x[(None,) * (y.ndim - x.ndim)]
        x.adopt(y := _as(y, x, has_layout=False))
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
        return _as(plain, entries[self._original[*directive, *numbers]], plain.ndim < 2)

    def __len__(self) -> int:
        return 0

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._path,)


def _named(names: str) -> list[Any]:
    return [getattr(np, name) for name in names.split()]


_BY_LAYOUT = _named("ascontiguousarray asfortranarray require")
_MAKERS = _named(
    """zeros ones empty full zeros_like ones_like empty_like full_like copy eye identity tri tril
    triu diag diagflat vander outer kron arange linspace logspace geomspace meshgrid tile repeat
    pad append concatenate stack hstack vstack dstack column_stack block"""
)
_FORMS: dict[Any, Callable[[Function], Function]] = {
    **dict.fromkeys(_MAKERS, _maker),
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

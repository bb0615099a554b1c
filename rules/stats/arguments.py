"""Reading a distribution's arguments as SciPy does, and keeping derivatives right under masks."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rules import base
from rules._internal import LIBRARY, describe, library_of, routines, surely
from rules.authoring import Array, Numeric, kind, like, promote, untraced, widened


def bound(
    name: str, defaults: Mapping[str, Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[Any]:
    """The parameters in the order of `defaults`, in which `...` marks one that is required."""
    given = dict(zip(defaults, args))
    values = {**defaults, **given, **kwargs}
    if len(args) > len(defaults):
        fault = f"{len(args)} were given"
    elif unknown := [key for key in kwargs if key not in defaults]:
        fault = f"{unknown[0]} is not among them"
    elif twice := [key for key in kwargs if key in given]:
        fault = f"{twice[0]} was given twice"
    elif missing := [key for key, value in values.items() if value is ...]:
        fault = f"{missing[0]} is missing"
    else:
        return list(values.values())
    raise TypeError(f"{name}: the parameters are {', '.join(defaults)}, but {fault}")


def numeric(name: str, value: Any) -> Numeric:
    """A real array or number, from one of those, nested lists of them, or what has `__array__`."""
    x = value
    if isinstance(value, (list, tuple)) and library_of(value) != "numpy":
        return base.stack(promote(*[numeric(name, entry) for entry in value]))
    if not LIBRARY[type(value)] and not isinstance(value, (int, float, complex)):
        x = np.asarray(value)
        if x.dtype.kind not in "biufc" or np.ma.is_masked(value):
            raise TypeError(f"{name}: expected numbers or an array, not this {describe(value)}")
    if kind(x) == "c":
        raise TypeError(f"{name}: complex input is not supported")
    return x


def numerics(name: str, *values: Any) -> list[Numeric]:
    """`numeric` of each. Beside a framework's array, a list of numbers takes its precision."""
    xs = [numeric(name, value) for value in values]
    arrays = [x for x in xs if library_of(untraced(x)) != "numpy" and kind(x) == "f"]
    return [
        like(x, arrays[0])
        if arrays and isinstance(v, (list, tuple)) and type(x) is np.ndarray
        else x
        for v, x in zip(values, xs)
    ]


def floats(*values: Numeric) -> list[Array]:
    """The values in one library and one floating dtype, of single precision at least."""
    if all(kind(x) in "bi" for x in values):
        # A Python integer need not fit an integer array's dtype.
        values = tuple(widened(x) if LIBRARY[type(x)] else float(x) for x in values)
    return [widened(x) for x in promote(*values)]


def finite(x: Array) -> Array:
    return (x > -math.inf) & (x < math.inf)


def all_set(flags: Array) -> bool:
    """Whether every flag is known to be set, without waiting for a device."""
    return routines.branches_cheaply(flags) and surely(flags)


def only(flags: Array, x: Numeric, otherwise: Numeric) -> Array:
    """`where`, but x itself if the flags are known to be set, so its shape may be smaller."""
    return x if all_set(flags) else base.where(flags, x, otherwise)


def piecewise(
    flags: Array, first: Callable[..., Array], second: Callable[..., Array], *args: Sequence[Any]
) -> Array:
    """`first` of the arguments where the flags are set, and `second` elsewhere.

    Each of `args` holds an array, and a harmless value for each function to get in its place where
    the other is chosen. An infinite slope there would turn the mask's zero into NaN.
    """
    others = ~flags
    if all_set(flags) or all_set(others):
        return (first if all_set(flags) else second)(*[x for x, _, _ in args])
    chosen = first(*[base.where(flags, x, harmless) for x, harmless, _ in args])
    return base.where(flags, chosen, second(*[base.where(flags, h, x) for x, _, h in args]))


def nan_unless(valid: Array, y: Array, *args: Array) -> Array:
    """y where it is valid. Elsewhere it is NaN, and so is its slope in each argument."""
    if all_set(valid):
        return y
    total = functools.reduce(operator.add, args, math.nan)
    return base.where(valid, y, base.sqrt(base.where(valid, 1, total)))

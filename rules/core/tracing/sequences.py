"""Lists and tuples as the arguments of NumPy's functions, which take them for arrays."""

import collections
from typing import Any

import numpy as np

from rules.core.tracing.entries import is_traced

SEQUENCES = (list, tuple, range, collections.deque)


def _named(names: str) -> list[Any]:
    return [getattr(np, name) for name in names.split()]


_SEVERAL_ARRAYS: dict[Any, tuple[Any, ...]] = {
    **dict.fromkeys(_named("concatenate stack hstack vstack dstack column_stack"), (0,)),
    np.linalg.multi_dot: (0,),
    np.polyval: (0,),
    np.select: (1,),
    np.choose: (1,),
}
"""The positions of the parameters that take a sequence of arrays, and not one array."""

_AS_GIVEN = {np.block, np.pad, np.histogram2d, np.histogramdd, np.apply_along_axis, np.piecewise}
"""Functions to which the nesting of some list has a meaning of its own."""


def is_sequence(x: Any) -> bool:
    return issubclass(type(x), SEQUENCES)


def has_sequence(args: tuple[Any, ...]) -> bool:
    for x in args:  # noqa: SIM110
        if issubclass(type(x), SEQUENCES):
            return True
    return False


def as_lists(x: Any) -> Any:
    """`x`, with a list for each sequence in it."""
    return [*map(as_lists, x)] if is_sequence(x) else x


def _holds(x: Any, is_wanted: Any) -> bool:
    return any(_holds(item, is_wanted) for item in x) if is_sequence(x) else is_wanted(x)


def as_array(x: Any) -> Any:
    """The array that a nested list stands for, which is traced if an item is."""
    if not is_sequence(x):
        return x
    if not _holds(x, is_traced):
        return np.asarray(x)
    return np.stack([item if is_traced(item) else _as_item(item) for item in x])


def _as_item(x: Any) -> Any:
    return as_array(x) if is_sequence(x) else np.asarray(x)


def _is_operand(x: Any) -> bool:
    """Whether a list that holds `x` is data, and cannot be a shape, an index or a list of axes."""
    return is_traced(x) or isinstance(x, (float, complex, np.inexact))


def _converted(x: Any) -> Any:
    return as_array(x) if _holds(x, _is_operand if type(x) is list else is_traced) else x


def with_arrays(
    f: Any, table: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of the library function `f`, with arrays for the lists that stand for them."""
    if f in _AS_GIVEN:
        return (_converted(args[0]), *args[1:]) if f is np.pad and args else args, kwargs
    several, given = _SEVERAL_ARRAYS.get(f, ()), [*args]
    # To SciPy a tuple is often several arguments in one, as the factor of `cho_solve` is.
    kinds = SEQUENCES if table.name.startswith("np.") else (list,)
    for i, x in enumerate(args):
        if not is_sequence(x):
            continue
        if i in several:
            given[i] = [*map(as_array, x)]
        elif table.body and table.parameters.array_hint(i):
            given[i] = as_array(x)
        elif issubclass(type(x), kinds):
            given[i] = _converted(x)
    if not several:
        kwargs = {
            name: as_array(x) if issubclass(type(x), kinds) and _holds(x, is_traced) else x
            for name, x in kwargs.items()
        }
    return tuple(given), kwargs

"""What the mirrors of NumPy and SciPy have in place of a function that has rules."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from rules.core.dispatch.helpers import is_ours
from rules.core.dispatch.tables import TABLES, lookup
from rules.core.primitives.wrapping import wrap
from rules.core.tracing.sequences import is_sequence
from rules.core.tracing.tracers import Tracer, is_tracer
from rules.core.values.trees import atoms, is_atom

_PLAIN = {np.ndarray, np.float64, float, int, bool, str, type(None)}
_MIRRORED: dict[Any, Any] = {}


def first_tracer(values: Iterable[Any]) -> Tracer | None:
    """The first tracer among the values or inside them. A list of numbers takes little time."""
    if not _PLAIN.issuperset(map(type, values)):
        for x in values:
            if is_sequence(x):
                x = first_tracer(x)
            elif not is_atom(x):
                x = next(filter(is_tracer, atoms(x)), None)
            if is_tracer(x):
                return x
    return None


def standing_for(f: Any, path: str, function: Callable[..., Any]) -> Any:
    """`function`, with the documentation and the rules of `f`. It is pickled by its `path`.

    If `f` has several names, they all get the function that was made for the first.
    """
    if f not in _MIRRORED:
        functools.update_wrapper(function, f)
        function.__module__, function.__qualname__ = path.split(":")
        if table := lookup(f):
            TABLES[function] = table
    return _MIRRORED.setdefault(f, function)


def by_rules(f: Any) -> Callable[..., Any]:
    """`f`, which goes by its rules if it is given a tracer or a structure of ours."""

    def function(*args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values())
        if _PLAIN.issuperset(map(type, values)):
            return f(*args, **kwargs)
        if (tracer := first_tracer(values)) is not None:
            y = tracer.__array_function__(f, (Tracer,), args, kwargs)
            # This one function gives a list for a list, and `+` means something else to those.
            if f is np.trim_zeros and is_sequence(given := args[0] if args else kwargs["filt"]):
                return type(given)(y)
            return y
        has_structure = any(is_ours(type(x)) and not is_atom(x) for x in values)
        return (wrap(f) if has_structure and f in TABLES and TABLES[f].body else f)(*args, **kwargs)

    return function


def mirrored_function(f: Any, path: str) -> Any:
    """What stands for `f`. That is `f` if it has no rules, or is a ufunc, which finds a tracer."""
    if not callable(f) or isinstance(f, (type, np.ufunc)):
        return f
    table = lookup(f)
    return standing_for(f, path, by_rules(f)) if table and table.is_declared else f

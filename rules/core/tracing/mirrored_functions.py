"""What the mirrors of NumPy and SciPy have in place of a function that has rules."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rules.core.dispatch.helpers import is_ours
from rules.core.dispatch.tables import TABLES, lookup
from rules.core.tracing.tracers import _call, is_tracer
from rules.core.values.trees import atoms

_MIRRORED: dict[Any, Any] = {}


def holds_tracer(value: Any) -> bool:
    return any(map(is_tracer, atoms(value)))


def standing_for(f: Any, path: str, function: Callable[..., Any]) -> Any:
    """`function`, with the documentation and the rules of `f`. It is pickled by its `path`."""
    functools.update_wrapper(function, f)
    function.__module__, function.__qualname__ = path.split(":")
    if table := lookup(f):
        TABLES[function] = table
    return function


def mirrored_function(f: Any, path: str) -> Any:
    """`f`, which goes by its rules if it is given a tracer or a structure of ours.

    Whatever has no rules comes back as it is. So does a ufunc, which finds the tracer by itself.
    """
    if not callable(f) or isinstance(f, (type, np.ufunc)) or lookup(f) is None:
        return f

    def function(*args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values())
        if any(is_ours(type(x)) for x in values) or holds_tracer(values):
            return _call(f, *args, **kwargs)
        return f(*args, **kwargs)

    if f not in _MIRRORED:
        _MIRRORED.setdefault(f, standing_for(f, path, function))
    return _MIRRORED[f]

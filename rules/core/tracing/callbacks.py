"""The mirror's `piecewise` and `apply_along_axis`, which call functions of the program's.

Those may close over values that have derivatives, even if no argument has one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rules.core.dispatch.tables import lookup
from rules.core.tracing.entries import LOCAL, Constant
from rules.core.tracing.mirrored_functions import by_rules, first_tracer


def _is_constant(x: Any) -> bool:
    """Whether `x` is an ordinary array of numbers, or stands for one, and has no derivative."""
    if (tracer := first_tracer([x])) is not None:
        return tracer.owner is Constant
    return type(a := np.asanyarray(x)) is np.ndarray and a.dtype.kind in "biufc"


def calling_back(f: Callable[..., Any]) -> Callable[..., Any]:
    call, (position, name) = by_rules(f), (0, "x") if f is np.piecewise else (2, "arr")
    translation: Any = getattr(lookup(f), "body", None)

    def function(*args: Any, **kwargs: Any) -> Any:
        x = args[position] if position < len(args) else kwargs.get(name)
        return (translation if LOCAL.is_tracing and _is_constant(x) else call)(*args, **kwargs)

    return function

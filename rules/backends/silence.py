"""Keeping NumPy from warning where inf and NaN are answers or signals."""

import contextvars
import functools
from typing import Any, cast

import numpy as np

from rules.backends.arrays import F

# NumPy keeps its error state in a context variable. Setting that to a ready value takes a fifth
# of the time of `np.errstate`, which costs as much as a small operation.
_context = contextvars.Context()
_context.run(np.seterr, all="ignore")
((ERROR_STATE, SILENT),) = _context.items()


def quiet(f: F) -> F:
    """Decorate `f` to run with NumPy's floating-point warnings off."""

    @functools.wraps(f)
    def silenced(*args: Any, **kwargs: Any) -> Any:
        token = ERROR_STATE.set(SILENT)
        try:
            return f(*args, **kwargs)
        finally:
            ERROR_STATE.reset(token)

    silenced.__dict__["loud"] = silenced, f
    return cast(F, silenced)


def loud(f: F) -> F:
    """`f` without its `quiet` wrapper, if it has one.

    This saves time for a caller that has already turned the warnings off, or has no NumPy array.
    """
    owner, bare = getattr(f, "loud", (None, f))
    return bare if owner is f else f

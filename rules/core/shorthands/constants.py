"""Functions and values through which no derivative flows."""

import inspect
from typing import Any

import numpy as np

from rules.backends import detach, library_of
from rules.backends.arrays import LIBRARY, TRACED, F
from rules.core.definitions import composite
from rules.core.dispatch.tables import TABLES, Table, table_of
from rules.core.values.arguments import is_framework_array
from rules.core.values.copies import own_copy
from rules.core.values.tangents import Dots, Forward, NoTangent, Reverse
from rules.core.values.trees import atoms, map_leaves


def non_differentiable(f: F) -> F:
    """Declare that no derivative flows through `f`, and return it."""

    def reverse(*args: Any, **kwargs: Any) -> Reverse:
        count = 1 + len(args)
        return f(*args, **kwargs), lambda y_bar: (NoTangent(),) * count

    def forward(dots: Dots, /, *args: Any, **kwargs: Any) -> Forward:
        return f(*args, **kwargs), NoTangent()

    table = table_of(f)
    table.rrules.add(reverse, None)
    table.frules.add(forward, None)
    table.is_constant = True
    return f


def _constant(x: Any) -> Any:
    """`x` detached, and twice if it is our tracer, which may hold a framework's array."""
    return detach(detach(x)) if LIBRARY[type(x)] == TRACED else detach(x)


@composite
def _detached(x: Any) -> Any:
    y = map_leaves(_constant, x, is_framework_array)
    # NumPy arrays are copied, since nothing would detect a write into one that a pullback reads.
    is_numpy = library_of(atoms(y)) == "numpy"
    return map_leaves(own_copy, y, lambda v: type(v) is np.ndarray) if is_numpy else y


def ignore_derivatives(x: Any) -> Any:
    """`x` as a constant, whatever structure its arrays are in. A function is called first.

    NumPy arrays are copied, so that the result may be changed in place.
    """
    return _detached(x() if inspect.isfunction(x) else x)


table_of(_detached).name = "ignore_derivatives"
TABLES[ignore_derivatives] = Table(ignore_derivatives)  # A miss would load the translations.
non_differentiable(ignore_derivatives)

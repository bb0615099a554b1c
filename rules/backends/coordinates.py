"""A library's own sparse matrix, taken apart."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from rules.backends.arrays import LIBRARY, Array

_PACKAGES = {"scipy.sparse": "numpy", "jax.experimental.sparse": "jax"}


class Coordinates(NamedTuple):
    values: Array
    """They keep any derivative that the matrix has."""
    rows: Array
    columns: Array
    shape: tuple[int, ...]
    refill: Callable[[Array], Any]
    """A matrix of the same type and pattern, with other values."""
    is_entry: Array | None = None
    """False for padding, which has the value 0 at (0, 0). None if the format has no padding."""


def coordinates(x: Any) -> Coordinates | None:
    """None for anything but a sparse matrix of two axes."""
    module = str(type(x).__module__)
    library = next((name for prefix, name in _PACKAGES.items() if module.startswith(prefix)), None)
    if LIBRARY[type(x)] == "torch" and x.ndim == 2:
        library = "torch"
    if library:
        return importlib.import_module(f"rules.backends.{library}.sparse").coordinates(x)
    return None

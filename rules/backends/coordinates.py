"""The values and indices of a SciPy, torch or JAX sparse matrix, in one common form."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from rules.backends.arrays import LIBRARY, Array

_PACKAGES = {"scipy.sparse": "numpy", "jax.experimental.sparse": "jax"}


class Coordinates(NamedTuple):
    """The stored entries of a sparse matrix: `values[k]` is at `rows[k]`, `columns[k]`."""

    values: Array
    """These stay connected to the matrix, so a framework can differentiate through them."""
    rows: Array
    columns: Array
    shape: tuple[int, ...]
    refill: Callable[[Array], Any]
    """Builds a matrix of the same type and sparsity pattern from other values."""
    is_entry: Array | None = None
    """False for padding, which has the value 0 at (0, 0). None if the format has no padding."""


def coordinates(x: Any) -> Coordinates | None:
    """The stored entries of `x`, or None unless it is a library's sparse matrix with two axes."""
    module = str(type(x).__module__)
    library = next((name for prefix, name in _PACKAGES.items() if module.startswith(prefix)), None)
    if LIBRARY[type(x)] == "torch" and x.ndim == 2:
        library = "torch"
    if library:
        return importlib.import_module(f"rules.backends.{library}.sparse").coordinates(x)
    return None

"""Array types for annotations, and which library a value belongs to.

Nothing here imports torch or JAX. If an instance of a library's array exists then the library is
in `sys.modules`, so the answer for a class never changes and dispatch may cache it.
"""

import importlib
import sys
from abc import ABC
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar

import numpy as np


def _is_dense_numpy(cls: type) -> bool:
    masked = sys.modules.get("numpy.ma")
    special = (np.matrix, np.flexible, masked.MaskedArray) if masked else (np.matrix, np.flexible)
    return issubclass(cls, (np.ndarray, np.generic)) and not issubclass(cls, special)


TRACED = "traced"
"""The library of the tracers with which NumPy code is differentiated."""

SYMBOLIC = "symbolic"
"""The library of the symbols on which `fused` runs a formula."""

PLUGGED_IN: dict[str, tuple[type, ...]] = {}
"""The array types of each framework that another package has added."""


def load_adapter(library: str) -> Any:
    """Load the entry point of this name in the group `rules.adapters`. None if there is none."""
    from importlib.metadata import entry_points

    return next((e.load() for e in entry_points(group="rules.adapters", name=library)), None)


def _plugged_in(cls: type) -> str | None:
    if (package := cls.__module__.partition(".")[0]) not in (*PLUGGED_IN, "rules", "torch", "jax"):
        load_adapter(package)  # It registers itself.
    return next((name for name, types in PLUGGED_IN.items() if issubclass(cls, types)), None)


def _is_jax_tracer(cls: type) -> bool:
    private = hasattr(cls, "aval") and importlib.import_module("rules.backends.jax.private")
    return bool(private and issubclass(cls, private.Tracer))


class _LibraryByType(dict[type, str | None]):
    def __missing__(self, cls: type) -> str | None:
        torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
        library = None
        if _is_dense_numpy(cls):
            library = "numpy"
        elif torch and issubclass(cls, torch.Tensor):
            library = None if issubclass(cls, torch.masked.MaskedTensor) else "torch"
        elif jax and (issubclass(cls, jax.Array) or _is_jax_tracer(cls)):
            library = "jax"
        elif cls.__module__ == "rules.backends.symbolic.symbols" and hasattr(cls, "nodes"):
            library = SYMBOLIC
        elif hasattr(cls, "shape") and hasattr(cls, "dtype"):
            library = _plugged_in(cls)
        self[cls] = library
        return library


LIBRARY = _LibraryByType()
"""`LIBRARY[type(x)]` names x's array library, and is None unless x is a plain dense array."""

F = TypeVar("F", bound=Callable[..., Any])

if TYPE_CHECKING:
    # The libraries share no static type.
    Array: TypeAlias = Any
    NumpyArray: TypeAlias = Any
    TorchArray: TypeAlias = Any
    JaxArray: TypeAlias = Any
    Numeric: TypeAlias = Any
    """An `Array` or a Python number. Only a type checker takes it for `Any`."""
else:

    class Array(ABC):  # noqa: B024
        """A NumPy, torch or JAX array, a NumPy scalar or a tracer."""

        library = None

        @classmethod
        def __subclasshook__(cls, candidate: type) -> bool:
            library = LIBRARY[candidate]
            library = "numpy" if library == TRACED else library
            return bool(library and (cls is Array or library == cls.library)) or NotImplemented

    class NumpyArray(Array):
        """A NumPy array or scalar, other than a masked array or an `np.matrix`."""

        library = "numpy"

    class TorchArray(Array):
        """A torch tensor."""

        library = "torch"

    class JaxArray(Array):
        """A JAX array or tracer."""

        library = "jax"

    Numeric = Array | int | float | complex


Number: TypeAlias = int | float | complex


class _Mark(type):
    """The metaclass of the markers in `Option` and `Known`.

    A marker has to be a class, since plum warns of anything else in an annotation. This makes
    `help` show its bare name.
    """

    def __repr__(cls) -> str:
        return cls.__name__


Option: TypeAlias = Annotated[Any, _Mark("Option", (), {})]
"""Marks a primitive's positional parameter as a setting: differentiating it raises."""

Known: TypeAlias = Annotated[Any, _Mark("Known", (), {})]
"""Marks a keyword-only parameter that was computed from the positional ones, as LU factors are.

The rules account for it through the positional arguments, so any derivative that it carries is
ignored. Detaching it is not enough: `lax.cond` can give a constant a tangent.
"""

Axes: TypeAlias = int | tuple[int, ...] | None
"""An axis, several, or None for all."""

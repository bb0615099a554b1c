"""Finding the arrays among a call's arguments, and refusing what would pass for one."""

import weakref
from collections.abc import Sequence
from types import BuiltinFunctionType, EllipsisType, ModuleType, NoneType
from typing import Any

import numpy as np

from rules.backends import BACKENDS, kind
from rules.backends.arrays import LIBRARY, Array
from rules.core.values.trees import ArrayFree, NestingError, atoms, opener

_ATOMIC = (
    *(int, float, complex, str, bytes, range, slice, NoneType, EllipsisType),
    *(type, ModuleType, BuiltinFunctionType, np.dtype, ArrayFree),
)


CARRIERS: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
"""Each primitive, with a weak reference to the table that it holds."""


def is_framework_array(value: object) -> bool:
    return LIBRARY[type(value)] not in (None, "numpy")


def is_numeric(value: object) -> bool:
    return bool(LIBRARY[type(value)]) or type(value) is int or isinstance(value, (float, complex))


def is_floating(value: object) -> bool:
    """Whether this is an array or a number, and real or complex but no integer."""
    return is_numeric(value) and kind(value) in "fc"


def describe(value: object) -> str:
    """A value's type, for an error message."""
    cls = type(value)
    if LIBRARY[cls]:
        return f"{LIBRARY[cls]} array"
    if isinstance(value, np.matrix):
        return "np.matrix"
    if "sparse" in cls.__module__:
        return f"sparse {cls.__name__}"
    return f"masked array {cls.__name__}" if "Masked" in cls.__name__ else cls.__name__


class Survey:
    """Where a call's arrays are, as far as the types of its arguments tell."""

    __slots__ = ("arrays", "library", "nested", "numbers_only")

    def __init__(self, name: str, types: Sequence[type]) -> None:
        libraries = {LIBRARY[cls] for cls in types} - {None}
        frameworks = sorted(map(str, libraries - {"numpy"}))
        if len(frameworks) > 1:
            raise TypeError(f"{name}: cannot mix {' and '.join(frameworks)} arrays in one call")
        self.library = frameworks[0] if frameworks else "numpy"
        self.arrays = [i for i, cls in enumerate(types) if LIBRARY[cls] == self.library]
        self.nested = [
            i for i, cls in enumerate(types) if not LIBRARY[cls] and not issubclass(cls, _ATOMIC)
        ]
        self.numbers_only = not libraries


_SURVEYS: dict[tuple[type, ...], Survey] = {}


def _survey(name: str, values: Sequence[Any]) -> Survey:
    types = tuple(map(type, values))
    survey = _SURVEYS.get(types)
    if survey is None:
        survey = Survey(name, types)
        if len(types) < 16:  # Lists of every length would fill the cache.
            _SURVEYS[types] = survey
    return survey


def forget_surveys() -> None:
    _SURVEYS.clear()


def inspect_arguments(name: str, values: Sequence[Any]) -> tuple[Survey, list[Array], list[Any]]:
    """The survey of everything inside `values`, its arrays, and the objects we can't see into."""
    survey, opaque = _survey(name, values), []
    if survey.nested:
        if any(opener(type(values[i])) for i in survey.nested):
            try:
                values = atoms(values)
            except NestingError as error:
                raise ValueError(f"{name}: {error}") from None
            survey = _survey(name, values)
        opaque = [values[i] for i in survey.nested]
    arrays, defect = [values[i] for i in survey.arrays], BACKENDS[survey.library].defect
    for x in arrays:
        if found := defect(x):
            raise TypeError(f"{name}: expected a dense array of numbers, not {found}")
    return survey, arrays, opaque

"""Finding the arrays among a call's arguments, and refusing those that no rule can take."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from types import BuiltinFunctionType, EllipsisType, ModuleType, NoneType
from typing import Any

import numpy as np

from rules.backends import BACKENDS, kind
from rules.backends.arrays import LIBRARY, TRACED, Array
from rules.core.values.trees import MAX_DEPTH, ArrayFree, NestingError, atoms, opener

_ATOMIC = (
    *(int, float, complex, str, bytes, range, slice, NoneType, EllipsisType),
    *(type, ModuleType, BuiltinFunctionType, np.dtype, ArrayFree),
)


PRIMITIVES: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
"""Maps each primitive to a weak reference to its table, which the primitive keeps alive."""


def is_framework_array(value: object) -> bool:
    """Whether this is an array of any library but NumPy. Our own tracers count."""
    return LIBRARY[type(value)] not in (None, "numpy")


def is_numeric(value: object) -> bool:
    return bool(LIBRARY[type(value)]) or type(value) is int or isinstance(value, (float, complex))


def is_floating(value: object) -> bool:
    """Whether this is an array or a number, and real or complex but no integer."""
    if type(value) is np.ndarray:
        return value.dtype.kind in "fc"
    return is_numeric(value) and kind(value) in "fc"


def is_data(value: object) -> bool:
    """Whether this is an array or a number, other than a boolean one."""
    return is_numeric(value) and kind(value) != "b"


def describe(value: object) -> str:
    """A value's type, for an error message."""
    cls = type(value)
    if LIBRARY[cls]:
        return f"{LIBRARY[cls]} array"
    if isinstance(value, np.matrix):
        return "np.matrix"
    if "sparse" in cls.__module__ and not cls.__module__.startswith("rules."):
        return f"sparse {cls.__name__}"
    return f"masked array {cls.__name__}" if "Masked" in cls.__name__ else cls.__name__


class Survey:
    """A call's library, and where its arrays are, as far as the types of its arguments tell.

    `arrays` has the positions of that library's arrays, and `nested` those of containers and other
    objects that may hold more. `mixed` says that there is a NumPy value, `copies` that one of them
    is an `ndarray`, which can change in place, and `numbers_only` that no argument is an array.
    """

    __slots__ = ("arrays", "copies", "library", "mixed", "nested", "numbers_only")

    def __init__(self, name: str, values: Sequence[Any]) -> None:
        places: dict[Any, list[int]] = {"numpy": [], None: []}
        for i, value in enumerate(values):
            library = LIBRARY[type(value)]
            if library or not isinstance(value, _ATOMIC):
                places.setdefault(library, []).append(i)
        _, _, *frameworks = places
        # Our tracer may meet another library's arrays, when it chains a built-in composite's rules.
        if len(frameworks) > 1 and TRACED not in frameworks:
            libraries = " and ".join(sorted(frameworks))
            raise TypeError(f"{name}: cannot mix {libraries} arrays in one call")
        self.library: str = TRACED if TRACED in frameworks else (*frameworks, "numpy")[0]
        self.arrays, self.nested = places[self.library], places[None]
        self.mixed = bool(places["numpy"])
        self.copies = self.mixed and any(isinstance(values[i], np.ndarray) for i in places["numpy"])
        self.numbers_only = not (frameworks or self.mixed)


_PLAIN = {int, float, complex, bool, str, slice, NoneType, EllipsisType}


def gathered(values: Iterable[Any], arrays: list[Array], depth: int = 0) -> bool:
    """Append the arrays inside `values` to `arrays`.

    It returns whether everything else in them is a literal or a container.
    """
    for value in values:
        cls = type(value)
        if LIBRARY[cls]:
            arrays.append(value)
        elif cls not in _PLAIN:
            open_ = opener(cls)
            if not (open_ and depth < MAX_DEPTH and gathered(open_(value)[1], arrays, depth + 1)):
                return False
    return True


def inspect_arguments(
    name: str,
    values: Sequence[Any],
    survey: Survey | None = None,
    takes: Callable[[Array, Sequence[Any]], bool] | None = None,
) -> tuple[Survey, list[Array], list[Any]]:
    """Look inside the containers in `values`, and raise for an array that no rule can take.

    It returns the `Survey` of the contents, their arrays, and the objects that we cannot see into.
    `takes(x, values)` may admit an array that is not dense.
    """
    given, survey = values, survey or Survey(name, values)
    if survey.nested and any([opener(type(values[i])) for i in survey.nested]):
        try:
            values = atoms(values)
        except NestingError as error:
            raise ValueError(f"{name}: {error}") from None
        survey = Survey(name, values)
    arrays, defect = [values[i] for i in survey.arrays], BACKENDS[survey.library].defect
    for x in arrays:
        if (found := defect(x)) and not (takes and takes(x, given)):
            raise TypeError(f"{name}: expected a dense array of numbers, not {found}")
    return survey, arrays, [values[i] for i in survey.nested]

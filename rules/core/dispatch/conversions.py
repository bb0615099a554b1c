"""Converting an argument to another type before dispatch, and its tangent along with it.

This serves values that dispatch cannot recognize by type, such as torch's sparse tensors.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rules.core.values.tangents import Thunk, is_zero, unthunk


class Conversion(NamedTuple):
    """The `value` that replaces an argument, with the maps between their tangents.

    `inward` turns a tangent of the argument into one of `value`, and `outward` does the reverse.
    """

    value: Any
    inward: Callable[[Any], Any]
    outward: Callable[[Any], Any]


FINDERS: list[Callable[[Any], Conversion | None]] = []


def conversion_of(x: Any) -> Conversion | None:
    return next(filter(None, (find(x) for find in FINDERS)), None)


def converted_arguments(found: Sequence[Conversion | None], args: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(s.value if s else x for s, x in zip(found, args))


def _outward(s: Conversion, bar: Any) -> Any:
    return s.outward(unthunk(bar))


def pulled_outward(
    found: Sequence[Conversion | None], pull: Any, y_bar: Any, *, lazy: bool = False
) -> Any:
    """Run a pullback of the converted arguments, and return cotangents of the original ones."""
    own, *bars = pull(y_bar, lazy=lazy)
    for i, s in enumerate(found):
        if s:
            thunk = Thunk(functools.partial(_outward, s, bars[i]))
            bars[i] = thunk if lazy else unthunk(thunk)
    return own, *bars


def pushed_inward(found: Sequence[Conversion | None], dots: Sequence[Any]) -> tuple[Any, ...]:
    """Convert an frule's `dots` to tangents of the converted arguments."""
    given = [s.inward(d) if s and not is_zero(d) else d for s, d in zip([None, *found], dots)]
    return *given, *dots[len(given) :]

"""What a tracer looks like to a program that asks for its type, prints it or converts it."""

import dis
import math
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from rules.backends import detach
from rules.core.tracing.advice import leaving
from rules.core.tracing.entries import Constant, require_open

_NOT_MISLED = {
    *("rules", "adapters", "plum", "beartype", "array_api_compat", "array_api_extra"),
    *("numpy", "scipy", "torch", "jax", "jaxlib"),
    *("matplotlib", "numba", "pandas", "sklearn", "xarray"),
}
"""Packages that must see a tracer for what it is, since they hand arrays to compiled code."""
_ASKING_FOR_OTHERS = {"abc", "functools", "typing"}
_IS_SCALAR = np.isscalar.__code__
_REMAINDER = (lambda a, b: a % b).__code__.co_code
_REMAINDER = _REMAINDER[_REMAINDER[::2].index(dis.opmap["BINARY_OP"]) * 2 :][:2]


def _package(frame: FrameType) -> str:
    """The package whose code runs in `frame`.

    plum dispatches through checks that beartype generates, which have no module of their own.
    """
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    if not package and frame.f_back and _package(frame.f_back) in ("plum", "beartype"):
        return "beartype"
    return package


def _is_formatting(frame: FrameType) -> bool:
    """Whether `frame` is running a `%`, which asks for a float only to put it into a string."""
    return frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] == _REMAINDER


class _NoLength(TypeError, AttributeError):
    """For a scalar, `len` must raise the one, and `hasattr(x, "__len__")` must meet the other."""


def _discrete(f: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: f(detach(x))


class Disguise:
    """A base class of `Tracer`, so that a program takes the branches that its plain call takes."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self: Any) -> type:
        """The class of the plain value, which `isinstance` tries when the type itself fails."""
        frame = sys._getframe(1)
        while frame.f_back and (
            frame.f_code is _IS_SCALAR or _package(frame) in _ASKING_FOR_OTHERS
        ):
            frame = frame.f_back
        if _package(frame) in _NOT_MISLED:
            return type(self)
        return np.ndarray if self.viewed else type(detach(self))

    @property
    def __len__(self: Any) -> Callable[[], int]:
        if shape := self.shape:
            return lambda: shape[0]
        if type(value := detach(self)) is not np.ndarray:
            raise _NoLength("a scalar has no len()")
        return value.__len__

    def __repr__(self: Any) -> str:
        return f"traced({self.value!r})"

    def __str__(self) -> str:
        return str(detach(self))

    def __format__(self, spec: str) -> str:
        return format(detach(self), spec)

    def __reduce__(self: Any) -> Any:
        if self.owner is not Constant:
            raise leaving("pickle", sys._getframe(1))
        return np.array, (self.value,)

    def __float__(self: Any) -> float:
        if self.owner is not Constant and not _is_formatting(sys._getframe(1)):
            require_open(self.owner)
            raise leaving("number", sys._getframe(1))
        return float(detach(self))

    def __complex__(self: Any) -> complex:
        if self.owner is not Constant:
            raise leaving("number", sys._getframe(1))
        return complex(self.value)

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(detach(self), ndigits)

    __bool__, __int__ = _discrete(bool), _discrete(int)
    __floor__, __ceil__ = _discrete(math.floor), _discrete(math.ceil)
    __trunc__ = _discrete(math.trunc)

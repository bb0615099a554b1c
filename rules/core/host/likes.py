"""The shape and dtype that a host primitive declares for an array in its result."""

import operator
from typing import Any

import numpy as np

from rules.backends import backend_of
from rules.core.values.arguments import is_floating, is_framework_array
from rules.core.values.trees import atoms, map_leaves


def _shape(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    except TypeError:
        raise TypeError(f"Like: a shape is an integer or several, not {shape!r}") from None
    if min(sizes, default=0) < 0:
        raise ValueError(f"Like: the shape {sizes} has a negative size")
    return sizes


def _dtype(dtype: Any) -> Any:
    """NumPy's form of `dtype`. What depends on the arguments or their library is left for later."""
    if dtype is float or dtype is complex:
        return dtype
    is_named = isinstance(dtype, str) or type(dtype).__module__ == "torch"
    given = str(dtype).removeprefix("torch.") if is_named else dtype
    try:
        if (is_named and given == "bfloat16") or (found := np.dtype(given)).name == "bfloat16":
            return "bfloat16"
        if dtype is not None and found.kind in "biufc":
            return found
    except (TypeError, ValueError):
        pass
    raise TypeError(f"Like: expected a dtype of numbers or its name, not {dtype!r}")


class Like:
    """The shape and dtype of an array in the result of a host primitive, for `result_like`.

    The dtype is any library's, or a name such as "float32". Python's `float` and `complex` take the
    precision of the first floating array among the arguments.
    """

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: Any, dtype: Any) -> None:
        self.shape, self.dtype = _shape(shape), _dtype(dtype)

    def __repr__(self) -> str:
        return f"Like({self.shape}, {getattr(self.dtype, '__name__', self.dtype)})"


def _is_open(like: Any) -> bool:
    return type(like) is Like and not isinstance(like.dtype, np.dtype)


def settled(likes: Any, arguments: Any) -> Any:
    """`likes`, in which each `Like` has a dtype that the library of the arguments takes."""
    if not any(map(_is_open, atoms(likes))):
        return likes
    arrays = list(filter(is_framework_array, atoms(arguments)))
    backend = backend_of(*arrays)
    first = next((x.dtype for x in arrays if is_floating(x)), backend.default_float())

    def settle(like: Like) -> Like:
        new = Like(like.shape, bool)
        if like.dtype == "bfloat16":
            new.dtype = backend.xp.bfloat16
        else:
            new.dtype = (backend.real_dtype if like.dtype is float else backend.complex_dtype)(
                first
            )
        return new

    return map_leaves(settle, likes, _is_open)

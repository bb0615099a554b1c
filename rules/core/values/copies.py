"""Copies of what a pullback reads, which the program could otherwise change before it runs."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from rules.backends.arrays import LIBRARY, TRACED
from rules.core.values.trees import MAX_DEPTH, NestingError, opener

_SHARED_FROM = 2**15
"""The size in bytes below which making a copy is cheaper than looking for an earlier one."""

_COPIES: weakref.WeakValueDictionary[Any, np.ndarray] = weakref.WeakValueDictionary()
"""The large copies that some pullback still holds.

Each is listed by its id, and by the address and a sample of the array that it was made from.
"""


def shared_copy(x: np.ndarray, reader: Any = None) -> np.ndarray:
    """A copy of `x` that nobody may write into, or an earlier such copy that has the same bits.

    Sharing means that a matrix which a loop uses at every step is kept only once. `reader` is the
    table of a function that runs a user's code. That code might write into the copy after all, so
    its copies are shared only among its own calls.
    """
    if x.nbytes < _SHARED_FROM or type(x) is not np.ndarray or x.dtype.hasobject:
        return x.copy("K")
    if any(n > 1 and not stride for n, stride in zip(x.shape, x.strides)):
        distinct = x[tuple(slice(None if stride else 1) for stride in x.strides)]
        return np.broadcast_to(shared_copy(distinct, reader), x.shape)
    if _COPIES.get(id(owner := x if x.base is None else x.base)) is owner:
        return x
    # The address finds an array again, and the sample finds a temporary that was computed again.
    clues = x.__array_interface__["data"][0], x.flat[:: x.size // 64 | 1].tobytes()
    keys = [(clue, x.shape, x.strides, x.dtype, reader) for clue in clues]
    for earlier in {id(c): c for c in map(_COPIES.get, keys) if c is not None}.values():
        if has_same_bits(x, earlier):
            return earlier
    copy = x.copy("K")
    for key in id(copy), *keys:
        _COPIES[key] = copy
    return copy


def has_same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    """Unlike `==`, this tells the two zeros apart, and finds NaN equal to itself."""
    if a.dtype.kind == "c":
        return has_same_bits(a.real, b.real) and has_same_bits(a.imag, b.imag)
    if a.dtype.kind not in "fiub" or a.itemsize > 8:
        return a.tobytes() == b.tobytes()
    bits = f"u{a.itemsize}"
    return bool((a.view(bits) == b.view(bits)).all())


def own_copy(x: np.ndarray) -> np.ndarray:
    """A copy that the program may write into."""
    return x.copy("K")


def copied(value: Any, copy: Callable[[np.ndarray], Any] = own_copy, depth: int = 0) -> Any:
    """`value`, with every container and array in it copied, except JAX's immutable arrays."""
    if isinstance(value, np.ndarray):
        return copy(value)
    if library := LIBRARY[cls := type(value)]:
        return value.clone() if library == "torch" else value.copy() if library == TRACED else value
    if (open_ := opener(cls)) is None:
        return value.copy() if is_scipy_sparse(value) else value
    if hasattr(cls, "named_parameters"):  # A torch module updates its own buffers as it runs.
        return value
    if depth > MAX_DEPTH:
        raise NestingError
    layout, children = open_(value)
    return layout.build([copied(child, copy, depth + 1) for child in children])


def is_scipy_sparse(value: object) -> bool:
    return hasattr(type(value), "tocsr")

"""The copies that `rrule` makes when a user calls it directly.

They let the user change the arguments and the result in place before calling the pullback.
"""

import functools
from collections.abc import Container
from typing import Any

import numpy as np

from rules.backends.arrays import LIBRARY
from rules.core.dispatch.tables import Table, is_ours
from rules.core.values.copies import copied, has_same_bits, is_scipy_sparse, shared_copy
from rules.core.values.tangents import Pullback
from rules.core.values.trees import atoms

_NUMBERS = {int, float, np.float64}


def unread_by(rule: Any) -> Container[int]:
    """The values that a shorthand's pullback is known not to read, and that need no copy.

    0 stands for the result, and i + 1 for argument i.
    """
    method = rule.func if type(rule) is functools.partial else None
    return getattr(getattr(method, "__self__", rule), "unread", ())


def kept_arguments(table: Table, args: tuple[Any, ...], unread: Container[int]) -> tuple[Any, ...]:
    """The arguments to give the rule: copies of all those that its pullback may read."""
    reader, kept = table if table.is_user_code else None, [*args]
    for i, x in enumerate(args):
        if i + 1 in unread:
            continue
        if type(x) is np.ndarray:
            kept[i] = shared_copy(x, reader)
        elif type(x) not in _NUMBERS:
            kept[i] = copied(x, functools.partial(shared_copy, reader=reader))
    return tuple(kept)


def released(y: Any, args: tuple[Any, ...], kept: tuple[Any, ...], unread: Container[int]) -> Any:
    """The result to give the user, who may change it in place.

    It is a copy if the pullback may read `y`, or if `y` may share memory with an argument that was
    copied for the pullback.
    """
    if 0 in unread:
        is_new = type(y) is np.ndarray and y.base is None
        for x, copy in zip(args, kept):
            if copy is not x and (copy is y or not is_new):
                break
        else:
            return y
    return y.copy("K") if type(y) is np.ndarray else y if type(y) in _NUMBERS else copied(y)


def watching(table: Table, pullback: Pullback, args: Any) -> Pullback:
    """`pullback`, made to raise if an array in an object of an unknown class has changed.

    Such an object cannot be copied, so a change can only be detected.
    """
    held = [
        (owner, name, shared_copy(x))
        for owner in atoms(args)
        if not (LIBRARY[type(owner)] or is_scipy_sparse(owner))
        if not (callable(owner) or is_ours(type(owner)))
        for name, x in getattr(owner, "__dict__", {}).items()
        if type(x) is np.ndarray
    ]

    def checked(y_bar: Any) -> tuple:
        for owner, name, before in held:
            x = getattr(owner, name, None)
            is_alike = type(x) is np.ndarray and (x.shape, x.dtype) == (before.shape, before.dtype)
            if not (is_alike and has_same_bits(np.asarray(x), before)):
                raise RuntimeError(
                    f"{table.name}: {type(owner).__name__}.{name} has changed since the call, and "
                    "the pullback may read it. Make the class a dataclass, which is copied."
                )
        return pullback(y_bar)

    return checked if held else pullback

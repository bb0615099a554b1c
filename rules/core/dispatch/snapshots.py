"""What a program's own call of `rrule` copies, so that its pullback owns what it reads."""

import functools
from collections.abc import Container
from typing import Any

import numpy as np

from rules.core.dispatch.tables import Table
from rules.core.values.copies import copied, shared_copy


def unread_by(rule: Any) -> Container[int]:
    """What a shorthand's pullback is known not to read: 0 is the result, and 1 an argument."""
    method = rule.func if type(rule) is functools.partial else None
    return getattr(getattr(method, "__self__", rule), "unread", ())


def kept_arguments(table: Table, args: tuple[Any, ...], unread: Container[int]) -> tuple[Any, ...]:
    reader, kept = table if table.is_foreign else None, [*args]
    for i, x in enumerate(args):
        if i + 1 in unread:
            continue
        if type(x) is np.ndarray:
            kept[i] = shared_copy(x, reader)
        else:
            kept[i] = copied(x, functools.partial(shared_copy, reader=reader))
    return tuple(kept)


def released(y: Any, args: tuple[Any, ...], kept: tuple[Any, ...], unread: Container[int]) -> Any:
    """The result, or a copy if the pullback may read it, or an argument that it is a view of."""
    if 0 in unread:
        is_new = type(y) is np.ndarray and y.base is None
        for x, copy in zip(args, kept):
            if copy is not x and (copy is y or not is_new):
                break
        else:
            return y
    return y.copy("K") if type(y) is np.ndarray else copied(y)

"""Whether a zero tangent or cotangent is a mask, and so gives 0 against an infinite slope.

A mask comes from `where` or an index. Any other zero is live: it is a slope that vanishes, as that
of y² does at 0, and its product with infinity could be anything. A rule cannot tell the two apart,
so whoever runs the rule says which they are.
"""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from rules.backends import BACKENDS
from rules.backends.arrays import Array, Numeric

R = TypeVar("R")


class _Local(threading.local):
    masked = False
    """Whether the program has declared, by `masked()`, that every zero is a mask."""
    live: Any = False
    """Which zeros are live for the rule that is running: all, none, or those flagged.

    None are for a rule that is called directly, and all are under a framework. The tracer works
    them out, and gives flags for the arrays of the rule's result, by their shapes. For `run_for`
    it also gives pairs of a cotangent and its own flags, under "parts".
    """
    finding_masks = False
    """Whether the tracer is finding the masks, by pulling back NaN for every live entry."""


LOCAL = _Local()


@contextlib.contextmanager
def declaring(is_masked: bool) -> Iterator[None]:
    """A context that sets whether every zero is a mask, and keeps JAX's caches apart by that."""
    outer, LOCAL.masked = LOCAL.masked, is_masked
    torch = sys.modules.get("torch")
    try:
        # Dynamo cannot trace JAX's context.
        if not (torch and torch.compiler.is_dynamo_compiling()) and sys.modules.get("jax"):
            with BACKENDS["jax"].masked_apart(is_masked):
                yield
        else:
            yield
    finally:
        LOCAL.masked = outer


@contextlib.contextmanager
def masked() -> Iterator[None]:
    """A context, or a decorator, in which a zero times an infinite derivative is 0 and not NaN.

    It is your word that such zeros are masks, as in `where(x > 0, sqrt(x), 0)`, and not slopes that
    vanish, as in `sqrt(x) ** 2`. It covers the calls that this thread makes inside the block, and
    their derivatives wherever those are taken.
    """
    with declaring(True):
        yield


def run_as(is_masked: bool, live: Any, f: Callable[..., R], *args: Any) -> R:
    """`f(*args)`, with `LOCAL.masked` and `LOCAL.live` set to these values meanwhile.

    If `live` is None, the current value stays.
    """
    local = LOCAL
    if is_masked is not local.masked:
        with declaring(is_masked):
            return run_as(is_masked, live, f, *args)
    outer = local.live
    if live is None or live is outer:
        return f(*args)
    local.live = live
    try:
        return f(*args)
    finally:
        local.live = outer


def run_for(y_bar: Numeric, f: Callable[..., R], *args: Any) -> R:
    """`f(*args)`, for the cotangent of one result, whose masks may not be those of the others."""
    parts = LOCAL.live.get("parts", ()) if type(LOCAL.live) is dict else ()
    own = [flags for bar, flags in parts if bar is y_bar]
    return run_as(LOCAL.masked, {own[0].shape: own[0]} if len(own) == 1 else None, f, *args)


def all_are_masks() -> bool:
    """Whether the rule that is running may take every zero tangent or cotangent for a mask."""
    local = LOCAL
    return local.live is False or local.masked


def live_entries(t: Numeric) -> Array | bool:
    """Flags for the entries of a tangent that are not masks, or True if all are live."""
    if all_are_masks():
        return t != 0
    flags = None if LOCAL.live is True else LOCAL.live.get(tuple(getattr(t, "shape", ())))
    return flags is None or flags | (t != 0)

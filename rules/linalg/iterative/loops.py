"""The loop of an iterative solver, and its small helpers."""

from collections.abc import Callable
from typing import Any, TypeVar

from rules._internal import LIBRARY, routines
from rules.authoring import Array, cast, namespace

State = TypeVar("State", bound=Any)


def nonzero(v: Array) -> Array:
    """`v` with 1 in place of 0, as a safe divisor."""
    return namespace(v).where(v == 0, 1, v)


def signs(xp: Any, size: int, dtype: Any, device: Any) -> Array:
    """A fixed vector of ±1 with no pattern."""
    k = xp.arange(size, device=device) % 1021
    return cast(2 * (k * k * 7 % 1019 % 2) - 1, dtype)


def probes(columns: Array, numbers: Any) -> Array:
    """Fixed test vectors with irregular entries of size about 1, one for each of the `numbers`.

    They are columns with the length and dtype of `columns`.
    """
    xp = namespace(columns)
    k = xp.arange(columns.shape[-2], device=routines.device(columns))[:, None] % 8191
    k = k + 97 * numbers + 40
    return cast(2**0.5 * xp.sin(cast(k * k % 32749, xp.float32)), columns.dtype)


def signs_like(column: Array) -> Array:
    """`signs` as a column, in the shape and dtype of `column`."""
    xp = namespace(column)
    s = signs(xp, column.shape[-2], column.dtype, routines.device(column))
    return s[:, None] + xp.zeros_like(column)


def chosen(flag: Array, new: State, old: State) -> State:
    """`new` where `flag` is set, else `old`, field by field. A Python count comes from `new`."""
    where = namespace(flag).where
    parts = [where(flag, a, b) if LIBRARY[type(a)] else a for a, b in zip(new, old)]
    return type(new)(*parts)


def loop(step: Callable[[State], State], state: State) -> State:
    """Step while `state.going`. Under `vmap`, a finished batch element stays as it is."""

    def guarded(old: State) -> State:
        return chosen(old.going, step(old), old) if routines.is_tracked(old.going) else step(old)

    return routines.while_loop(lambda state: state.going, guarded, state)

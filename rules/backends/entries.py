"""The portable version of `routines.exchanged`, for a library that has no faster one."""

from typing import Any

from rules.backends.arrays import Array


def exchanged(
    xp: Any, keys: Array, key: int, xs: list[Array], ys: list[Array]
) -> tuple[list, list]:
    """`xs` and `ys`, with each x and its y swapped wherever `keys == key`."""
    chosen = keys == key
    return (
        [xp.where(chosen, y, x) for x, y in zip(xs, ys)],
        [xp.where(chosen, x, y) for x, y in zip(xs, ys)],
    )

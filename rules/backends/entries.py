"""Arithmetic on the entries of small matrices, for a library with no faster spelling of it."""

from typing import Any

from rules.backends.arrays import Array


def exchanged(
    xp: Any, keys: Array, key: int, xs: list[Array], ys: list[Array]
) -> tuple[list, list]:
    chosen = keys == key
    return (
        [xp.where(chosen, y, x) for x, y in zip(xs, ys)],
        [xp.where(chosen, x, y) for x, y in zip(xs, ys)],
    )

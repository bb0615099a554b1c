"""The portable version of `routines.packed`."""

from typing import Any

from rules.backends.arrays import Array


def packed(xp: Any, rows: list[list[Array]]) -> Array:
    flat = xp.stack([entry for row in rows for entry in row])
    first = xp.reshape(flat, (len(rows), len(rows[0]), *flat.shape[1:]))
    return xp.moveaxis(first, (0, 1), (-2, -1))

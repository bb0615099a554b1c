"""Reductions of flags, as floating sums.

On a CPU, XLA has a ready routine for a large floating sum, but compiles two kernels for each shape
of a boolean or integer one.
"""

from rules.authoring import Array, namespace


def count(flags: Array, axis: int | tuple[int, ...] = (-2, -1)) -> Array:
    """How many flags are set, by default in each matrix. The axes are kept."""
    xp = namespace(flags)
    return xp.sum(xp.astype(flags, xp.float32), axis=axis, keepdims=True)


def count_in_rows(flags: Array) -> Array:
    """How many flags are set in each row, as a column."""
    return count(flags, -1)


def anywhere(flags: Array) -> Array:
    return count(flags) > 0


def throughout(flags: Array) -> Array:
    return count(~flags) == 0

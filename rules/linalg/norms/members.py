"""Tests that spare a norm or a distance its repair, or most of it, where values can be read."""

import math

from rules._internal import routines
from rules.authoring import Array

_WORTHWHILE = 1 << 14


def surely(flags: Array) -> bool:
    """Whether every flag is set. It is False where a tracer or a batch hides them."""
    return routines.is_readable(flags) and bool(flags.all())


def is_worth_amending(x: Array, axes: tuple[int, ...], *others: Array) -> bool:
    many = len(axes) < x.ndim and math.prod(x.shape) >= _WORTHWHILE
    return many and all(map(routines.is_readable, (x, *others)))

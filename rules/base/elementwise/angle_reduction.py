"""Sine and cosine of a real angle, in units where half a turn is `half`: 180 or 1.

Whole half turns are removed exactly, before anything is multiplied by π.
"""

import math

from rules._internal import reusing, routines
from rules.authoring import Array, namespace


def _reduced(x: Array, half: int) -> tuple[Array, Array]:
    """x - k half, for the k that leaves at most a quarter turn, and (-1)^k."""
    xp = namespace(x)
    if half == 1:
        k = xp.round(x)
        rest = x - k
    else:
        x = routines.fmod(x, 2 * half)
        k = xp.round(x / half)
        rest = x - k * half
    turns = reusing(k, "multiply", 0.5)
    fraction = reusing(xp.floor(turns), "subtract", turns)
    return rest, reusing(reusing(fraction, "multiply", 4.0), "add", 1.0)


def quick_sine(x: Array, half: int) -> Array:
    """The sine, for a caller to whom the sign of a zero result does not matter."""
    rest, sign = _reduced(x, half)
    return reusing(reusing(reusing(rest, "multiply", math.pi / half), "sin"), "multiply", sign)


def sine(x: Array, half: int) -> Array:
    """The sine. A zero result has the sign of x."""
    y = quick_sine(x, half)
    return namespace(x).where(y == 0, 0 * x, y)


def cosine(x: Array, half: int) -> Array:
    """The cosine. A zero result is +0."""
    rest, sign = _reduced(x, half)
    rest = reusing(reusing(rest, "abs"), "multiply", sign)
    complement = reusing(reusing(sign, "multiply", half / 2), "subtract", rest)
    return reusing(reusing(complement, "multiply", math.pi / half), "sin")

"""Sixth-order finite differences that choose their own step.

`scipy.differentiate` gives up at the first value that is not finite, and at the first step that
makes things worse. Both are usual here, since a test point may be near a kink or a domain's edge.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rules.authoring import Array

_RATIO = 3.0
_LEVELS = 30
_EPS = np.finfo(float).eps


class Estimate(NamedTuple):
    value: Array
    error: float


def size(x: Array) -> float:
    """The largest finite magnitude."""
    magnitudes = np.abs(x)
    return float(np.max(magnitudes, initial=0, where=np.isfinite(magnitudes)))


def _limit(
    quotient: Callable[[float], Array], noise: Callable[[float], float], h: float
) -> Estimate:
    """Richardson's extrapolation to 0 of a quotient that is even in its step."""
    rows: list[Array] = []
    best, best_doubt = None, np.inf
    for _ in range(_LEVELS):
        above, rows = rows, [quotient(h)]
        for k, coarse in enumerate(above[:2], 1):
            rows.append(rows[-1] + (rows[-1] - coarse) / (_RATIO ** (2 * k) - 1))
        if len(above) > 1:
            change = float(np.max(np.abs(rows[2] - above[-1]), initial=0))
            doubt = (change + noise(h)) / (size(rows[2]) + noise(h) or 1)
            if doubt < best_doubt:
                best, best_doubt = Estimate(rows[2], change + noise(h)), doubt
            if best and (best_doubt < 1e-10 or change <= 10 * noise(h)):
                return best
        h /= _RATIO
    return best or Estimate(np.full_like(rows[0], np.nan), 0.0)


def slope(f: Callable[[float], Array], level: float, reach: float) -> Estimate:
    """f'(0), where f is about `level` in size and its argument may move by about `reach`."""
    return _limit(lambda h: (f(h) - f(-h)) / (2 * h), lambda h: 4 * _EPS * level / h, reach / 128)


def curvature(f: Callable[[float], Array], level: float) -> Estimate:
    """f''(0)."""
    centre = f(0.0)
    return _limit(
        lambda h: (f(h) - 2 * centre + f(-h)) / h**2, lambda h: 16 * _EPS * level / h**2, 1 / 32
    )

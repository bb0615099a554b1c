"""Lambert's W function."""

import math

import numpy as np

from rules.authoring import Array, Numeric, Over, elementwise, namespace
from rules.special.evaluation import evaluate, horner, is_single, require_real

_AT_BRANCH_POINT = [-1, 1, -1 / 3, 11 / 72, -43 / 540, 769 / 17280, -221 / 8505, 680863 / 43545600]
"""W in powers of √(2 (e z + 1))."""

_ROUNDING = 1.2428753672788363e-17
"""By this much the double nearest to 1 / e exceeds it."""


def _principal_branch(z: Array) -> Array:
    """Halley's method on w - z exp(-w)."""
    xp = namespace(z)
    edge = float(np.float32(1 / math.e)) if is_single(z) else 1 / math.e
    distance = math.e * (z + edge) - math.e * (edge - 1 / math.e + _ROUNDING)
    p = xp.sqrt(2 * xp.where(z == -edge, 0, distance))
    series, log = horner(_AT_BRANCH_POINT, p), xp.log1p(z)
    w = xp.where(z < -0.25, series, log * (1 - xp.log1p(log) / (2 + log)))
    for _ in range(2 if is_single(z) else 3):
        t = z * xp.exp(-w)
        w = w - (w - t) / (1 + t + (w - t) * t / (2 + 2 * t))
    is_close = p < (0.2 if is_single(z) else 0.02)
    return xp.where(is_close, series, xp.where(z == math.inf, z, w))


def _slope(w: Array, z: Array, k: int, tol: float) -> Over:
    xp = namespace(w)
    # exp would magnify the rounding of a large w.
    large = (z > 1) & (z < math.inf)
    return Over(xp.where(large, z / xp.where(large, w, 1), xp.exp(w)) * (1 + w))


@elementwise(_slope, None, None)
def lambertw(z: Numeric, k: int = 0, tol: float = 1e-8) -> Numeric:
    """The real w ≥ -1 with w exp(w) = z: the principal branch of Lambert's W, for real input.

    The slope is exp(-w) / (1 + w). Every order exists, and nothing runs on the host.

    At the number nearest to -1/e the value is -1 and the slope infinite. Below it both are NaN.
    Unlike SciPy's, the result is real. The branch k must be 0, and any `tol` gives full precision.
    """
    require_real("lambertw", z)
    if not isinstance(k, int | np.integer) or k != 0:
        raise ValueError(f"lambertw: only the principal branch, k=0, is supported, but k is {k}")
    return evaluate(_principal_branch, z)

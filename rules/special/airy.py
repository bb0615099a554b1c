"""Airy's function Ai of real input, which gives torch's its derivatives. It runs on the host."""

import numpy as np

from rules.authoring import Numeric, elementwise
from rules.special.evaluation import evaluate, require_real
from rules.special.host import on_host


def _kernel(x: np.ndarray, is_slope: bool) -> np.ndarray:
    from scipy import special

    # Both have underflowed by 200, and SciPy's are NaN far beyond.
    return special.airy(np.minimum(x, 200))[is_slope]


@elementwise(lambda y, x: _slope(x))
def airy_ai(x: Numeric, /) -> Numeric:
    """The solution of y'' = x y that decays as x grows."""
    require_real("airy_ai", x)
    return evaluate(on_host, x, kernel=_kernel, options=(False,))


@elementwise(lambda y, x: x * airy_ai(x))
def _slope(x: Numeric, /) -> Numeric:
    return evaluate(on_host, x, kernel=_kernel, options=(True,))

"""Translations of NumPy's elementwise functions that are built from several of ours."""

import math
from typing import Any

import numpy as np

from rules import base
from rules.authoring import Array, Numeric, Option, untraced
from rules.translations import Translation, Translations
from rules.translations.numpy_like import inexact
from rules.translations.numpy_results import array, derivative_of, floats


def _skipping_nan(f: Translation) -> Translation:
    def translation(x1: Numeric, x2: Numeric, /) -> Array:
        nan1, nan2 = np.isnan(untraced(x1)), np.isnan(untraced(x2))
        return base.where(nan1 & ~nan2, x2, base.where(nan2 & ~nan1, x1, f(x1, x2)))

    return translation


@derivative_of(np.float_power)
def _float_power(y: Array, x1: Any, x2: Any, /) -> Array:
    return base.pow(base.astype(array(x1), y.dtype), array(x2))


@derivative_of(np.logaddexp2)
def _logaddexp2(y: Array, x1: Any, x2: Any, /) -> Array:
    """The result is taken out first, since scaling large arguments would round their difference."""
    shift, log2 = np.where(np.isfinite(y), y, 0), math.log(2)
    return shift + base.logaddexp((array(x1) - shift) * log2, (array(x2) - shift) * log2) / log2


@derivative_of(np.heaviside)
def _heaviside(y: Array, x1: Any, x2: Any, /) -> Array:
    return base.where(np.equal(untraced(x1), 0), array(x2), y)


@derivative_of(np.nextafter)
def _nextafter(y: Array, x1: Any, x2: Any, /) -> Array:
    """The step to the next number counts as a rounding error."""
    return base.broadcast_to(array(x1), y.shape)


@derivative_of(np.modf)
def _modf(y: Any, x: Numeric, /) -> tuple:
    whole = base.trunc(x := inexact(x))
    return x - whole, whole


@derivative_of(np.frexp)
def _frexp(y: Any, x: Numeric, /) -> tuple:
    return (base.ldexp(floats(x), -y[1]),)


@derivative_of(np.fix)
def _fix(y: Array, x: Any, out: None = None) -> Array:
    return base.trunc(floats(x))


@derivative_of(np.real_if_close)
def _real_if_close(y: Array, a: Any, tol: Option = 100) -> Array:
    return array(a)


FUNCTIONS: Translations = {
    "fmax": _skipping_nan(base.maximum),
    "fmin": _skipping_nan(base.minimum),
    "float_power": _float_power,
    "logaddexp2": _logaddexp2,
    "heaviside": _heaviside,
    "nextafter": _nextafter,
    "divmod": lambda x1, x2, /: (base.floor_divide(x1, x2), base.remainder(x1, x2)),
    "modf": _modf,
    "frexp": _frexp,
    "fix": _fix,
    "real_if_close": _real_if_close,
}

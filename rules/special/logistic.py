"""The logistic function and its relatives."""

from rules._internal import reusing, routines
from rules.authoring import (
    Array,
    Numeric,
    Over,
    elementwise,
    fused,
    is_complex,
    like,
    namespace,
    strong_product,
    with_repair,
)
from rules.base.elementwise.analytic import with_differential
from rules.base.elementwise.exponentials import log1p
from rules.base.elementwise.hyperbolic import tanh
from rules.special.evaluation import evaluate, library_kernel
from rules.special.faddeeva import principal


@with_differential(lambda t, x: _times_slope(t, x))
def expit(x: Numeric, /) -> Numeric:
    """1 / (1 + exp(-x)). Its slope is y (1 - y), but comes from x, since y rounds to 1."""
    return evaluate(_expit, x)


@elementwise(lambda y, x: Over(x * (1 - x)))
def logit(x: Numeric, /) -> Numeric:
    """log(x / (1 - x)), the inverse of `expit`.

    Its slope is 1 / (x (1 - x)), and infinite at 0 and 1.
    """
    return evaluate(_logit, x)


@elementwise(lambda y, x: expit(x))
def softplus(x: Numeric) -> Numeric:
    """log(1 + exp(x)), without overflow. Its slope is expit(x)."""
    return library_kernel("softplus", x, _complex_softplus)


@elementwise(lambda y, x: expit(-x))
def log_expit(x: Numeric, /) -> Numeric:
    """The logarithm of `expit`, accurate in both tails. Its slope is expit(-x)."""
    return evaluate(lambda x: reusing(softplus(-x), "negative"), x)


@elementwise(
    lambda y, t, x: _times_slope(like(1.0, x), x), lambda y, t, x: strong_product(y, tanh(x / -2))
)
@fused(least=1 << 15)
def _times_slope(t: Array, x: Array) -> Array:
    """t expit'(x)."""
    return with_repair(
        _unguarded, lambda t, x: routines.zero_with(t, _unguarded(t, x)), t, x, entrywise=True
    )


def _unguarded(t: Array, x: Array) -> Array:
    e = _decaying(x)
    d = 1 + e
    return t * (e / (d * d))


def _decaying(z: Array) -> Array:
    """The lesser of exp(z) and exp(-z)."""
    xp = namespace(z)
    return xp.exp(xp.where(z.real < 0, z, -z) if is_complex(z) else -xp.abs(z))


@fused(least=1 << 19)
def _expit(z: Array) -> Array:
    if not is_complex(z):
        return routines.expit(z)
    e = _decaying(z)
    return namespace(z).where(z.real < 0, e, 1) / (1 + e)


def _complex_softplus(z: Array) -> Array:
    return principal(log1p(_decaying(z)) + namespace(z).where(z.real < 0, 0, z))


def _logit(x: Array) -> Array:
    xp = namespace(x)
    return xp.where(xp.abs(x - 0.5) < 0.2, log1p((2 * x - 1) / (1 - x)), xp.log(x / (1 - x)))

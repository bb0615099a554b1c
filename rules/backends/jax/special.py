"""Special functions in JAX. `rules.backends.numpy.special` documents the contract."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from rules.backends.arrays import Array
from rules.backends.batched import each, either, summation  # noqa: F401
from rules.backends.jax.sharding import sharded_as

erf, erfc, expit, gammaln = lax.erf, lax.erfc, lax.logistic, lax.lgamma
i0e, i1e = lax.bessel_i0e, lax.bessel_i1e


def _erfc_is_normal(x: Array) -> Array:
    return x < (9 if x.dtype == jnp.float32 else 26)


def _asymptotic_erfcx(x: Array) -> Array:
    u, total = 0.5 / (x * x), 1.0
    for k in range(7 if x.dtype == jnp.float32 else 13, 0, -2):
        total = 1 - k * u * total
    return total * math.pi**-0.5 / x


@jax.jit
def erfcx(x: Array) -> Array:
    """exp(x²) erfc(x). JAX's version wrongly returns 0 just before its asymptotic series starts."""
    # XLA's erfc holds the factor exp(-x²), so the rounding of the square cancels.
    tail = erfc(jnp.abs(x))
    product = jnp.exp(x * x) * jnp.where(x < 0, 2 - tail, tail)
    return jnp.where(_erfc_is_normal(x), product, _asymptotic_erfcx(x))


@jax.jit
def log_ndtr(x: Array) -> Array:
    """The log of the normal CDF.

    JAX's version loses the upper tail, and overflows early in the lower.
    """
    t = x * -math.sqrt(0.5)
    tail, near = erfc(jnp.abs(t)) / 2, _erfc_is_normal(t)
    lower = jnp.log(jnp.where(near, tail, _asymptotic_erfcx(t) / 2)) - jnp.where(near, 0, t * t)
    return jnp.where(x < 0, lower, jnp.log1p(-tail))


@jax.jit
def ndtri(p: Array) -> Array:
    from jax.scipy import special

    return sharded_as(p, special.ndtri, p)


@jax.jit
def erfinv(x: Array) -> Array:
    """The inverse of erf. XLA's version loses digits near ±1, by rounding x² in 1 - x²."""
    tail = jnp.copysign(ndtri((1 - jnp.abs(x)) / 2) * math.sqrt(0.5), x)
    return jnp.where(jnp.abs(x) < 0.5, lax.erf_inv(x), tail)


@jax.jit
def digamma(x: Array) -> Array:
    """The digamma function. XLA's version is NaN at 0, where SciPy's and torch's are infinite."""
    return jnp.where(x == 0, -1 / x, lax.digamma(x))


@jax.jit
def softplus(x: Array) -> Array:
    return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


def trigamma(x: Array, series: Callable[[Array], Array]) -> Array:
    return series(x)

"""The inverses of the incomplete gamma and beta functions, by implicit differentiation."""

import functools
from collections.abc import Callable

import numpy as np

from rules._internal import routines
from rules.authoring import Array, Numeric, Over, composite, detach, elementwise, namespace
from rules.base import log, log1p
from rules.special import incomplete_beta as beta
from rules.special import incomplete_gamma as gamma
from rules.special import quantile_kernels as kernels
from rules.special.evaluation import evaluate, require_real
from rules.special.log_gamma import betaln, gammaln


def _run(kernel: Callable[..., Array], *arrays: Array) -> list[Array]:
    xs = np.broadcast_arrays(*arrays)
    return [kernel(*[x.astype(float).ravel() for x in xs]).reshape(xs[0].shape)]


def _on_host(kernel: Callable[..., Array], *arrays: Array) -> Array:
    broadcast = namespace(*arrays).broadcast_arrays(*arrays)
    return routines.call_on_host(functools.partial(_run, kernel), broadcast[:1], broadcast)[0]


def _in_probability(
    x: Array, density: Array, a: Array, log_p: Array, log_normalizer: Callable[[Array], Array]
) -> Over:
    """1 / density. That may be in range where x underflows, and there p = x^a / normalizer.

    For a tiny a it is barely so, and the power 1 / a would magnify the normalizer's rounding.
    """
    xp = namespace(x)
    info = xp.finfo(x.dtype)
    lost = (x < info.smallest_normal) & xp.isfinite(log_p) & (a > info.eps**0.5)
    a, log_p = xp.where(lost, a, 1), xp.where(lost, log_p, 0)
    power = xp.exp(xp.where(lost, ((1 - a) * log_p + log_normalizer(a)) / a, 0))
    return Over(xp.where(lost, a, density), power)


def _in_shape(x: Array, slope: Array, density: Array) -> Over:
    """-slope / density, and 0 at an end of the support, which no shape moves."""
    xp = namespace(x)
    at_end = (x < xp.finfo(x.dtype).smallest_normal) | xp.isinf(x)
    return Over(xp.where(at_end, 1, density), xp.where(at_end, 0, slope), -1)


@elementwise(
    lambda x, a, p: _in_shape(x, gamma._lower(a, x, n=1), gamma._density(a, x, n=0)),
    lambda x, a, p: _in_probability(
        x, gamma._density(a, x, n=0), a, log(p), lambda a: gammaln(1 + a)
    ),
)
def gammaincinv(a: Numeric, y: Numeric, /) -> Numeric:
    """The x at which gammainc(a, x) = y: a quantile of the gamma distribution, for real input.

    With f the density at x, the slope in y is 1 / f and that in a is -(∂P/∂a) / f. Every order
    exists. The value is found on the host, vectorized, and the derivatives on the device.

    Rounding x costs the slope in y about √a units in the last place.
    The slope in a is 0 at y = 0, at y = 1 and where x underflows. A negative a, or a y outside
    [0, 1], gives NaN.
    """
    require_real("gammaincinv", a, y)
    return evaluate(functools.partial(_on_host, kernels.of_gamma), a, y)


@elementwise(
    lambda x, a, q: _in_shape(x, gamma._lower(a, x, n=1), gamma._density(a, x, n=0)),
    lambda x, a, q: _in_probability(
        x, gamma._density(a, x, n=0), a, log1p(-q), lambda a: gammaln(1 + a)
    )._replace(factor=-1),
)
def _gammainccinv(a: Numeric, q: Numeric) -> Numeric:
    """The x at which gammaincc(a, x) = q."""
    kernel = functools.partial(kernels.of_gamma, complement=True)
    return evaluate(functools.partial(_on_host, kernel), a, q)


def _ends(offset: Array) -> tuple[Array, Array]:
    """x and 1 - x."""
    xp = namespace(offset)
    high = xp.signbit(offset)
    return xp.where(high, 1 + offset, offset), xp.where(high, -offset, 1 - offset)


def _offset_in_shape(offset: Array, a: Array, b: Array, p: Array, m: int, n: int) -> Over:
    # The slope of I is about p times that of log I, and may underflow where the quotient does not.
    lift = namespace(p).where(p > 0, detach(p), 1) ** -0.5
    args = a, b, *_ends(offset), lift
    slope, density = beta._integral(*args, m=m, n=n), beta._density(*args, m=0, n=0)
    return _in_shape(abs(offset), slope, density)


def _offset_in_probability(offset: Array, a: Array, b: Array, p: Array) -> Over:
    xp, density = namespace(offset), beta._density(a, b, *_ends(offset), 1, m=0, n=0)
    high = xp.signbit(offset)
    a, b, log_p = xp.where(high, b, a), xp.where(high, a, b), xp.where(high, log1p(-p), log(p))
    return _in_probability(abs(offset), density, a, log_p, lambda a: log(a) + betaln(a, b))


@elementwise(
    lambda offset, a, b, p: _offset_in_shape(offset, a, b, p, 1, 0),
    lambda offset, a, b, p: _offset_in_shape(offset, a, b, p, 0, 1),
    _offset_in_probability,
)
def _offset(a: Numeric, b: Numeric, p: Numeric) -> Numeric:
    """The quantile less the nearer of 0 and 1. The slopes need digits that it would lose near 1."""
    return evaluate(functools.partial(_on_host, kernels.of_beta), a, b, p)


@elementwise(lambda x, offset: 1)
def _from_offset(offset: Numeric) -> Numeric:
    return evaluate(lambda offset: _ends(offset)[0], offset)


@composite
def betaincinv(a: Numeric, b: Numeric, y: Numeric, /) -> Numeric:
    """The x at which betainc(a, b, x) = y: a quantile of the beta distribution, for real input.

    With f the density at x, the slope in y is 1 / f, that in a is -(∂I/∂a) / f, and likewise in b.
    They stay accurate where x rounds to 1. Every order exists. The value is found on the host,
    vectorized, and the derivatives on the device.

    The slopes in the shapes are 0 at y = 0, at y = 1 and where x or 1 - x underflows. It is all NaN
    unless the shapes are positive and finite and y is in [0, 1].
    """
    require_real("betaincinv", a, b, y)
    return _from_offset(_offset(a, b, y))

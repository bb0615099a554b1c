"""The logarithms of the incomplete gamma and beta functions, differentiable to any order.

With F the tail, the private functions are derivatives of F, or of the density, over F. They stay in
range where F underflows, and the quotient rule gives their slopes in terms of one another.
"""

import functools

from rules._internal import flat
from rules.authoring import Array, Numeric, elementwise
from rules.special import incomplete_beta, incomplete_gamma
from rules.special import log_tail_kernels as kernels
from rules.special.evaluation import evaluate, require_real, run_kernel


@elementwise(
    lambda y, a, x: _gamma_tail(a, x, n=1, upper=False),
    lambda y, a, x: _gamma_density(a, x, n=0, upper=False),
)
def log_gammainc(a: Numeric, x: Numeric, /) -> Numeric:
    """The logarithm of `gammainc`, accurate where that underflows and where it is near 1.

    The slopes are those of `gammainc` over its value, and stay accurate there too. Every order
    exists. At x = 0 the value is -inf and the slopes are infinite. A negative argument gives NaN.
    """
    require_real("log_gammainc", a, x)
    return run_kernel(kernels.of_gamma, a, x, of="log", n=0, upper=False)


@elementwise(
    lambda y, a, x: _gamma_tail(a, x, n=1, upper=True),
    lambda y, a, x: -_gamma_density(a, x, n=0, upper=True),
)
def log_gammaincc(a: Numeric, x: Numeric, /) -> Numeric:
    """The logarithm of `gammaincc`, accurate where that underflows and where it is near 1.

    The slope in x is minus the hazard rate, and that in a is the slope of `gammaincc` over its
    value. Every order exists. A negative argument gives NaN.
    """
    require_real("log_gammaincc", a, x)
    return run_kernel(kernels.of_gamma, a, x, of="log", n=0, upper=True)


def _gamma_tail_in_x(y: Array, a: Array, x: Array, *, n: int, upper: bool) -> Array:
    density = functools.partial(_gamma_density, a, x, upper=upper)
    slope = density(n=n) - y * density(n=0)
    return -slope if upper else slope


@elementwise(
    lambda y, a, x, *, n, upper: (
        _gamma_tail(a, x, n=n + 1, upper=upper) - y * _gamma_tail(a, x, n=1, upper=upper)
    ),
    _gamma_tail_in_x,
)
def _gamma_tail(a: Numeric, x: Numeric, *, n: int, upper: bool) -> Numeric:
    """The n-th derivative of F in a, over F."""
    return run_kernel(kernels.of_gamma, a, x, of="tail", n=n, upper=upper)


def _gamma_density_in_x(y: Array, a: Array, x: Array, *, n: int, upper: bool) -> Array:
    density = functools.partial(_gamma_density, upper=upper)
    slope = incomplete_gamma._density_in_x(y, a, x, n=n, density=density)
    return slope + (y if upper else -y) * (density(a, x, n=0) if n else y)


@elementwise(
    lambda y, a, x, *, n, upper: (
        _gamma_density(a, x, n=n + 1, upper=upper) - y * _gamma_tail(a, x, n=1, upper=upper)
    ),
    _gamma_density_in_x,
)
def _gamma_density(a: Numeric, x: Numeric, *, n: int, upper: bool) -> Numeric:
    """The n-th derivative of the density in a, over F."""
    return run_kernel(kernels.of_gamma, a, x, of="density", n=n, upper=upper)


@elementwise(
    lambda _, a, b, x: _beta_tail(a, b, x, 1 - x, m=1, n=0),
    lambda _, a, b, x: _beta_tail(a, b, x, 1 - x, m=0, n=1),
    lambda _, a, b, x: _beta_density(a, b, x, 1 - x, m=0, n=0),
)
def log_betainc(a: Numeric, b: Numeric, x: Numeric, /) -> Numeric:
    """The logarithm of `betainc`, accurate where that underflows and where it is near 1.

    The slopes are those of `betainc` over its value, and stay accurate there too. Every order
    exists. At x = 0 the value is -inf, and the slopes in a and x are infinite. A negative shape, or
    an x outside [0, 1], gives NaN.
    """
    require_real("log_betainc", a, b, x)
    return evaluate(_log_beta_tail, a, b, x, upper=False)


@elementwise(
    lambda _, a, b, x: _beta_tail(b, a, 1 - x, x, m=0, n=1),
    lambda _, a, b, x: _beta_tail(b, a, 1 - x, x, m=1, n=0),
    lambda _, a, b, x: -_beta_density(b, a, 1 - x, x, m=0, n=0),
)
def log_betaincc(a: Numeric, b: Numeric, x: Numeric, /) -> Numeric:
    """log(1 - betainc(a, b, x)), accurate in both tails.

    The value and the slopes are those of log_betainc(b, a, 1 - x), without the rounding of 1 - x.
    """
    require_real("log_betaincc", a, b, x)
    return evaluate(_log_beta_tail, a, b, x, upper=True)


@elementwise(
    lambda _, a, b, x, y: _beta_tail(a, b, x, y, m=1, n=0),
    lambda _, a, b, x, y: _beta_tail(a, b, x, y, m=0, n=1),
    lambda _, a, b, x, y: _beta_density(a, b, x, y, m=0, n=0),
    flat,
)
def _log_beta(a: Numeric, b: Numeric, x: Numeric, y: Numeric) -> Numeric:
    """`log_betainc`, for a caller that knows y = 1 - x better than 1 - x does."""
    return run_kernel(kernels.of_beta, a, b, x, y, of="log", m=0, n=0)


def _log_beta_tail(a: Array, b: Array, x: Array, upper: bool) -> Array:
    args = (b, a, 1 - x, x) if upper else (a, b, x, 1 - x)
    return run_kernel(kernels.of_beta, *args, of="log", m=0, n=0)


@elementwise(
    lambda f, a, b, x, y, *, m, n: (
        _beta_tail(a, b, x, y, m=m + 1, n=n) - f * _beta_tail(a, b, x, y, m=1, n=0)
    ),
    lambda f, a, b, x, y, *, m, n: (
        _beta_tail(a, b, x, y, m=m, n=n + 1) - f * _beta_tail(a, b, x, y, m=0, n=1)
    ),
    lambda f, a, b, x, y, *, m, n: (
        _beta_density(a, b, x, y, m=m, n=n) - f * _beta_density(a, b, x, y, m=0, n=0)
    ),
    incomplete_beta._constant,
)
def _beta_tail(a: Numeric, b: Numeric, x: Numeric, y: Numeric, *, m: int, n: int) -> Numeric:
    """The derivative of I of order m in a and n in b, over I.

    y is 1 - x, and the slope in x is the whole slope along x + y = 1.
    """
    return run_kernel(kernels.of_beta, a, b, x, y, of="tail", m=m, n=n)


def _beta_density_in_x(
    f: Array, a: Array, b: Array, x: Array, y: Array, *, m: int, n: int
) -> Array:
    def density(m: int, n: int) -> Numeric:
        return _beta_density(a, b, x, y, m=m, n=n)

    slope = incomplete_beta._by_leibniz(f, a, b, x, y, m, n, density)
    return slope - f * (density(0, 0) if m + n else f)


@elementwise(
    lambda f, a, b, x, y, *, m, n: (
        _beta_density(a, b, x, y, m=m + 1, n=n) - f * _beta_tail(a, b, x, y, m=1, n=0)
    ),
    lambda f, a, b, x, y, *, m, n: (
        _beta_density(a, b, x, y, m=m, n=n + 1) - f * _beta_tail(a, b, x, y, m=0, n=1)
    ),
    _beta_density_in_x,
    incomplete_beta._constant,
)
def _beta_density(a: Numeric, b: Numeric, x: Numeric, y: Numeric, *, m: int, n: int) -> Numeric:
    """The derivative of the density of order m in a and n in b, over I."""
    return run_kernel(kernels.of_beta, a, b, x, y, of="density", m=m, n=n)

"""The logarithms of the incomplete gamma and beta functions, differentiable to any order.

With F the tail, the private functions are derivatives of F, or of the density, over F. They stay in
range where F underflows, and the quotient rule gives their slopes in terms of one another. Far
out its terms cancel, so there the higher derivatives of log F have a kernel of their own.
"""

import functools
import math

from rules._internal import flat
from rules.authoring import Array, Numeric, ZeroTangent, elementwise, namespace
from rules.special import incomplete_beta, incomplete_gamma
from rules.special import log_tail_cumulants as cumulants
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
    lambda y, a, x: _gamma_density(a, x, n=0, upper=True),
)
def log_gammaincc(a: Numeric, x: Numeric, /) -> Numeric:
    """The logarithm of `gammaincc`, accurate where that underflows and where it is near 1.

    The slope in x is minus the hazard rate, and that in a is the slope of `gammaincc` over its
    value. Every order exists. A negative argument gives NaN.
    """
    require_real("log_gammaincc", a, x)
    return run_kernel(kernels.of_gamma, a, x, of="log", n=0, upper=True)


def _raised(orders: cumulants.Orders, axis: int) -> cumulants.Orders:
    return tuple(n + (i == axis) for i, n in enumerate(orders))


@elementwise(
    lambda _, a, x, *, orders, upper: _far_gamma(a, x, orders=_raised(orders, 0), upper=upper),
    lambda _, a, x, *, orders, upper: _far_gamma(a, x, orders=_raised(orders, 1), upper=upper),
)
def _far_gamma(a: Numeric, x: Numeric, *, orders: cumulants.Orders, upper: bool) -> Numeric:
    """A derivative of log F of the second order or more, where F is the far tail."""
    return run_kernel(cumulants.of_gamma, a, x, orders=orders, upper=upper)


def _unless_cancelled(mixed: Array, shape: Array) -> Array:
    """NaN where a mixed curvature keeps under two digits.

    A tail that vanishes with a shape puts terms of the size 1 / shape in the quotient rule.
    """
    xp = namespace(mixed)
    return mixed * xp.where(shape < 100 * xp.finfo(shape.dtype).eps, math.nan, xp.ones_like(shape))


def _of_gamma(quotient: Array, a: Array, x: Array, orders: cumulants.Orders, upper: bool) -> Array:
    """The quotient rule's result, but not in the far tail if it is a curvature of log F."""
    if sum(orders) != 2:
        return quotient
    xp, far = namespace(quotient), cumulants.is_far_gamma(a, x, upper)
    if upper and orders[0] == 1:
        quotient = _unless_cancelled(quotient, xp.where(far, 1, a))
    a, x = xp.where(far, a, 1), xp.where(far, x, 2 if upper else 0.5)
    return xp.where(far, _far_gamma(a, x, orders=orders, upper=upper), quotient)


def _gamma_tail_in_a(y: Array, a: Array, x: Array, *, n: int, upper: bool) -> Array:
    tail = functools.partial(_gamma_tail, a, x, upper=upper)
    return _of_gamma(tail(n=n + 1) - y * tail(n=1), a, x, (n + 1, 0), upper)


def _gamma_tail_in_x(y: Array, a: Array, x: Array, *, n: int, upper: bool) -> Array:
    density = functools.partial(_gamma_density, a, x, upper=upper)
    return _of_gamma(density(n=n) - y * density(n=0), a, x, (n, 1), upper)


@elementwise(_gamma_tail_in_a, _gamma_tail_in_x)
def _gamma_tail(a: Numeric, x: Numeric, *, n: int, upper: bool) -> Numeric:
    """The n-th derivative of F in a, over F."""
    return run_kernel(kernels.of_gamma, a, x, of="tail", n=n, upper=upper)


def _gamma_density_in_a(y: Array, a: Array, x: Array, *, n: int, upper: bool) -> Array:
    slope = _gamma_density(a, x, n=n + 1, upper=upper) - y * _gamma_tail(a, x, n=1, upper=upper)
    return _of_gamma(slope, a, x, (n + 1, 1), upper)


def _gamma_density_in_x(y: Array, a: Array, x: Array, *, n: int, upper: bool) -> Array:
    sign, density = -1 if upper else 1, functools.partial(_gamma_density, upper=upper)
    slope = sign * incomplete_gamma._density_in_x(
        sign * y, a, x, n=n, density=lambda a, x, n: sign * density(a, x, n=n)
    )
    return _of_gamma(slope - y * (density(a, x, n=0) if n else y), a, x, (n, 2), upper)


@elementwise(_gamma_density_in_a, _gamma_density_in_x)
def _gamma_density(a: Numeric, x: Numeric, *, n: int, upper: bool) -> Numeric:
    """The n-th derivative in a of the slope of F in x, over F."""
    y = run_kernel(kernels.of_gamma, a, x, of="density", n=n, upper=upper)
    return -y if upper else y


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
    lambda _, a, b, x, y, *, orders: _far_beta(a, b, x, y, orders=_raised(orders, 0)),
    lambda _, a, b, x, y, *, orders: _far_beta(a, b, x, y, orders=_raised(orders, 1)),
    lambda _, a, b, x, y, *, orders: _far_beta(a, b, x, y, orders=_raised(orders, 2)),
    lambda *args, orders: ZeroTangent(),
)
def _far_beta(
    a: Numeric, b: Numeric, x: Numeric, y: Numeric, *, orders: cumulants.Orders
) -> Numeric:
    """A derivative of log I of the second order or more, where I is the far tail."""
    return run_kernel(cumulants.of_beta, a, b, x, y, orders=orders)


def _of_beta(quotient: Array, args: tuple[Array, ...], orders: cumulants.Orders) -> Array:
    """As `_of_gamma`."""
    if sum(orders) != 2:
        return quotient
    xp, far = namespace(quotient), cumulants.is_far_beta(*args)
    if orders[1] == 1:
        quotient = _unless_cancelled(quotient, xp.where(far, 1, args[1]))
    usable = [xp.where(far, v, other) for v, other in zip(args, (1, 1, 0.25, 0.75))]
    return xp.where(far, _far_beta(*usable, orders=orders), quotient)


def _in_shape(f: Array, *args: Array, m: int, n: int, in_x: int, axis: int) -> Array:
    """The slope of f, which is `_beta_density` if `in_x` is 1, and `_beta_tail` if it is 0."""
    orders, function = _raised((m, n, in_x), axis), _beta_density if in_x else _beta_tail
    slope = function(*args, m=orders[0], n=orders[1]) - f * _beta_tail(*args, m=1 - axis, n=axis)
    return _of_beta(slope, args, orders)


def _beta_tail_in_x(f: Array, *args: Array, m: int, n: int) -> Array:
    slope = _beta_density(*args, m=m, n=n) - f * _beta_density(*args, m=0, n=0)
    return _of_beta(slope, args, (m, n, 1))


@elementwise(
    lambda *args, m, n: _in_shape(*args, m=m, n=n, in_x=0, axis=0),
    lambda *args, m, n: _in_shape(*args, m=m, n=n, in_x=0, axis=1),
    _beta_tail_in_x,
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
    return _of_beta(slope - f * (density(0, 0) if m + n else f), (a, b, x, y), (m, n, 2))


@elementwise(
    lambda *args, m, n: _in_shape(*args, m=m, n=n, in_x=1, axis=0),
    lambda *args, m, n: _in_shape(*args, m=m, n=n, in_x=1, axis=1),
    _beta_density_in_x,
    incomplete_beta._constant,
)
def _beta_density(a: Numeric, b: Numeric, x: Numeric, y: Numeric, *, m: int, n: int) -> Numeric:
    """The derivative of the density of order m in a and n in b, over I."""
    return run_kernel(kernels.of_beta, a, b, x, y, of="density", m=m, n=n)

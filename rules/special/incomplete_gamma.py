"""The regularized incomplete gamma functions, differentiable to any order in both arguments."""

import math
from collections.abc import Callable
from typing import Any

from rules._internal import as_one_operation
from rules.authoring import Array, Numeric, elementwise, namespace, strong_product, strong_quotient
from rules.special import incomplete_gamma_kernels as kernels
from rules.special.evaluation import evaluate, require_real


@elementwise(lambda y, a, x: _lower(a, x, n=1), lambda y, a, x: _density(a, x, n=0))
def gammainc(a: Numeric, x: Numeric, /) -> Numeric:
    """P(a, x), the integral of t^(a-1) exp(-t) / Γ(a) from 0 to x, for real input.

    The slope in x is that integrand at x. The slope in a is the integral of the integrand times log
    t - ψ(a), and is 0 at x = 0 and at infinity. A negative argument gives NaN.
    """
    require_real("gammainc", a, x)
    return evaluate(lambda a, x: _run(kernels.integral, a, x, n=0, upper=False), a, x)


@elementwise(lambda y, a, x: -_lower(a, x, n=1), lambda y, a, x: -_density(a, x, n=0))
def gammaincc(a: Numeric, x: Numeric, /) -> Numeric:
    """1 - gammainc(a, x), accurate in the tail. Its slopes are minus those of `gammainc`."""
    require_real("gammaincc", a, x)
    return evaluate(lambda a, x: _run(kernels.integral, a, x, n=0, upper=True), a, x)


def _like(a: Array, x: Array, **options: Any) -> Array:
    return a + x


def _run(kernel: Callable[..., Array], a: Array, x: Array, **options: Any) -> Array:
    """Run a kernel as one operation, since tracing hundreds of small ones would compile slowly."""
    return as_one_operation(kernel, _like, *namespace(a, x).broadcast_arrays(a, x), **options)


@elementwise(lambda y, a, x, *, n: _lower(a, x, n=n + 1), lambda y, a, x, *, n: _density(a, x, n=n))
def _lower(a: Array, x: Array, *, n: int) -> Array:
    """The n-th derivative of P in a."""
    return _run(kernels.integral, a, x, n=n, upper=False)


def _density_in_x(
    y: Array, a: Array, x: Array, *, n: int, density: Callable[..., Array] | None = None
) -> Array:
    """Leibniz's rule, on the density times (a - 1) / x - 1. `density` may be a multiple of it."""
    density = density or _density
    xp, numerator = namespace(a, x), strong_product(a - 1, y)
    slope = strong_quotient(numerator + n * density(a, x, n=n - 1) if n else numerator, x) - y
    # At 0 the quotient is 0 / 0, whose limit is that of x^(a-2) logⁿ x.
    slope = xp.where((x == 0) & (a > 1) & (a <= 2), (-1) ** n * math.inf, slope)
    return slope if n else xp.where((x == 0) & (a == 2), 1, slope)


@elementwise(lambda y, a, x, *, n: _density(a, x, n=n + 1), _density_in_x)
def _density(a: Array, x: Array, *, n: int) -> Array:
    """The n-th derivative in a of x^(a-1) exp(-x) / Γ(a)."""
    return _run(kernels.density, a, x, n=n)

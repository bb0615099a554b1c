"""The regularized incomplete beta function, differentiable to any order in every argument.

The private functions take y = 1 - x too, which a quantile knows better than 1 - x does. Their slope
in x is the whole slope along x + y = 1. They are multiplied by a constant c², which keeps the
terms of a quotient from underflowing.
"""

import math

from rules.authoring import (
    Array,
    Numeric,
    ZeroTangent,
    elementwise,
    namespace,
    strong_product,
    strong_quotient,
)
from rules.special import incomplete_beta_kernels as kernels
from rules.special.evaluation import evaluate, require_real, run_kernel


@elementwise(
    lambda _, a, b, x: _integral(a, b, x, 1 - x, 1, m=1, n=0),
    lambda _, a, b, x: _integral(a, b, x, 1 - x, 1, m=0, n=1),
    lambda _, a, b, x: _density(a, b, x, 1 - x, 1, m=0, n=0),
)
def betainc(a: Numeric, b: Numeric, x: Numeric, /) -> Numeric:
    """I(a, b, x), the integral of t^(a-1) (1 - t)^(b-1) / B(a, b) from 0 to x, for real input.

    The slope in x is the integrand. The slope in a is the integral of the integrand times
    log t - ψ(a) + ψ(a + b), and likewise in b. Every order exists, and nothing runs on the host.

    At x = 0 and x = 1 the slopes in the shapes are 0, and the slope in x is its limit, which may be
    infinite. A mixed derivative there is NaN unless the integrand vanishes fast enough. A negative
    shape, or an x outside [0, 1], gives NaN. For 1 - I in the upper tail, use I(b, a, 1 - x).
    """
    require_real("betainc", a, b, x)
    return evaluate(
        lambda a, b, x: run_kernel(kernels.integral, a, b, x, 1 - x, 1, m=0, n=0), a, b, x
    )


def _constant(*args: Array, m: int, n: int) -> ZeroTangent:
    return ZeroTangent()


@elementwise(
    lambda _, a, b, x, y, c, *, m, n: _integral(a, b, x, y, c, m=m + 1, n=n),
    lambda _, a, b, x, y, c, *, m, n: _integral(a, b, x, y, c, m=m, n=n + 1),
    lambda _, a, b, x, y, c, *, m, n: _density(a, b, x, y, c, m=m, n=n),
    _constant,
    _constant,
)
def _integral(
    a: Numeric, b: Numeric, x: Numeric, y: Numeric, c: Numeric, *, m: int, n: int
) -> Numeric:
    """The derivative of I of order m in a and n in b."""
    return run_kernel(kernels.integral, a, b, x, y, c, m=m, n=n)


def _density_in_x(
    f: Array, a: Array, b: Array, x: Array, y: Array, c: Array, *, m: int, n: int
) -> Array:
    return _by_leibniz(f, a, b, x, y, m, n, lambda m, n: _density(a, b, x, y, c, m=m, n=n))


def _by_leibniz(
    f: Array, a: Array, b: Array, x: Array, y: Array, m: int, n: int, density: kernels.Jet
) -> Array:
    """The slope in x of f = density(m, n), from the density times (a - 1) / x - (b - 1) / y."""
    xp, is_mixed = namespace(f), m + n > 0

    def side(a: Array, b: Array, x: Array, lower: Numeric) -> Array:
        # At 0 the quotient is 0 / 0, whose limit is that of x^(a-2).
        limit = math.nan if is_mixed else xp.where(a == 2, b * (b + 1), math.inf)
        return xp.where(
            (x == 0) & (a > 1) & (a <= 2),
            limit,
            strong_quotient(strong_product(a - 1, f) + lower, x),
        )

    left = side(a, b, x, m and m * density(m - 1, n))
    return left - side(b, a, y, n and n * density(m, n - 1))


@elementwise(
    lambda _, a, b, x, y, c, *, m, n: _density(a, b, x, y, c, m=m + 1, n=n),
    lambda _, a, b, x, y, c, *, m, n: _density(a, b, x, y, c, m=m, n=n + 1),
    _density_in_x,
    _constant,
    _constant,
)
def _density(
    a: Numeric, b: Numeric, x: Numeric, y: Numeric, c: Numeric, *, m: int, n: int
) -> Numeric:
    """The derivative of x^(a-1) y^(b-1) / B(a, b) of order m in a and n in b."""
    return run_kernel(kernels.density, a, b, x, y, c, m=m, n=n)

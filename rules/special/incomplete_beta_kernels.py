"""The beta density and its integral, with their derivatives in the shapes a and b.

Both are multiples of E = x^a y^b Γ(1 + a + b) / (Γ(1 + a) Γ(1 + b)), where y = 1 - x, which is
smooth at a = 0 and at b = 0. Swapping the ends makes x ≤ 1/2. Then a power series gives the
integral up to b x = 1. Beyond, Gaussian quadrature covers the smaller tail, at the same cost for
all shapes.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from rules._internal import routines, tabulated
from rules.authoring import Array, Numeric, namespace
from rules.special.evaluation import fused_up_to_slopes, gauss_legendre, is_single, on_columns
from rules.special.gamma_kernels import (
    _bernoulli,
    _polynomial_drop,
    higher_polygamma,
    log_beta,
    polygamma_drop,
    stirling_limit,
    stirling_remainder,
)
from rules.special.incomplete_gamma_kernels import (
    _excess,
    _factorial,
    _log1p,
    _log_factorial,
)

_BLOCK = 2048

Jet = Callable[[int, int], Numeric]
"""A function's derivative of order i in a and j in b."""


def _leibniz(f: Jet, g: Jet, m: int, n: int) -> Array:
    """The derivative of a product."""
    orders = [(i, j) for i in range(m + 1) for j in range(n + 1)]
    return sum(math.comb(m, i) * math.comb(n, j) * f(i, j) * g(m - i, n - j) for i, j in orders)


def _exponential(a: Array, b: Array, scores: Sequence[Array]) -> Jet:
    """The derivatives of E over E, given the two slopes of log E."""

    @functools.cache
    def of_log(i: int, j: int) -> Array:
        if i + j == 1:
            return scores[j]
        if i and j:
            return higher_polygamma(1 + a + b, i + j - 1)
        return -polygamma_drop(1 + a, b, i - 1) if i else -polygamma_drop(1 + b, a, j - 1)

    def jet(m: int, n: int) -> Numeric:
        if m:
            return _leibniz(lambda i, j: of_log(i + 1, j), jet, m - 1, n)
        return _leibniz(lambda i, j: of_log(i, j + 1), jet, 0, n - 1) if n else 1

    return jet


def _share(a: Array, b: Array, i: int, j: int) -> Array:
    """The derivatives of b / (a + b)."""
    s = a + b
    if not i + j:
        return b / s
    return math.factorial(i + j - 1) * (i * (b / s) - j * (a / s)) * (-1 / s) ** (i + j)


def _harmonic(a: Array, b: Array, i: int, j: int) -> Array:
    """The derivatives of a b / (a + b), which times E is x y times the density."""
    xp, s, order = namespace(a), a + b, i + j
    p, q = a / s, b / s
    if order < 2:
        return q * q if i else p * p if j else xp.minimum(a, b) * xp.maximum(p, q)
    form = i * (i - 1) * q * q - 2 * i * j * p * q + j * (j - 1) * p * p
    return math.factorial(order - 2) * form * (-1 / s) ** (order - 1)


def _log_ratio(x: Array, a: Array, b: Array, gap: Array) -> Array:
    """log(x (a + b) / a), where gap = x (a + b) - a."""
    xp = namespace(a)
    ratio = x + (x * b) / a
    far = xp.where(ratio < math.inf, xp.log(ratio), xp.log(x * b) - xp.log(a))
    return xp.where(xp.abs(gap) < a / 2, _log1p(gap / a), far)


def _log1p_over(u: Array) -> Array:
    xp = namespace(u)
    return xp.where(u == 0, 1, xp.log1p(u) / u)


def _scaled_factorial(a: Array) -> Array:
    """Γ(1 + a) (e / a)^a."""
    xp = namespace(a)
    return routines.either(
        a < stirling_limit(a),
        lambda: _factorial(a) * xp.exp(a) / a**a,
        lambda: math.sqrt(2 * math.pi) * xp.sqrt(a) * xp.exp(stirling_remainder(a)),
    )


def _root_of_envelope(a: Array, b: Array, x: Array, gap: Array) -> tuple[Array, Array]:
    """√E, which stays in range where E / x does, as an exponent and a factor.

    The large terms of Stirling's series cancel.
    """
    xp = namespace(a)

    def deviance(x: Array, a: Array, b: Array, gap: Array) -> Array:
        s = _log_ratio(x, a, b, gap)
        return xp.where(a == 0, gap, xp.where(s < 1, a * _excess(s, gap / a), gap - a * s))

    of_sum, of_a, of_b = routines.each(_scaled_factorial, [a + b, a, b])
    exponent = sum(routines.each(deviance, (x, 1 - x), (a, b), (b, a), (gap, -gap)))
    return -exponent / 2, xp.sqrt(of_sum / of_a / of_b)


def _scores(a: Array, b: Array, x: Array, gap: Array) -> tuple[Array, ...]:
    """The slopes of log E in a and in b, and the latter less log y.

    The first is log x + ψ(1 + a + b) - ψ(1 + a). The logarithms in ψ's series join log x, which
    they cancel.
    """
    xp, c = namespace(a), stirling_limit(a)
    series = [0, 0.5, *[term for k, bernoulli in _bernoulli(a) for term in (bernoulli / k, 0)]]

    def remainder(a: Array, b: Array) -> Array:
        def add_step(k: Numeric, total: Array) -> Array:
            return total + _polynomial_drop([0, 1], a + (c - 1 - k), b)

        return routines.repeat(add_step, _polynomial_drop(series[:-1], a + c, b), c - 1)

    rest, gaps = routines.each(remainder, (a, b), (b, a)), (gap - c * (1 - x), -gap - c * x)
    logs = routines.each(_log_ratio, (x, 1 - x), (a + c, b + c), (b, a), gaps)
    return logs[0] + rest[0], logs[1] + rest[1], xp.log1p(a / (b + c)) + rest[1]


def _log_leading_term(a: Array, b: Array, x: Array) -> Array:
    """log(x^a / (a B(a, b))) for a ≤ 1/2, with an error in proportion to a."""
    xp, c = namespace(a), stirling_limit(a)
    series = [term for k, bernoulli in _bernoulli(a) for term in (0, bernoulli / (k * (k - 1)))]
    passed = sum(xp.log1p(a / (b + k)) for k in range(c - 1, -1, -1))
    growth = (1 - 0.5 / (b + c)) * _log1p_over(a / (b + c)) - 1 + xp.log(x * (a + b + c))
    return a * growth - _polynomial_drop(series, b + c, a) - passed - _log_factorial(a)


def log_normalizer(a: Array, b: Array) -> Array:
    """log(a B(a, b)), which vanishes with a."""
    xp = namespace(a)
    return xp.where(a < 0.5, -_log_leading_term(a, b, xp.ones_like(a)), xp.log(a) + log_beta(a, b))


def _derivatives_of_sum(
    a: Array, b: Array, x: Array, orders: Sequence[tuple[int, ...]]
) -> dict[tuple[int, ...], Array]:
    """Those of S in `_by_series`, by order in a, b and x. Each in x comes with a factor of x."""
    xp, order = namespace(a), max(map(sum, orders))

    def add_term(index: Numeric, state: tuple[list, list]) -> tuple[list, list]:
        (terms, sums), k = state, index + 1
        u, step = 1 / (a + k), x / k
        lower = [j * step * term for j, term in enumerate(terms[:-1], 1)]
        terms = [term * ((k - b) * step) for term in terms]
        terms[1:] = [term - less for term, less in zip(terms[1:], lower)]
        in_a = [
            a * u,
            *[math.factorial(i) * k * u * u * (-u) ** (i - 1) for i in range(1, order + 1)],
        ]
        return terms, [
            total + math.prod([k - p for p in range(in_x)], start=in_a[i] * terms[j])
            for total, (i, j, in_x) in zip(sums, orders)
        ]

    zero = xp.zeros_like(a)
    start = [zero + 1, *[zero] * order], [zero] * len(orders)
    count = (23 if is_single(a) else 50) + 3 * order
    return dict(zip(orders, routines.repeat(add_term, start, count)[1]))


def _by_series(
    a: Array, b: Array, x: Array, root: Array, scores: Sequence[Array], order: int
) -> tuple[Jet, Array]:
    """I = x^a (1 + S) / (a B(a, b)), where S sums (1 - b)ₖ x^k a / (k! (a + k)). Also S."""
    xp = namespace(a)
    orders = [(i, j, 0) for i in range(order + 1) for j in range(order + 1 - i)]
    S = _derivatives_of_sum(a, b, x, orders)
    power = _exponential(a, b, scores[::2])
    share, factor = functools.partial(_share, a, b), root * xp.exp(-b * _log1p(-x))

    def smooth(m: int, n: int) -> Array:
        return _leibniz(power, lambda i, j: S[i, j, 0] if i + j else 1 + S[0, 0, 0], m, n)

    def lower(m: int, n: int) -> Array:
        return root * _leibniz(share, smooth, m, n) * factor

    return lower, S[0, 0, 0]


def _complement(a: Array, b: Array, x: Array, S: Array, lower: Array) -> Array:
    """1 - I, given the series and I."""
    xp = namespace(a)
    return routines.either(
        a < 0.5, lambda: -xp.expm1(_log_leading_term(a, b, x) + xp.log1p(S)), lambda: 1 - lower
    )


def _nodes(
    a: Array, b: Array, x: Array, gap: Array, above: Array
) -> tuple[Callable[..., dict[Any, Array]], Array]:
    """A `summation` over one tail, of a function of s, K / x and the weight; and the last s.

    At a distance s from x in the logit, the integrand has fallen by exp(gap s + (a + b) K), where
    K = log(y exp(-x s) + x exp(y s)).
    """
    xp, y, mean = namespace(a), 1 - x, (a + b) * x
    count, depth = (20, 21) if is_single(a) else (48, 42)

    def bend(s: Array) -> Array:
        """K / x."""
        down, up = -x * s, y * s
        k = _excess(up, xp.expm1(up)) + (y / x) * _excess(down, xp.expm1(down))
        return k * _log1p_over(x * k)

    def newton(_: Numeric, s: Array) -> Array:
        growth = xp.expm1(s)
        return s - (gap * s + mean * bend(s) - depth) / (gap + mean * y * growth / (1 + x * growth))

    # Newton's method finds where the exponent reaches the depth, from where its parabola does.
    slope = xp.where(above, gap, -gap)
    reach = 2 * depth / (slope + xp.hypot(slope, math.sqrt(2 * depth) * xp.sqrt(mean * y)))
    end = routines.repeat(newton, xp.where(above, xp.where(reach < 4.2, reach, 4.2), -reach), 2)

    def node(t: Array, weight: Array) -> tuple[Array, Array, Array]:
        s = end * t
        k = bend(s)
        return s, k, xp.exp(-gap * s - mean * k) * weight

    return routines.summation(node, tabulated(a, gauss_legendre, count), 4), end


def _by_quadrature(
    a: Array, b: Array, x: Array, gap: Array, root: Array, scores: Sequence[Array], m: int, n: int
) -> tuple[Jet, Array]:
    """The smaller tail, up to the orders (m, n) and (n, m), and whether it is the upper one."""
    xp, y, above = namespace(a), 1 - x, gap >= -1
    sums, end = _nodes(a, b, x, gap, above)

    def terms(s: Array, k: Array, integrand: Array) -> dict[tuple[int, int], Array]:
        moved = scores and (scores[0] + (y * s - x * k), scores[1] - x * (s + k))
        moments = _exponential(a, b, moved)
        orders = {at for i in range(m + 1) for j in range(n + 1) for at in [(i, j), (j, i)]}
        return {at: integrand * moments(*at) for at in sorted(orders)}

    integrals = {at: total * xp.abs(end) for at, total in sums(terms).items()}

    def tail(m: int, n: int) -> Array:
        harmonic = functools.partial(_harmonic, a, b)
        return root * _leibniz(harmonic, lambda i, j: integrals[i, j], m, n) * root

    return tail, above


def _from_nearer_end(a: Array, b: Array, x: Array, y: Array, c: Numeric) -> tuple[Array, ...]:
    """Whether the ends were swapped; a, b and x ≤ 1/2; x (a + b) - a; c √E; and log E."""
    xp, swapped = namespace(a), x > y
    a, b, x = xp.where(swapped, b, a), xp.where(swapped, a, b), xp.minimum(x, y)
    gap = b * x - a * (1 - x)
    vanishes = (x == 0) | (a == math.inf) | (b == math.inf)
    exponent, factor = _root_of_envelope(a, b, x, gap)
    root = xp.where(vanishes, 0, c * (xp.exp(exponent) * factor))
    return swapped, a, b, x, gap, root, 2 * (exponent + xp.log(factor))


def _in_domain(value: Array, a: Array, b: Array, x: Array) -> Array:
    """NaN outside, and where the limit depends on the direction or the shapes' sum overflows."""
    xp = namespace(a)
    has_limit = (a + b > 0) & ((a + b < math.inf) | ((a == math.inf) != (b == math.inf)))
    return xp.where((a >= 0) & (b >= 0) & (x >= 0) & has_limit, value, math.nan)


def _weight(swapped: Array, a: Array, b: Array, x: Array, gap: Array, m: int, n: int) -> Array:
    """The density's derivative, over E / (x y)."""
    moments = _exponential(a, b, _scores(a, b, x, gap) if m + n else ())
    weight = functools.partial(_leibniz, functools.partial(_harmonic, a, b), moments)
    return weight(m, n) if m == n else namespace(a).where(swapped, weight(n, m), weight(m, n))


def _from_weight(
    w: Array, a: Array, b: Array, x: Array, root: Array, c: Numeric, order: int
) -> Array:
    xp, y = namespace(a), 1 - x
    inside = xp.where(xp.abs(w) > 1, (root / (x * y)) * (root * w), (root / (x * y)) * root * w)
    at_end = math.nan if order else xp.where(a == 1, b * c * c, math.inf)
    return xp.where((x == 0) & (a <= 1), at_end, xp.where(root == 0, 0, inside))


def _density(a: Array, b: Array, x: Array, y: Array, c: Array, m: int, n: int) -> Array:
    swapped, a, b, x, gap, root, _ = _from_nearer_end(a, b, x, y, c)
    w = _weight(swapped, a, b, x, gap, m, n)
    return _in_domain(_from_weight(w, a, b, x, root, c, m + n), a, b, x)


def density(a: Array, b: Array, x: Array, y: Array, c: Array, m: int, n: int) -> Array:
    """c² times the density's derivative of order m in a and n in b."""
    return fused_up_to_slopes(_density, m + n)(a, b, x, y, c, m=m, n=n)


def _integral(a: Array, b: Array, x: Array, y: Array, c: Array, m: int, n: int) -> Array:
    xp = namespace(a)
    swapped, a, b, x, gap, root, _ = _from_nearer_end(a, b, x, y, c)
    scores = _scores(a, b, x, gap) if m + n else ()

    def near() -> Array:
        lower, S = _by_series(a, b, x, root, scores, m + n)
        if m + n:
            return xp.where(swapped, -lower(n, m), lower(m, n))
        value = lower(0, 0)
        value = xp.where(swapped, _complement(a, b, x, S, value), value)
        return xp.where(value > 1, 1, value)

    def far() -> Array:
        tail, above = _by_quadrature(a, b, x, gap, root, scores, m, n)
        value = tail(m, n) if m == n else xp.where(swapped, tail(n, m), tail(m, n))
        return xp.where(above == swapped, value, -value if m + n else 1 - value)

    at_end = 0 if m + n else xp.astype(((x > 0) & (gap > 0)) != swapped, a.dtype)
    return _in_domain(xp.where(root == 0, at_end, routines.either(b * x <= 1, near, far)), a, b, x)


def integral(a: Array, b: Array, x: Array, y: Array, c: Array, m: int, n: int) -> Array:
    """c² times the integral's derivative of order m in a and n in b.

    The arrays have one shape. For the integral itself, c is 1.
    """
    kernel = fused_up_to_slopes(_integral, m + n, ndim=1)
    return on_columns(kernel, (a, b, x, y, c), _BLOCK, m + n < 2, m=m, n=n)

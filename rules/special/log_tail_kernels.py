"""The logarithm of a tail F of the gamma or the beta distribution, and its derivatives over F.

The kernels of the incomplete functions give one of the two tails as an envelope times a moderate
factor. If that tail is F, the envelope cancels from each quotient, and so may underflow. If it is
the other one, F is its complement, and is in range.

`of` names the result: "log" for log F, "tail" for a derivative of F in the shapes over F, and
"density" for such a derivative of the density over F.
"""

import math

from rules._internal import routines
from rules.authoring import Array, namespace
from rules.special import incomplete_beta_kernels as beta
from rules.special import incomplete_gamma_kernels as gamma
from rules.special.evaluation import fused_up_to_slopes, is_single, on_columns
from rules.special.gamma_kernels import stirling_limit, stirling_remainder


def _logarithm(is_own: Array, tail: Array, rest: Array, log_tail: Array) -> Array:
    """log F, which is `tail` where `is_own`, and elsewhere `rest`, its complement.

    `log_tail` is a sum of logarithms that may cancel, so it serves only for a small tail.
    """
    xp = namespace(tail)
    own, other = xp.where(is_own, tail, rest), xp.where(is_own, rest, tail)
    small = xp.where(is_own & (tail < 1e-10), log_tail, xp.log(own))
    return xp.where(other < 0.5, gamma._log1p(-other), small)


def _unless_lost(factor: Array, shape: Array) -> Array:
    """NaN in place of a factor that has underflowed, as it may for an extreme shape."""
    lost = (factor < 2.0 ** (-126 if is_single(factor) else -1022)) & (shape > 0)
    return namespace(factor).where(lost, math.nan, factor)


def _log_gamma_envelope(a: Array, x: Array) -> Array:
    xp, s = namespace(a), gamma._log_ratio(a, x)
    small = (a - 1) * xp.log(x) - x - routines.gammaln(xp.where(a > 1, a, 1 + a))
    constant = stirling_remainder(a) + (xp.log(a) + math.log(2 * math.pi)) / 2
    deviance = xp.where(s < 1, a * gamma._excess(s, (x - a) / a), (x - a) - a * s)
    return xp.where(a < stirling_limit(a), small, -deviance - s - constant)


def _of_gamma(a: Array, x: Array, of: str, n: int, upper: bool) -> Array:
    xp, order, envelope = namespace(a), n if of == "tail" else 0, gamma._envelope(a, x)
    is_near, vanishes = x <= 1, (envelope == 0) | (a == math.inf)
    weight = gamma._weight(a, gamma._score(a, x), n) if of == "density" else 0
    density = xp.where(vanishes, 0, envelope * weight)

    def near() -> Array:
        S, total = gamma._series(a, x, order)
        if of != "log" and not upper:
            scaled = total if of == "tail" else weight * xp.where(a > 1, a, 1) * xp.exp(-x) / x
            return scaled / (1 + S)
        Q = gamma._from_series(a, x, S, 1 + S, True)
        Q = _unless_lost(Q, a) if upper else Q
        if of != "log":
            return (-gamma._from_series(a, x, S, total, False) if of == "tail" else density) / Q
        P = gamma._from_series(a, x, S, 1 + S, False)
        log_P = a * xp.log(x) - routines.gammaln(1 + a) + xp.log1p(S)
        log_P = xp.where(a == math.inf, -math.inf, log_P)
        return _logarithm(is_near != upper, P, Q, log_P)

    def far() -> Array:
        totals, above = gamma._quadrature(a, x, {0, order})
        is_own, tail = above == upper, xp.where(vanishes, 0, envelope * totals[0])
        factor = _unless_lost(totals[0], a)
        if of == "log":
            log_tail = _log_gamma_envelope(a, x) + xp.log(factor)
            log_tail = xp.where((a == math.inf) | (x == math.inf), -math.inf, log_tail)
            return _logarithm(is_own, tail, 1 - tail, log_tail)
        if of == "density":
            own = xp.where(x == math.inf, math.nan if n else 1, weight / factor)
            return xp.where(is_own, own, density / (1 - tail))
        other = xp.where(vanishes, 0, -envelope * totals[n] / (1 - tail))
        return xp.where(is_own, xp.where(x == math.inf, math.inf, totals[n] / factor), other)

    return gamma._in_domain(routines.either(is_near, near, far), a, x)


def of_gamma(a: Array, x: Array, of: str, n: int, upper: bool) -> Array:
    """F is P, or with `upper` Q, and n is the order in a. The arrays have one shape."""
    kernel = fused_up_to_slopes(_of_gamma, n, ndim=1)
    return on_columns(kernel, (a, x), gamma._BLOCK, n < 2, of=of, n=n, upper=upper)


def _of_beta(a: Array, b: Array, x: Array, y: Array, of: str, m: int, n: int) -> Array:
    xp = namespace(a)
    swapped, a, b, x, gap, root, log_envelope = beta._from_nearer_end(a, b, x, y, 1)
    i, j = (m, n) if of == "tail" else (0, 0)
    scores, one = beta._scores(a, b, x, gap) if i + j else (), xp.ones_like(a)

    def in_full(factor: Array) -> Array:
        return xp.where(root == 0, 0, root * factor * root)

    def finish(jet: beta.Jet, factor: Array, is_own: Array, rest: Array) -> Array:
        tail, factor = in_full(factor), _unless_lost(factor, xp.minimum(a, b))
        if of == "log":
            return _logarithm(is_own, tail, rest, log_envelope + xp.log(factor))
        if of == "density":
            other = beta._from_weight(weight / rest, a, b, x, root, 1, m + n)
            # The selection keeps XLA from multiplying the two divisors, which could underflow.
            return xp.where(is_own, xp.where(is_own, weight / factor, 0) / (x * (1 - x)), other)
        moved = jet(m, n) if m == n else xp.where(swapped, jet(n, m), jet(m, n))
        return xp.where(is_own, moved / factor, -in_full(moved / rest))

    def near() -> Array:
        jet, S = beta._by_series(a, b, x, one, scores, i + j)
        factor = jet(0, 0)
        rest = xp.where(root == 0, 1, beta._complement(a, b, x, S, in_full(factor)))
        return finish(jet, factor, ~swapped, xp.where(swapped, _unless_lost(rest, a), rest))

    def far() -> Array:
        jet, above = beta._by_quadrature(a, b, x, gap, one, scores, i, j)
        factor = jet(0, 0)
        return finish(jet, factor, above == swapped, 1 - in_full(factor))

    weight = beta._weight(swapped, a, b, x, gap, m, n) if of == "density" else one
    value = routines.either(b * x <= 1, near, far)
    if of == "log":
        is_step = (x == 0) | (a == math.inf) | (b == math.inf)
        step = xp.astype(((x > 0) & (gap > 0)) != swapped, a.dtype)
        value = xp.where(is_step, xp.log(step), value)
    return beta._in_domain(value, a, b, x)


def of_beta(a: Array, b: Array, x: Array, y: Array, of: str, m: int, n: int) -> Array:
    """F is I, y is 1 - x, and m and n are the orders in a and b. The arrays have one shape."""
    kernel = fused_up_to_slopes(_of_beta, m + n, ndim=1)
    return on_columns(kernel, (a, b, x, y), beta._BLOCK, m + n < 2, of=of, m=m, n=n)

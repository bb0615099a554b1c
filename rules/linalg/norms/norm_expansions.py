"""The derivatives of a p-norm beyond its gradient in x.

With y the norm, u = x / y and g = sign(u) |u|^(p-1) the gradient, the Hessian takes v to

    (dg/du [v] - (p - 1) g Re<g, v>) / y

and with e the sum of |u|^p log|u|, dy/dp = y e / p and dg/dp = g (log|u| - (p - 1) e / p).
These formulas are differentiated in turn for higher orders.
"""

import math

from rules._internal import routines
from rules.authoring import (
    Array,
    Numeric,
    conj,
    is_complex,
    namespace,
    real_part,
    strong_product,
    strong_quotient,
)
from rules.base import log, pow
from rules.linalg.norms.norm_kernels import spread


def inner(v: Array, g: Array, axes: tuple[int, ...]) -> Array:
    """Re<g, v>, to which a zero in `v` adds nothing."""
    return routines.accurate_sum(real_part(strong_product(v, conj(g))), axes)


def _signed_power_change(u: Array, q: Numeric, v: Array) -> Array:
    """The derivative along `v` of sign(u) |u|^q. A zero entry is a kink if q ≤ 0."""
    if type(q) is float and q == 1:
        return v
    xp = namespace(u)
    a = xp.abs(u)
    if is_complex(u):
        phase = strong_quotient(u, a)
        v = v + (q - 1) * phase * (conj(phase) * v).real
    else:
        v = q * v
    return strong_product(v, xp.where((a == 0) & (q <= 0), 0, pow(a, q - 1)))


class Expansion:
    """The Hessian of the norm at `x`, and the derivatives of the norm and its gradient in p.

    At y = 0, p = 0 and infinite p the formulas do not apply, so they run on dummy values there and
    their result is discarded.
    """

    def __init__(self, x: Array, p: Numeric, y: Array, g: Array, axes: tuple[int, ...]) -> None:
        self.xp = xp = namespace(x)
        self.x, self.g, self.axes = x, g, axes
        piecewise = (p == 0) | (abs(p) == math.inf)
        self.flat = (y == 0) | piecewise
        self.p = (2.0 if piecewise else p) if type(p) is float else xp.where(piecewise, 2.0, p)
        self.y = xp.where(y == 0, 1, y)
        self.u = strong_quotient(x, spread(self.y, xp.abs(x)))

    def hessian_product(self, v: Array) -> Array:
        xp, x, p, g = self.xp, self.x, self.p, self.g
        change = _signed_power_change(self.u, p - 1, v) - (p - 1) * g * inner(v, g, self.axes)
        # Where the norm is the modulus of the largest entries, it curves as their phases move.
        by_phases = (
            strong_product(xp.abs(g), _signed_power_change(x, 0.0, v)) if is_complex(x) else 0
        )
        return xp.where(self.flat, by_phases, strong_quotient(change, self.y))

    def dy_dp(self) -> Array:
        _, e = self._log_u_and_e()
        return self.xp.where(self.flat, 0, self.y * (e / self.p))

    def dg_dp(self) -> Array:
        log_u, e = self._log_u_and_e()
        return self.xp.where(self.flat, 0, self.g * (log_u - (self.p - 1) / self.p * e))

    def _log_u_and_e(self) -> tuple[Array, Array]:
        size = self.xp.abs(self.u)
        size = self.xp.where(size == 0, 1, size)
        log_u = log(size)
        return log_u, routines.accurate_sum(strong_product(pow(size, self.p), log_u), self.axes)

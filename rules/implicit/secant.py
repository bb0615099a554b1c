"""The secant method, for a fixed point whose entries are separate equations.

Anderson's acceleration learns one rate with each step, and such a batch has one for each entry.
"""

from typing import Any, NamedTuple

from rules._internal import routines
from rules.authoring import Array, branch
from rules.implicit.vectors import Outcome, largest
from rules.implicit.verification import ROUNDING, Residual
from rules.linalg.iterative.loops import loop, nonzero

_STEPS = 100
_GROWTH = 8
"""How much longer a step gets if rounding hid its effect, or shorter if f was not finite."""


class _State(NamedTuple):
    x: Array
    r: Array
    dx: Array
    done: Array
    count: Any
    going: Array


def is_separable(residual: Residual, x: Array, r: Array) -> Array:
    """Whether two probes agree on a diagonal Jacobian."""
    xp, eps, weights = residual.packing.xp, residual.packing.eps, residual.packing.pattern(1)
    size = abs(x) + abs(r)
    plain, weighted = (residual(x + eps ** (1 / 3) * size * w) - r for w in (1, weights))
    return xp.all(abs(weighted - weights * plain) <= abs(plain) / 16 + 4 * ROUNDING * eps * size)


def secant(residual: Residual, first: Outcome, escaped: Array, tol: float, limit: int) -> Outcome:
    """It goes on from the outcome of plain iteration, and keeps each entry's best point.

    An entry that has `escaped` from near its start may only follow its residual, and not leap.
    """
    xp, eps = residual.packing.xp, residual.packing.eps
    r = residual(first.x)
    applies = ~first.converged & is_separable(residual, first.x, r)
    limit = xp.clip(xp.zeros_like(largest(r)) + (first.steps + _STEPS), max=float(limit))

    def step(s: _State) -> _State:
        x = s.x + s.dx
        r = residual(x)
        finite = xp.isfinite(r)
        better = (
            ((abs(r) < abs(s.r)) | (escaped & (routines.unit(r) == routines.unit(s.r))))
            & finite
            & ~s.done
        )
        informs = abs(r - s.r) > ROUNDING * eps * xp.maximum(abs(x), abs(s.x))
        slope = nonzero((r - s.r) / nonzero(x - s.x))
        x, r = xp.where(better, x, s.x), xp.where(better, r, s.r)
        dx = -r / slope
        # After a failure, the same step would fail again, and the slope may be from far away.
        dx = xp.where(better | (abs(dx) < abs(s.dx)), dx, -s.dx / 2)
        dx = xp.where(better | (abs(dx) * _GROWTH**2 > abs(s.dx)), dx, s.dx / _GROWTH)
        dx = xp.where(finite, xp.where(informs, dx, _GROWTH * s.dx), s.dx / _GROWTH)
        leash = xp.maximum(abs(x - residual.start) / 4, abs(r))
        tame = routines.unit(r) * xp.where(
            routines.unit(dx) == routines.unit(r), xp.minimum(abs(dx), leash), leash
        )
        dx = xp.where(escaped, tame, dx)
        done = s.done | (abs(r) <= eps * abs(x)) | (abs(dx) <= eps * abs(x))
        going = ~xp.all(done) & (s.count + 1 < limit)
        return _State(x, r, xp.where(done, 0, dx), done, s.count + 1, going)

    s = loop(step, _State(first.x, r, r, r == 0, first.steps, applies & (first.steps < limit)))

    def holds() -> Array:
        return applies & residual.holds(s.x, s.r, tol) & ~residual.fades(s.x, s.r)

    return Outcome(s.x, branch(~applies, lambda: applies, holds), s.count, largest(s.r))

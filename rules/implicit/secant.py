"""The secant method, for a fixed point whose entries are separate equations.

Anderson acceleration learns one rate of convergence per step. Separate equations, such as a batch
of scalar ones, each have their own rate, so it would need as many steps as there are entries.
"""

from typing import Any, NamedTuple

from rules._internal import routines
from rules.authoring import Array, branch
from rules.implicit.iteration import ESCAPE_STEPS
from rules.implicit.vectors import DIFFERENCE, Outcome, largest
from rules.implicit.verification import ROUNDING, Residual
from rules.linalg.iterative.loops import loop, nonzero

_STEPS = 100
"""The most that it takes, before acceleration has its chance."""

_GROWTH = 8
"""How much longer a step gets if rounding hid its effect, or shorter if f was not finite."""

_AGREEMENT, _PROBE_ROUNDINGS = 16, 4
"""Two probes agree if they differ by a sixteenth, plus the rounding of their four residuals."""


class _State(NamedTuple):
    x: Array
    r: Array
    dx: Array
    done: Array
    count: Any
    going: Array


def is_separable(residual: Residual, x: Array, r: Array) -> Array:
    """Whether the Jacobian is diagonal, by finite differences along two directions."""
    xp, eps, weights = residual.packing.xp, residual.packing.eps, residual.packing.pattern(1)
    size = abs(x) + abs(r)
    plain, weighted = (residual(x + eps**DIFFERENCE * size * w) - r for w in (1, weights))
    return xp.all(
        abs(weighted - weights * plain)
        <= abs(plain) / _AGREEMENT + _PROBE_ROUNDINGS * ROUNDING * eps * size
    )


def secant(residual: Residual, first: Outcome, escaped: Array, tol: float, limit: int) -> Outcome:
    """Continue from `first`, the outcome of plain iteration, and keep each entry's best point.

    An entry that has `escaped` from an unstable fixed point is limited as in `accelerate`.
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
        longest = xp.maximum(abs(x - residual.start) / ESCAPE_STEPS, abs(r))
        limited = routines.unit(r) * xp.where(
            routines.unit(dx) == routines.unit(r), xp.minimum(abs(dx), longest), longest
        )
        dx = xp.where(escaped, limited, dx)
        done = s.done | (abs(r) <= eps * abs(x)) | (abs(dx) <= eps * abs(x))
        going = ~xp.all(done) & (s.count + 1 < limit)
        return _State(x, r, xp.where(done, 0, dx), done, s.count + 1, going)

    s = loop(step, _State(first.x, r, r, r == 0, first.steps, applies & (first.steps < limit)))

    def holds() -> Array:
        return applies & residual.holds(s.x, s.r, tol) & ~residual.fades(s.x, s.r)

    return Outcome(s.x, branch(~applies, lambda: applies, holds), s.count, largest(s.r))

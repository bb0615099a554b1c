"""Anderson's acceleration, for an iteration that crawls or diverges.

With r = f(x) - x, and the last few changes in x and r as the rows of dX and dR, the step is
r - c (dX + dR), where c dR is nearest to r. Each entry is weighted by its own size.
"""

from typing import Any, NamedTuple

from rules import linalg
from rules.authoring import Array, branch, matmul, namespace
from rules.implicit.vectors import Outcome, largest
from rules.implicit.verification import ROUNDING, Residual
from rules.linalg.iterative.loops import loop, nonzero

_MEMORY = 24

_WAIT = 4
"""After so many steps without gain, and then twice as many, the point is tested."""

_SETBACK = 10
"""A step is taken unless the residual is this many times the least so far."""


class _State(NamedTuple):
    x: Array
    r: Array
    dX: Array
    dR: Array
    reach: Array
    """The share of the step that is tried."""
    gain: Array
    """The largest ratio of an error to its residual that has been seen."""
    peak: Array
    """The largest residual of each entry."""
    least: Array
    idle: Array
    """Steps since the residual last halved."""
    wait: Array
    count: Any
    converged: Array
    going: Array


def _pushed(rows: Array, row: Array, keep: Array) -> Array:
    xp = namespace(rows)
    return xp.where(keep, xp.concat([row[None], rows[:-1]]), rows)


def accelerate(
    residual: Residual,
    first: Outcome,
    escaped: Array,
    tol: float,
    limit: int,
) -> Outcome:
    """It goes on from the outcome of plain iteration.

    An entry that has `escaped` from near its start may only follow its residual, and not leap.
    """
    packing, start = residual.packing, residual.start
    xp, eps, x = packing.xp, packing.eps, first.x
    norm, r = xp.linalg.vector_norm, residual(x)
    floor = ROUNDING * abs(residual.f(x * (1 + ROUNDING * eps * packing.signs())) - x - r)
    size = nonzero(abs(x) + abs(r) + floor / eps)

    def step(s: _State) -> _State:
        # Through the normal equations, a sharded batch is summed over and not gathered.
        inverse = linalg.pinv(matmul(s.dR, s.dR.mT), rtol=8 * eps)
        c = matmul((s.r / size)[None], s.dR.mT, inverse)
        dx = s.reach * (s.r - size * matmul(c, s.dX + s.dR)[0])
        leash = abs(s.x - start) / 4
        tame = xp.where(dx * s.r > 0, xp.minimum(xp.maximum(dx, -leash), leash), s.r)
        x = s.x + xp.where(escaped, tame, dx)
        r = residual(x)
        dx, dr = (x - s.x) / size, (r - s.r) / size
        length, merit = norm(dr), norm(r / size)
        finite = xp.isfinite(merit) & xp.isfinite(length)
        informs, accepted = finite & (length > 0), finite & (merit <= _SETBACK * s.least)
        dX, dR = (_pushed(M, d / nonzero(length), informs) for M, d in ((s.dX, dx), (s.dR, dr)))
        gain = xp.where(informs, xp.maximum(s.gain, norm(dX[0])), s.gain)
        x, r = xp.where(accepted, x, s.x), xp.where(accepted, r, s.r)
        scale, halved = abs(x) + eps * size, merit < s.least / 2
        # Once little is left and nothing is gained, it may be rounding. Asking costs many steps.
        idle = xp.where(halved, 0, s.idle + 1)
        asks = s.going & (idle >= s.wait) & (largest(r / size) <= eps**0.5)
        wait = xp.where(asks, 2 * idle, xp.where(halved, _WAIT, s.wait))
        asks = asks | (xp.all(gain * abs(r) <= tol * scale) & xp.any(dR != 0))
        converged = branch(~asks, lambda: asks, lambda: asks & residual.holds(x, r, tol))
        # An entry that only drifts ends where its steps are lost in rounding, and is no solution.
        peak = xp.maximum(s.peak, abs(r))
        converged = converged & ~xp.any(
            (ROUNDING * eps * abs(x - first.x) > peak) & (abs(x) > 4 * size)
        )
        going = ~converged & (s.count + 1 < limit) & (s.reach > eps)
        reach = xp.where(accepted, xp.ones_like(s.reach), s.reach / 4)
        least = xp.where(halved, merit, s.least)
        return _State(
            x, r, dX, dR, reach, gain, peak, least, idle, wait, s.count + 1, converged, going
        )

    empty, merit = xp.stack([xp.zeros_like(x)] * min(_MEMORY, packing.size)), norm(r / size)
    one, going = xp.ones_like(merit), ~first.converged & xp.isfinite(merit)
    ending = first.steps, first.converged, going
    s = loop(
        step,
        _State(x, r, empty, empty, one, one, abs(r), merit, 0 * one, _WAIT * one, *ending),
    )
    return Outcome(s.x, s.converged & ~residual.fades(s.x, s.r), s.count, largest(s.r))

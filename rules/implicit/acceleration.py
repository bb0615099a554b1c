"""Anderson acceleration, for a fixed-point iteration that is slow or diverges.

With r = f(x) - x, and the last few changes in x and r as the rows of dX and dR, the step is
r - c (dX + dR), where c dR is nearest to r. Each entry is weighted by its own size.
"""

from typing import Any, NamedTuple

from rules import linalg
from rules.authoring import Array, branch, matmul, namespace
from rules.implicit.iteration import ESCAPE_STEPS
from rules.implicit.vectors import MEDIUM, Outcome, largest
from rules.implicit.verification import ROUNDING, Residual
from rules.linalg.iterative.loops import loop, nonzero

_MEMORY = 24
"""How many earlier steps are kept."""

_WAIT = 4
"""After so many steps without gain the point is tested, and then after ever longer waits."""

_GAIN, _LONGER = 2, 2
"""A gain divides the residual by the first. The second multiplies the wait after each test."""

_SHORTER = 4
"""A step that was refused is tried again this many times shorter."""

_RANK_CUTOFF = 8
"""In units of eps, the relative size below which a singular value of dR dRᵀ is dropped."""

_DRIFTED = 4
"""An entry that has grown to this many times its first size may only have drifted."""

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
    stalled: Array
    """Steps since the residual last halved."""
    wait: Array
    count: Any
    converged: Array
    going: Array


def _pushed(rows: Array, row: Array, keep: Array) -> Array:
    """The history with a new first row and without its last, if `keep` is set."""
    xp = namespace(rows)
    return xp.where(keep, xp.concat([row[None], rows[:-1]]), rows)


def accelerate(
    residual: Residual,
    first: Outcome,
    escaped: Array,
    tol: float,
    limit: int,
) -> Outcome:
    """Continue from `first`, the outcome of plain iteration.

    An entry that has `escaped` from an unstable fixed point moves only in the direction of its
    residual, and by a limited step, or else it would be led back to that point.
    """
    packing, start = residual.packing, residual.start
    xp, eps, x = packing.xp, packing.eps, first.x
    norm, r = xp.linalg.vector_norm, residual(x)
    floor = ROUNDING * abs(residual.f(x * (1 + ROUNDING * eps * packing.signs())) - x - r)
    size = nonzero(abs(x) + abs(r) + floor / eps)

    def step(s: _State) -> _State:
        # Through the normal equations, a sharded batch is summed over and not gathered.
        inverse = linalg.pinv(matmul(s.dR, s.dR.mT), rtol=_RANK_CUTOFF * eps)
        c = matmul((s.r / size)[None], s.dR.mT, inverse)
        dx = s.reach * (s.r - size * matmul(c, s.dX + s.dR)[0])
        longest = abs(s.x - start) / ESCAPE_STEPS
        limited = xp.where(dx * s.r > 0, xp.minimum(xp.maximum(dx, -longest), longest), s.r)
        x = s.x + xp.where(escaped, limited, dx)
        r = residual(x)
        dx, dr = (x - s.x) / size, (r - s.r) / size
        length, merit = norm(dr), norm(r / size)
        finite = xp.isfinite(merit) & xp.isfinite(length)
        informs, accepted = finite & (length > 0), finite & (merit <= _SETBACK * s.least)
        dX, dR = (_pushed(M, d / nonzero(length), informs) for M, d in ((s.dX, dx), (s.dR, dr)))
        gain = xp.where(informs, xp.maximum(s.gain, norm(dX[0])), s.gain)
        x, r = xp.where(accepted, x, s.x), xp.where(accepted, r, s.r)
        scale, halved = abs(x) + eps * size, merit < s.least / _GAIN
        # A small residual that stays may be rounding. The test costs many steps, so it is rare.
        stalled = xp.where(halved, 0, s.stalled + 1)
        is_due = s.going & (stalled >= s.wait) & (largest(r / size) <= eps**MEDIUM)
        wait = xp.where(is_due, _LONGER * stalled, xp.where(halved, _WAIT, s.wait))
        is_due = is_due | (xp.all(gain * abs(r) <= tol * scale) & xp.any(dR != 0))
        converged = branch(~is_due, lambda: is_due, lambda: is_due & residual.holds(x, r, tol))
        # An entry that only drifts ends where its steps are lost in rounding, and is no solution.
        peak = xp.maximum(s.peak, abs(r))
        converged = converged & ~xp.any(
            (ROUNDING * eps * abs(x - first.x) > peak) & (abs(x) > _DRIFTED * size)
        )
        going = ~converged & (s.count + 1 < limit) & (s.reach > eps)
        reach = xp.where(accepted, xp.ones_like(s.reach), s.reach / _SHORTER)
        least = xp.where(halved, merit, s.least)
        return _State(
            x, r, dX, dR, reach, gain, peak, least, stalled, wait, s.count + 1, converged, going
        )

    empty, merit = xp.stack([xp.zeros_like(x)] * min(_MEMORY, packing.size)), norm(r / size)
    one, going = xp.ones_like(merit), ~first.converged & xp.isfinite(merit)
    ending = first.steps, first.converged, going
    s = loop(
        step,
        _State(x, r, empty, empty, one, one, abs(r), merit, 0 * one, _WAIT * one, *ending),
    )
    return Outcome(s.x, s.converged & ~residual.fades(s.x, s.r), s.count, largest(s.r))

"""Plain iteration, with an estimate of each entry's error.

Steps come in windows. If they shrink by r from one window to the next, then about
WINDOW × step × √r / (1 - r) is still to come. r is that of the entry that is furthest from its
tolerance, or an entry's own if that entry moves steadily. So a small step passes for a small error
only if the steps have been shrinking.

An entry's scale is its size, plus that of the terms that it is computed from. The latter is
measured, by nudging the argument. That keeps a small member of a batch apart from a large one, and
gives a scale to an entry in which terms cancel.
"""

import functools
from typing import Any, NamedTuple

from rules.authoring import Array, namespace, routines
from rules.implicit.vectors import Function, Outcome, Packing, largest
from rules.linalg.iterative.loops import loop

WINDOW = 8


_NUDGE = 256
"""In units of eps."""


class _State(NamedTuple):
    x: Array
    step: Array
    move: Array
    """Over the whole window."""
    steady: Array
    terms: Array
    peak: Array
    """It gives a scale to an entry whose limit is 0."""
    sped: Array
    """In how many windows each entry has gathered speed."""
    best: Array
    least: Array
    """The residual at `best`."""
    worst: Array
    """The largest step, as a share of its entry's scale."""
    pace: Array
    patience: Array
    """How much more than the estimate passes for rounding. It grows while nothing is gained."""
    count: Any
    converged: Array
    going: Array


def _judged(s: _State, before: Array, x: Array, nudged: Array, settings: tuple) -> _State:
    """The state after a window, whose last step was from `before` to `x`."""
    xp, (tol, eps, limit, trial, waits) = namespace(x), settings
    step, move, size = abs(x - before), abs(x - s.x), abs(x)
    # A jump in f, or the edge of its domain, says nothing of the terms.
    terms = xp.minimum(abs(nudged - x) / (_NUDGE * eps), xp.max(size))
    terms, peak = xp.maximum(xp.where(terms >= 0, terms, 0), s.terms / 2), xp.maximum(s.peak, size)
    scale = size + terms + eps * peak + float(xp.finfo(x.dtype).smallest_normal)
    share, floor = step / scale, 8 * eps * scale
    worst = xp.max(share)

    rate = xp.clip(xp.where(s.worst > 0, worst / s.worst, 1), max=1 - 1e-4)
    close = share <= tol / (1 + WINDOW * rate**0.5 / (1 - rate))

    # A geometric decay by q has these two ratios at about 1 - 8 (1 - q) and 1 - 3.5 (1 - q).
    r, straightness = step / s.step, WINDOW * step / move
    straight = abs(straightness - 1) < 0.25
    steady = (abs(r - 2.3 * straightness + 1.3) < 0.1) & straight & (move > floor)
    # Among many entries, a few look so by chance, but not twice.
    slow = steady & s.steady
    close = close & ~(slow & (WINDOW * share > tol * (1 - r)))
    jitters = (xp.maximum(step, move) <= 8 * floor) & ~straight
    close = close | jitters | ((step <= s.patience * floor) & ~slow)

    residual, pace = xp.max(step), xp.sum(step * ~close)
    finite, count = xp.isfinite(residual), s.count + WINDOW
    converged = xp.all(close) & finite
    # An entry that gathers speed is leaving an unstable point, to which acceleration would return.
    speeds = (move > s.move + floor) & straight & ~close
    escapes = xp.any(speeds) & waits & (2 * count < limit)
    stalls = (pace > 0.75 * s.pace) & ((worst > _NUDGE * eps) | (count > trial + 100))
    better = residual < s.least
    going = finite & ~converged & ~(stalls & (count >= trial) & ~escapes) & (count < limit)
    return _State(
        *(x, step, move, steady, terms, peak, s.sped + speeds),
        *(xp.where(better, before, s.best), xp.where(better, residual, s.least), worst, pace),
        xp.where((pace >= 0.99 * s.pace) & (s.patience < 256), 2 * s.patience, s.patience),
        *(count, converged, going),
    )


@functools.cache
def _judge(settings: tuple) -> Any:
    return routines.fused(functools.partial(_judged, settings=settings))


def iterate(
    f: Function, x: Array, packing: Packing, tol: float, limit: int, linear: bool
) -> tuple[Outcome, Array]:
    """It gives up early if it crawls or diverges, and then returns its best point.

    A map that is not `linear` may have several fixed points, and gets longer to find its own.
    Beside the outcome come flags for the entries that have left an unstable one.
    """
    xp, eps, on_vectors = packing.xp, packing.eps, packing.on_vectors(f)
    judge = _judge((tol, eps, limit, min(24 if linear else 200, limit // 4), not linear))
    signs = packing.signs() * (_NUDGE * eps)

    def window(s: _State) -> _State:
        _, arrays = routines.while_loop(
            lambda inner: inner[0] < s.count + WINDOW - 1,
            lambda inner: (inner[0] + 1, f(inner[1])),
            (s.count, packing.split(s.x)),
        )
        before = packing.join(arrays)
        after = packing.join(f(arrays))
        nudged = on_vectors(before * (1 + xp.where(after > s.x, signs, -signs)))
        return judge(s, before, after, nudged)

    # A start that solves the equation is kept, even if the point repels.
    step = abs(on_vectors(x) - x)
    solved, infinite = xp.all(step <= 4 * eps * abs(x)), xp.full_like(step[0], xp.inf)
    zeros, one = xp.zeros_like(x), xp.ones_like(infinite)
    start = _State(
        *(
            x,
            step,
            step + xp.inf,
            step >= 0,
            zeros,
            abs(x),
            zeros,
            x,
            largest(step),
            0 * one,
            infinite,
            one,
        ),
        *(0, solved, ~solved & xp.isfinite(largest(step))),
    )
    s = loop(window, start)
    escaped = (s.sped >= 8) & xp.isfinite(s.pace) & (2 * s.count < limit)
    x = xp.where(s.converged | xp.any(escaped), s.x, s.best)
    return Outcome(x, s.converged, s.count, s.least), escaped

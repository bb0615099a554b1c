"""Plain iteration, with an estimate of each entry's error.

Steps come in windows. If an entry's steps shrink by q each, then r = WINDOW × its last step / its
whole move says how near q is to 1, and about WINDOW × step / (1 - r) is still to come. So a small
step passes for a small error only if the steps have been shrinking.

What rounding does to an entry is measured, by moving the argument a few units in the last place.
That keeps a small member of a batch apart from a large one.
"""

import functools
from typing import Any, NamedTuple

from rules.authoring import Array, namespace, routines
from rules.implicit.vectors import Function, Outcome, Packing, largest, loop

WINDOW = 8


class _State(NamedTuple):
    x: Array
    floor: Array
    """How far rounding alone moves each entry."""
    peak: Array
    """It gives a scale to an entry whose limit is 0."""
    drifting: Array
    move: Array
    sped: Array
    """In how many windows each entry has gathered speed."""
    best: Array
    least: Array
    """The residual at `best`."""
    pace: Array
    patience: Array
    count: Any
    converged: Array
    going: Array


def _judged(s: _State, before: Array, x: Array, probe: Array, settings: tuple) -> _State:
    """The state after a window, whose last step was from `before` to `x`."""
    xp, (tol, eps, limit, trial, waits) = namespace(x), settings
    step, move, size = abs(x - before), abs(x - s.x), abs(x)
    floor = xp.maximum(xp.maximum(4 * abs(probe - x), s.floor / 4), 4 * eps * size)
    peak, stride = xp.maximum(s.peak, size), WINDOW * step
    # This is stride / (1 - r) ≤ allowed, with 1 - r at least 1e-4.
    allowed = tol * (size + eps * peak)
    close = (stride <= 1e-4 * allowed) | (stride <= allowed * (1 - stride / move))
    close = close & (move <= 100 * allowed)
    drifting = (move > floor) & (2 * move > stride) & (move < 2 * stride)
    close = close | ((step <= s.patience * floor) & ~(drifting & s.drifting))

    residual, pace = xp.max(step), xp.sum(xp.where(close, 0, step))
    finite, count = xp.isfinite(residual), s.count + WINDOW
    converged = xp.all(close) & finite
    # An entry that gathers speed is leaving an unstable point, to which acceleration would return.
    speeds = drifting & (move > s.move + floor) & ~close
    escapes = xp.any(speeds) & waits & (2 * count < limit)
    crawls = (count >= trial) & (pace > 0.75 * s.pace) & ~escapes
    better = residual < s.least
    return _State(
        *(x, floor, peak, drifting, move, s.sped + speeds, xp.where(better, before, s.best)),
        *(xp.where(better, residual, s.least), pace),
        xp.where((pace >= s.pace) & (s.patience < 64), 2 * s.patience, s.patience),
        *(count, converged, finite & ~converged & ~crawls & (count < limit)),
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
    nudges = 1 + 4 * eps * packing.signs(), 1 - 4 * eps * xp.ones_like(x)

    def window(s: _State) -> _State:
        _, arrays = routines.while_loop(
            lambda inner: inner[0] < s.count + WINDOW - 1,
            lambda inner: (inner[0] + 1, f(inner[1])),
            (s.count, packing.split(s.x)),
        )
        before = packing.join(arrays)
        after = packing.join(f(arrays))
        probe = on_vectors(before * xp.where(after > before, *nudges))
        return judge(s, before, after, probe)

    # A start that solves the equation is kept, even if the point repels.
    step = abs(on_vectors(x) - x)
    solved, infinite = xp.all(step <= 4 * eps * abs(x)), xp.full_like(step[0], xp.inf)
    start = _State(
        *(
            x,
            0 * step,
            abs(x),
            step >= 0,
            step + xp.inf,
            xp.zeros_like(x),
            x,
            largest(step),
            infinite,
            xp.ones_like(infinite),
        ),
        *(0, solved, ~solved & xp.isfinite(largest(step))),
    )
    s = loop(window, start)
    escaped = (s.sped >= 8) & xp.isfinite(s.pace) & (2 * s.count < limit)
    x = xp.where(s.converged | xp.any(escaped), s.x, s.best)
    return Outcome(x, s.converged, s.count, s.least), escaped

"""Fixed-point iteration, x ← f(x), with an estimate of each entry's error.

Convergence is tested once per window of `WINDOW` steps. If the steps shrink by a ratio r from one
window to the next, the remaining error is about WINDOW × step × √r / (1 - r). r is measured on the
entry that is furthest from its tolerance, and an entry that decays steadily must also pass with its
own r. So a small step counts as a small error only if the steps have been shrinking. A slow mode
can still hide behind a fast one, so with no tolerance the iteration runs until only rounding is
left.

Each entry is judged on its own scale: its size, plus that of the terms from which f computes it.
The terms are measured by perturbing the argument. So a small batch element is not judged beside a
large one, and an entry in which terms cancel still has a scale.
"""

import functools
from typing import Any, NamedTuple

from rules._internal import routines
from rules.authoring import Array, namespace
from rules.implicit.vectors import Function, Outcome, Packing, largest
from rules.implicit.verification import ROUNDING
from rules.linalg.iterative.loops import loop

WINDOW = 8
"""The number of steps between two tests of convergence."""

_NUDGE = 256
"""In units of eps, the relative change in x by which the terms are measured."""

_SLOWEST = 1 - 1e-4
"""The rate per window that is assumed where the steps do not shrink."""

_STRAIGHT = 0.25
"""An entry moves straight if its last step is within this share of its window's mean step."""

_DECAY_SLOPE, _DECAY_SLACK = 8 / 3.5, 0.1
"""In a geometric decay by q, the last step is about 1 - 8 (1 - q) times the one a window before,
and 1 - 3.5 (1 - q) times the mean step. An entry whose two ratios fit that moves steadily."""

_JITTER = 16
"""An entry that goes to and fro within so many rounding errors has converged."""

_DRIFT = 2
"""Over a whole window, jitter may move an entry this many times as far as in one step."""

_MOST_PATIENCE, _PATIENCE_GROWTH = 512, 2
"""`_JITTER` grows by this factor with each window that gains nothing, up to this limit."""

_TERMS_DECAY = 2
"""The estimate of an entry's terms may fall by this factor in a window, as one probe may cancel."""

_NO_GAIN, _CRAWL = 0.99, 0.75
"""Ratios of a window's steps to those before, above which it gains nothing, or too little."""

_TRIAL, _LINEAR_TRIAL, _GRACE = 200, 24, 100
"""Steps before a slow nonlinear or linear iteration is given up, and more if it is nearly done."""

_TRIAL_PARTS, _ESCAPE_PARTS = 4, 2
"""A trial lasts at most a quarter of the allowed steps, and an escape at most half."""

ESCAPE_STEPS = 4
"""A faster method moves an escaping entry by at most its distance from the start, over this."""

_ESCAPE_WINDOWS = 8
"""An entry that has gathered speed in so many windows is leaving an unstable point."""


class _State(NamedTuple):
    x: Array
    step: Array
    """The size of each entry's last step."""
    move: Array
    """How far each entry moved over the whole window."""
    steady: Array
    """Which entries decayed geometrically in this window."""
    terms: Array
    """The size of the terms from which f computes each entry."""
    peak: Array
    """The largest size that each entry has had, which is the scale of one whose limit is 0."""
    sped: Array
    """In how many windows each entry has gathered speed."""
    best: Array
    """The point with the least residual so far."""
    least: Array
    """The residual at `best`."""
    worst: Array
    """The largest step, as a share of its entry's scale."""
    pace: Array
    """The sum of the steps of the entries that have not converged."""
    patience: Array
    """How many rounding errors count as jitter. It grows while nothing is gained."""
    count: Any
    converged: Array
    going: Array


def _judged(s: _State, before: Array, x: Array, nudged: Array, settings: tuple) -> _State:
    """The state after a window, whose last step was from `before` to `x`."""
    xp, (tol, eps, limit, trial, waits) = namespace(x), settings
    step, move, size = abs(x - before), abs(x - s.x), abs(x)
    # A jump in f, or the edge of its domain, says nothing of the terms.
    terms = xp.minimum(abs(nudged - x) / (_NUDGE * eps), xp.max(size))
    terms, peak = (
        xp.maximum(xp.where(terms >= 0, terms, 0), s.terms / _TERMS_DECAY),
        xp.maximum(s.peak, size),
    )
    scale = size + terms + eps * peak + float(xp.finfo(x.dtype).smallest_normal)
    share, floor = step / scale, ROUNDING * eps * scale
    worst = xp.max(share)

    rate = xp.clip(xp.where(s.worst > 0, worst / s.worst, 1), max=_SLOWEST)
    close = share <= tol / (1 + WINDOW * rate**0.5 / (1 - rate))

    r, straightness = step / s.step, WINDOW * step / move
    straight = abs(straightness - 1) < _STRAIGHT
    steady = (
        (abs(r - 1 - _DECAY_SLOPE * (straightness - 1)) < _DECAY_SLACK) & straight & (move > floor)
    )
    # Among many entries, a few look steady by chance, but not twice in a row.
    slow = steady & s.steady
    close = close & ~(slow & (WINDOW * share > tol * (1 - r)))
    # Rounding does not carry an entry one way, as a slow mode does.
    noise = xp.maximum(step, move / _DRIFT) <= s.patience * floor
    close = close | (step <= floor) | (noise & ~straight)

    residual, pace = largest(step), xp.sum(step * ~close)
    finite, count = xp.isfinite(residual), s.count + WINDOW
    converged = xp.all(close) & finite
    # An entry that gathers speed is leaving an unstable point, to which acceleration would return.
    speeds = (move > s.move + floor) & straight & ~close
    escapes = xp.any(speeds) & waits & (_ESCAPE_PARTS * count < limit)
    stalls = (pace > _CRAWL * s.pace) & ((worst > _NUDGE * eps) | (count > trial + _GRACE))
    better = residual < s.least
    going = finite & ~converged & ~(stalls & (count >= trial) & ~escapes) & (count < limit)
    return _State(
        *(x, step, move, steady, terms, peak, s.sped + speeds),
        *(xp.where(better, before, s.best), xp.where(better, residual, s.least), worst, pace),
        xp.clip(
            xp.where(pace >= _NO_GAIN * s.pace, _PATIENCE_GROWTH, 1) * s.patience,
            max=float(_MOST_PATIENCE),
        ),
        *(count, converged, going),
    )


@functools.cache
def _judge(settings: tuple) -> Any:
    return routines.jit(functools.partial(_judged, settings=settings))


def iterate(
    f: Function, x: Array, packing: Packing, tol: float, limit: int, linear: bool
) -> tuple[Outcome, Array]:
    """Iterate f from x. If that is too slow or diverges, stop early and return the best point.

    A map that is not `linear` may have several fixed points, so it gets more steps to find the one
    that x leads to. The second result flags the entries that are leaving an unstable fixed point.
    """
    xp, eps, on_vectors = packing.xp, packing.eps, packing.on_vectors(f)
    trial = min(_LINEAR_TRIAL if linear else _TRIAL, limit // _TRIAL_PARTS)
    judge = _judge((tol, eps, limit, trial, not linear))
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
    solved, infinite = xp.all(step <= ROUNDING * eps * abs(x)), xp.full_like(step[0], xp.inf)
    zeros, one = xp.zeros_like(x), xp.ones_like(infinite)
    start = _State(
        x=x,
        step=step,
        move=step + xp.inf,
        steady=step >= 0,
        terms=zeros,
        peak=abs(x),
        sped=zeros,
        best=x,
        least=largest(step),
        worst=0 * one,
        pace=infinite,
        patience=_JITTER * one,
        count=0,
        converged=solved,
        going=~solved & xp.isfinite(largest(step)),
    )
    s = loop(window, start)
    escaped = (s.sped >= _ESCAPE_WINDOWS) & xp.isfinite(s.pace) & (_ESCAPE_PARTS * s.count < limit)
    x = xp.where(s.converged | xp.any(escaped), s.x, s.best)
    return Outcome(x, s.converged, s.count, s.least), escaped

"""Checking the answer of a user's solver, and polishing one that is nearly right."""

from typing import Any, NamedTuple

from rules.authoring import Array, branch
from rules.implicit.jacobians import Linearize
from rules.implicit.problems import Problem
from rules.implicit.vectors import DIFFERENCE, MEDIUM, Outcome, largest
from rules.implicit.verification import ROUNDING, SLACK, Residual
from rules.linalg.iterative.loops import loop, nonzero

_START_ROUNDINGS = 4
"""A user's answer passes if the residual changes sign within so many roundings of the start."""

_NEAR = 1 / 32
"""Polishing may move an answer by this share of its size, or of its distance from the start."""

_STEPS, _PRODUCTS = 8, 1000
"""The most steps of Newton's method that polishing takes, and the most products for one."""

_INEXACT = 0.1
"""A step tells the error only if its linear equation holds to this share."""


class _State(NamedTuple):
    x: Array
    r: Array
    error: Array
    count: Any
    going: Array


def _passes(residual: Residual, x: Array, r: Array, share: float) -> Array:
    exact = residual.holds(x, r, 0.0)

    def near() -> Array:
        bracket = _START_ROUNDINGS * ROUNDING * residual.packing.eps * abs(residual.start)
        holds = residual.holds(x, r, share / SLACK, bracket)
        return exact | (holds & ~residual.is_far(x, r, share))

    return branch(exact, lambda: exact, near) & ~residual.fades(x, r)


def checked(problem: Problem, residual: Residual, x: Array, linearize: Linearize) -> Outcome:
    """Verify x, which may have a looser tolerance than ours, and polish it if it fails.

    Without a Jacobian the steps use differences of f, since whoever brings a solver need not have
    an f that can be differentiated in both modes.
    """
    xp, eps, r = residual.packing.xp, residual.packing.eps, residual(x)
    share, norm = max(problem.tol or 0, eps**DIFFERENCE), xp.linalg.vector_norm
    given = Outcome(x, _passes(residual, x, r, share), 0, largest(r))

    def polished() -> Outcome:
        size = xp.maximum(largest(x), largest(x - residual.start))

        def step(s: _State) -> _State:
            if linearize:
                d = -linearize(s.x).solve(s.r)
                is_solved = xp.isfinite(largest(d))
            else:
                d, left = residual.correction(s.x, s.r, nonzero(size), _PRODUCTS)
                is_solved = left <= _INEXACT
            r, unit = residual(s.x + d), nonzero(largest(s.r))
            gains = is_solved & (norm(r / unit) < norm(s.r / unit))
            error = xp.where(is_solved, largest(d), s.error)
            going = gains & (error > eps**MEDIUM * size) & (s.count + 1 < _STEPS)
            y, r = xp.where(gains, s.x + d, s.x), xp.where(gains, r, s.r)
            return _State(y, r, error, s.count + 1, going)

        going = ~given.converged & xp.isfinite(given.residual)
        s = loop(step, _State(x, r, size + xp.inf, 0, going))
        # From further away, Newton's method may find another solution than the one that was meant.
        is_near = abs(s.x - x) <= _NEAR * size
        converged = xp.all(is_near) & (s.error <= share * size) & _passes(residual, s.x, s.r, share)
        return given._replace(x=xp.where(is_near, s.x, x), converged=converged)

    return given.or_else(polished)

"""Newton's method, with a line search that does not depend on the units of the equations."""

from typing import Any, NamedTuple

from rules._internal import RuleConfig, routines
from rules.authoring import Array, branch, cast, like
from rules.implicit.linear import LARGEST_MATRIX, solve_linear
from rules.implicit.problems import Problem
from rules.implicit.vectors import LOOSE, MEDIUM, Function, Outcome, Packing, largest
from rules.implicit.verification import ROUNDING, Residual
from rules.linalg.iterative.loops import loop, nonzero

_DECREASE = 1e-4
"""The share of the predicted decrease that a step must achieve: Armijo's constant."""

_DISPLACEMENT = 0.01
"""How far from the start a second attempt begins, as a share of each entry."""

_BRACKET = 1024
"""Where rounding stalls the search, the residual must change sign within so many steps."""


class _State(NamedTuple):
    x: Array
    r: Array
    peak: Array
    is_second: Array
    """Whether this is the second attempt, from beside the start and in the user's own units."""
    count: Any
    converged: Array
    going: Array


class _Search(NamedTuple):
    reach: Array
    """The share of the step that each entry takes."""
    r: Array
    fails: Array
    """Where the residual has not yet fallen enough."""
    going: Array


def _searched(residual: Residual, s: _State, d: Array, floor: Array, push: Any) -> _Search:
    """Halve the step d until the residual falls: entry by entry, if the equations are separate."""
    xp, eps, weights = residual.packing.xp, residual.packing.eps, residual.packing.pattern(1)
    image = push(weights * d)
    separate = xp.all((abs(image + weights * s.r) <= eps**MEDIUM * abs(s.r)) | (d == 0))
    terms = abs(s.r) + abs(image) + floor / (ROUNDING * eps)
    terms = xp.where((terms > 0) & (separate | ~s.is_second), terms, nonzero(largest(terms)))

    def merit(r: Array) -> Array:
        # What rounding leaves of one equation must not hide the progress of another.
        excess = xp.clip(abs(r) - floor, min=0.0) / terms
        return xp.where(separate, excess, xp.linalg.vector_norm(excess))

    def tried(reach: Array) -> _Search:
        r = residual(s.x + reach * d)
        left = merit(r)
        falls = ((left <= (1 - _DECREASE * reach) * now) & (left < now)) | (left == 0)
        fails = ~falls & (reach > 0)
        return _Search(reach, r, fails, xp.any(fails))

    def shorter(search: _Search) -> _Search:
        # From a flat place, the step may be any number of times too long.
        matters = (search.reach > eps) | (search.reach * abs(d) > abs(s.x) + eps * s.peak + eps)
        matters = xp.where(separate, matters, xp.any(matters)) & xp.isfinite(largest(d))
        return tried(xp.where(search.fails, xp.where(matters, search.reach / 2, 0), search.reach))

    now = merit(s.r)
    return loop(shorter, tried(xp.ones_like(d)))


def _newton(
    config: RuleConfig, problem: Problem, f: Function, residual: Residual, start: Array
) -> Outcome:
    packing = residual.packing
    xp, eps, tol = packing.xp, packing.eps, problem.tolerance(packing)
    signs = packing.signs()
    # A start such as 0 is often singular by symmetry, and a point beside it is not.
    beside = start + _DISPLACEMENT * nonzero(start) * (2 + packing.pattern(1))

    def step(s: _State) -> _State:
        point = packing.split(s.x)
        push: Function = lambda v: config.jvp(f, point, v)[1]  # noqa: E731
        linear = solve_linear(
            config, problem, push, packing.split(s.r), lambda: config.vjp(f, point)[1]
        )
        d = xp.where(xp.isfinite(linear.x), linear.x, 0)
        nudged = [residual(s.x * (1 + ROUNDING * eps * e)) for e in (signs, 1)]
        floor = xp.maximum(*[abs(r - s.r) for r in nudged])
        floor = xp.where(xp.isfinite(floor), floor, 0)
        found = _searched(residual, s, d, floor, packing.on_vectors(push))
        x, r = s.x + found.reach * d, found.r
        peak, stalled = xp.maximum(s.peak, abs(x)), xp.all((x == s.x) | (abs(s.r) <= floor))
        # Newton's step estimates the error. Where the search stalls, a short one is rounding.
        noise = xp.where(stalled, eps**LOOSE * abs(x) + eps**MEDIUM * peak, 0)
        short = abs(d) <= tol * (abs(x) + eps * largest(peak)) + noise
        claimed = xp.all((short & (linear.converged | stalled)) | (abs(s.r) <= floor))
        bracket = xp.minimum(noise, _BRACKET * abs(d))
        converged = branch(
            ~claimed, lambda: claimed, lambda: claimed & residual.holds(x, r, tol, bracket)
        )
        again = stalled & ~converged & ~s.is_second
        x = xp.where(again, beside, x)
        r = branch(~again, lambda: r, lambda: xp.where(again, residual(x), r))
        going = (~stalled | again) & ~converged & (s.count + 1 < problem.max_iterations)
        return _State(x, r, peak, s.is_second | again, s.count + 1, converged, going)

    initial = largest(r := residual(start))
    going = (initial > 0) & xp.isfinite(initial)
    s = loop(step, _State(start, r, abs(start), initial < 0, 0, initial == 0, going))
    return Outcome(s.x, s.converged & ~residual.fades(s.x, s.r), s.count, largest(s.r))


def _by_scipy(residual: Residual) -> Array:
    """Powell's hybrid method, whose trust region gets past some places that stop a line search."""
    import scipy.optimize

    start = residual.start
    found = scipy.optimize.root(
        lambda x: residual(cast(like(x, start), start.dtype)).tolist(),
        start.tolist(),
        options={"eps": residual.packing.eps},
    )
    return cast(like(found.x, start), start.dtype)


def newton(
    config: RuleConfig, problem: Problem, f: Function, start: Array, packing: Packing
) -> Outcome:
    """Solve f(x) = 0 from `start`.

    If that fails, it runs again from the point that SciPy finds, provided that the system is small
    and that the values can be read.
    """
    residual = Residual(packing.on_vectors(f), False, start, packing)
    first = _newton(config, problem, f, residual, start)
    is_unknown = routines.is_tracked(first.converged) or not routines.holds_data(first.converged)
    if is_unknown or packing.size > LARGEST_MATRIX or first.converged:
        return first
    second = _newton(config, problem, f, residual, _by_scipy(residual))
    return second if second.converged else first

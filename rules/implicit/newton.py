"""Newton's method, with a line search."""

from typing import Any, NamedTuple

from rules.authoring import Array, RuleConfig
from rules.implicit.linear import solve_linear
from rules.implicit.problems import Problem
from rules.implicit.vectors import Function, Outcome, Packing, largest
from rules.linalg.iterative.loops import loop, nonzero


class _State(NamedTuple):
    x: Array
    r: Array
    peak: Array
    count: Any
    converged: Array
    going: Array


class _Search(NamedTuple):
    reach: Array
    r: Array
    going: Array


def newton(
    config: RuleConfig, problem: Problem, f: Function, x: Array, packing: Packing
) -> Outcome:
    xp, eps, tol = packing.xp, packing.eps, problem.tolerance(packing)
    residual, signs = packing.on_vectors(f), packing.signs()

    def step(s: _State) -> _State:
        point = packing.split(s.x)
        push: Function = lambda v: config.jvp(f, point, v)[1]  # noqa: E731
        d = solve_linear(
            config, problem, push, packing.split(s.r), lambda: config.vjp(f, point)[1]
        ).x
        # What rounding leaves of one equation must not hide the progress of a smaller one.
        floor = xp.maximum(*[abs(residual(s.x * (1 + 4 * eps * e)) - s.r) for e in (signs, 1)])
        floor = xp.where(xp.isfinite(floor), floor, 0)
        unit = nonzero(largest(s.r))

        def merit(r: Array) -> Array:
            return xp.linalg.vector_norm(xp.clip(abs(r) - floor, min=0.0) / unit)

        def tried(reach: Array) -> _Search:
            r = residual(s.x + reach * d)
            return _Search(reach, r, ~(merit(r) <= (1 - 1e-4 * reach) * now) & (reach > eps))

        now = merit(s.r)
        found = loop(lambda search: tried(search.reach / 2), tried(xp.ones_like(now)))
        moved = found.reach > eps
        x, r = xp.where(moved, s.x + found.reach * d, s.x), xp.where(moved, found.r, s.r)
        peak = xp.maximum(s.peak, abs(x))
        # The step is the error before it. With none to be had, a short one is rounding.
        allowed = xp.where(moved, tol * (abs(x) + eps * peak), eps**0.5 * peak)
        is_near = (abs(d) <= allowed) & ((d != 0) | (abs(s.r) <= eps**0.5 * initial))
        converged = xp.all(is_near | (abs(s.r) <= floor))
        going = moved & ~converged & (s.count + 1 < problem.max_iterations)
        return _State(x, r, peak, s.count + 1, converged, going)

    initial = largest(r := residual(x))
    s = loop(step, _State(x, r, abs(x), 0, initial == 0, (initial > 0) & xp.isfinite(initial)))
    return Outcome(s.x, s.converged, s.count, largest(s.r))

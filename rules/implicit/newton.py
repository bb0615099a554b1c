"""Newton's method, with a line search that does not depend on the units of the equations."""

from typing import Any, NamedTuple

from rules._internal import RuleConfig
from rules.authoring import Array, branch, cast, like
from rules.implicit.jacobians import Jacobian, Linearize
from rules.implicit.linear import LARGEST_MATRIX, is_readable, solve_linear
from rules.implicit.probing import Prober
from rules.implicit.problems import Problem
from rules.implicit.vectors import LOOSE, MEDIUM, Function, Operator, Outcome, largest
from rules.implicit.verification import ROUNDING, Residual
from rules.linalg.iterative.loops import loop, nonzero

_DECREASE = 1e-4
"""The share of the predicted decrease that a step must achieve: Armijo's constant."""

_SHORTEST = 2.0**-10
"""Below this share of a step, only the residual is asked. Each other test costs a solve."""

_DISPLACEMENT = 0.01
"""How far from the start a second attempt begins, as a share of each entry."""

_BRACKET = 1024
"""Where rounding stalls the search, the residual must change sign within so many steps."""

_QUICK_RESCUE = 512
"""With `jacobian` or `throw=False`, SciPy's dense method is tried up to this many unknowns."""


class _State(NamedTuple):
    x: Array
    r: Array
    peak: Array
    is_second: Array
    """Whether this is the second attempt, from beside the start and in the user's own units."""
    stuck: Array
    """The entries for which the last search found nothing, and which would only repeat it."""
    singular: Array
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


def _members(residual: Residual, d: Array, push: Operator) -> Operator:
    """What gives each entry the norm over its member, if the first axis is one of a batch."""
    packing, xp = residual.packing, residual.packing.xp
    weights, plain = packing.row_norms(packing.pattern(1)), push(d)
    terms = packing.row_norms(abs(plain) + abs(push(d * packing.pattern(1))))
    apart = ~xp.any(
        abs(push(weights * d) - weights * plain) > packing.eps**MEDIUM * weights * terms
    )
    return lambda v: xp.where(apart, packing.row_norms(v), xp.linalg.vector_norm(v))


def _searched(
    residual: Residual,
    s: _State,
    d: Array,
    floor: Array,
    push: Operator,
    members: Operator | None,
    J: Jacobian | None,
) -> tuple[_Search, Operator]:
    """Halve the step d until the residual falls: entry by entry, if the equations are separate.

    With factors J, a step also passes if the next one would be much shorter: Deuflhard's natural
    monotonicity test. In a fine mesh the residuals next to a support outweigh all the others, and
    would allow only tiny steps.

    The second result gives each entry the norm over those that were searched together with it.
    """
    xp, eps, weights = residual.packing.xp, residual.packing.eps, residual.packing.pattern(1)
    image, expected = push(weights * d), -push(d) if members else s.r
    separate = xp.all((abs(image + weights * expected) <= eps**MEDIUM * abs(expected)) | (d == 0))
    terms = abs(s.r) + abs(image) + floor / (ROUNDING * eps)
    terms = xp.where((terms > 0) & (separate | ~s.is_second), terms, nonzero(largest(terms)))

    def together(v: Array) -> Array:
        return xp.where(separate, v, (members or xp.linalg.vector_norm)(v))

    def merit(r: Array) -> Array:
        # What rounding leaves of one equation must not hide the progress of another.
        return together(xp.clip(abs(r) - floor, min=0.0) / terms)

    def contracts(J: Jacobian, reach: Array, r: Array) -> Array:
        size, onward = nonzero(abs(s.x) + abs(d)), J.solve(xp.where(xp.isfinite(r), r, 0))
        return together(abs(onward) / size) < (1 - reach / 2) * together(abs(d) / size)

    def tried(reach: Array) -> _Search:
        r = residual(s.x + reach * d)
        left = merit(r)
        falls = ((left <= (1 - _DECREASE * reach) * now) & (left < now)) | (left == 0)
        fails = ~falls & (reach > 0)
        if J:
            may_pass = fails & ~separate & xp.isfinite(left) & (reach >= _SHORTEST) & ~s.is_second
            fails = fails & ~branch(
                ~xp.any(may_pass), lambda: may_pass, lambda: may_pass & contracts(J, reach, r)
            )
        return _Search(reach, r, fails, xp.any(fails))

    def shorter(search: _Search) -> _Search:
        # From a flat place, the step may be any number of times too long.
        matters = (search.reach > eps) | (search.reach * abs(d) > abs(s.x) + eps * s.peak + eps)
        matters = matters & (search.reach * abs(d) > eps * abs(s.x))
        matters = (together(cast(matters, d.dtype)) > 0) & xp.isfinite(largest(d))
        return tried(xp.where(search.fails, xp.where(matters, search.reach / 2, 0), search.reach))

    now = merit(s.r)
    return loop(shorter, tried(xp.ones_like(d))), together


def newton_from(
    config: RuleConfig,
    problem: Problem,
    f: Function,
    residual: Residual,
    linearize: Linearize,
    start: Array,
) -> Outcome:
    packing, prober = residual.packing, Prober()
    xp, eps, tol = packing.xp, packing.eps, problem.tolerance(packing)
    signs = packing.signs()
    # A start such as 0 is often singular by symmetry, and a point beside it is not.
    beside = start + _DISPLACEMENT * nonzero(start) * (2 + packing.pattern(1))

    def direction(s: _State) -> tuple[Outcome, Operator, Jacobian | None]:
        """Newton's step, the product with the residual's Jacobian, and the user's Jacobian."""
        point = packing.split(s.x)
        L: Function = lambda v: config.jvp(f, point, v)[1]  # noqa: E731

        def by_products() -> Outcome:
            adjoint = lambda: config.vjp(f, point)[1]  # noqa: E731
            return solve_linear(config, problem, L, packing.split(s.r), adjoint, prober=prober)

        if not linearize:
            return by_products(), packing.on_vectors(L), None
        d = -(J := linearize(s.x).factorized()).solve(s.r)
        is_solved = xp.isfinite(largest(d))
        linear = Outcome(d, is_solved, 0, largest(s.r), ~is_solved)
        if not problem.throw:  # One singular member may spoil the factors of its whole batch.
            linear = linear.or_else(lambda: by_products()._replace(steps=0))
        return linear, J.times, J

    def finished(J: Jacobian, x: Array, r: Array, d: Array) -> tuple[Array, Array, Array]:
        """x, r and the step after one more with the same factors, if that one is the last."""
        is_near = xp.all(abs(d) <= eps**LOOSE * abs(x))

        def onward() -> tuple[Array, Array, Array]:
            e = -J.solve(r)
            ends = is_near & xp.all(abs(e) <= tol * abs(x))
            return (
                xp.where(ends, x + e, x),
                xp.where(ends, residual(x + e), r),
                xp.where(ends, e, d),
            )

        return branch(~is_near, lambda: (x, r, d), onward)

    def step(s: _State) -> _State:
        linear, push, J = direction(s)
        d = xp.where(xp.isfinite(linear.x), linear.x, 0)
        nudged = [residual(s.x * (1 + ROUNDING * eps * e)) for e in (signs, 1)]
        floor = xp.maximum(*[abs(r - s.r) for r in nudged])
        floor = xp.where(xp.isfinite(floor), floor, 0)
        floor = floor + ROUNDING * eps * abs(s.x) if problem.is_fixed else floor
        members = None if problem.throw else _members(residual, d, push)
        found, together = _searched(residual, s, xp.where(s.stuck, 0, d), floor, push, members, J)
        x, r = xp.where(s.stuck, s.x, s.x + found.reach * d), found.r
        if J and problem.throw:
            x, r, d = finished(J, x, r, d)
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
        if problem.throw:
            x = xp.where(again, beside, x)
        else:  # A member that is solved keeps its place.
            is_open = (abs(s.r) > floor) & ~(short & (d != 0))
            x = xp.where(again & (together(cast(is_open, x.dtype)) > 0), beside, x)
        r = branch(~again, lambda: r, lambda: xp.where(again, residual(x), r))
        stuck = (s.stuck | (found.reach == 0)) & (r == s.r) & ~again & (not problem.throw)
        going = (~stalled | again) & ~converged & (s.count + 1 < problem.max_iterations)
        return _State(
            x, r, peak, s.is_second | again, stuck, linear.singular, s.count + 1, converged, going
        )

    initial = largest(r := residual(start))
    going = (initial > 0) & xp.isfinite(initial)
    s = loop(
        step,
        _State(start, r, abs(start), initial < 0, abs(r) < 0, initial < 0, 0, initial == 0, going),
    )
    return Outcome(s.x, s.converged & ~residual.fades(s.x, s.r), s.count, largest(s.r), s.singular)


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
    config: RuleConfig, problem: Problem, f: Function, residual: Residual, linearize: Linearize
) -> Outcome:
    """Solve f(x) = 0 from the residual's start.

    If that fails, it runs again from the point that SciPy finds, provided that the system is small
    and that the values can be read.
    """
    first = newton_from(config, problem, f, residual, linearize, residual.start)
    most = LARGEST_MATRIX if problem.throw and not linearize else _QUICK_RESCUE
    if not is_readable(first.converged) or residual.packing.size > most or first.converged:
        return first
    second = newton_from(config, problem, f, residual, linearize, _by_scipy(residual))
    return second if second.converged else first

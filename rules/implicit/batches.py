"""`throw=False`: giving up on the unknowns that fail, and solving for the rest.

The unknowns whose equations fail, and all that depend on them, are held at the start. What is left
is a closed system. It is solved again, and must pass the same checks as any other.
"""

from collections.abc import Callable
from typing import NamedTuple

from rules._internal import routines
from rules.authoring import Array, branch
from rules.implicit.vectors import LOOSE, MEDIUM, Function, Outcome, Packing
from rules.implicit.verification import ROUNDING, Residual
from rules.linalg.iterative.loops import loop, nonzero

_DISPLACEMENT = 0.01
"""The share by which an unknown is moved, to see which equations read it."""


class _State(NamedTuple):
    x: Array
    failed: Array
    going: Array


def holding_still(
    f: Function, is_fixed: bool, failed: Array, start: Array, packing: Packing
) -> Function:
    """f, with the equation x = start for each unknown that has `failed`."""
    xp, flags, starts = packing.xp, packing.flags(failed), packing.split(start)

    def g(xs: list[Array]) -> list[Array]:
        ys = f([*map(xp.where, flags, starts, xs)])
        own = starts if is_fixed else [x - s for x, s in zip(xs, starts)]
        return [*map(xp.where, flags, own, ys)]

    return g  # type: ignore[return-value]


def _spread(residual: Residual, x: Array, failed: Array) -> Array:
    """Add to `failed` each unknown whose equation reads one that has failed."""
    packing, xp = residual.packing, residual.packing.xp
    start = xp.where(xp.isfinite(residual.start), residual.start, 0)
    x = xp.where(xp.isfinite(x), x, start)
    move = _DISPLACEMENT * nonzero(start) * (2 + packing.pattern(1))

    def step(s: _State) -> _State:
        r, more = residual(xp.where(s.failed, start, x)), s.failed
        for other in x, start + move, start - move:
            more = more | (residual(xp.where(s.failed, other, x)) != r)
        more = packing.whole(more)
        return _State(x, more, xp.any(more & ~s.failed) & ~xp.all(more))

    return loop(step, _State(x, packing.whole(failed), xp.any(failed))).failed


def settled(residual: Residual, limit: int) -> Array:
    """Plain iteration, in which an entry that diverges does not stop the others."""
    xp, eps = residual.packing.xp, residual.packing.eps

    def step(s: tuple) -> tuple:
        x = residual.f(s[0])
        x = xp.where(xp.isfinite(x), x, s[0])
        return x, s[1] + 1, xp.any(abs(x - s[0]) > ROUNDING * eps * abs(x)) & (s[1] + 1 < limit)

    start = residual.start
    return routines.while_loop(lambda s: s[2], step, (start, 0, xp.any(start == start)))[0]


def salvaged(
    residual: Residual,
    solve: Callable[[Array], Outcome],
    failed: Array,
    others: Callable[[Array], list[Array]] = lambda failed: [],
) -> tuple[Array, Array]:
    """The solution, which is NaN where it failed, and the flags of those entries.

    `solve(failed)` solves for the other unknowns. If it fails, an unknown gets another chance if
    its equation holds at the point that was reached, or at one of `others(failed)`.
    """
    xp, eps = residual.packing.xp, residual.packing.eps

    def failing(points: list[Array], failed: Array, share: float) -> Array:
        everywhere = failed | ~failed
        for x in points:
            r = residual(x := xp.where(failed, residual.start, x))
            holds = residual.holding(x, r, share) & ~residual.fading(x, r) & xp.isfinite(x)
            everywhere = everywhere & _spread(residual, x, failed | ~holds)
        return everywhere

    def step(s: _State) -> _State:
        outcome = solve(s.failed)

        def grown() -> Array:
            points = [outcome.x, *others(s.failed)]
            plainly, nearly = (failing(points, s.failed, eps**k) for k in (LOOSE, MEDIUM))
            more = xp.where(xp.any(plainly & ~s.failed), plainly, nearly)
            return xp.where(outcome.converged, s.failed, more | ~xp.any(more & ~s.failed))

        failed = branch(outcome.converged, lambda: s.failed, grown)
        return _State(outcome.x, failed, ~outcome.converged & ~xp.all(failed))

    start = residual.start
    failed = _spread(residual, start, failed | ~xp.isfinite(residual(start)))
    s = loop(step, _State(start, failed, ~xp.all(failed)))
    failed = _spread(residual, s.x, s.failed)
    return xp.where(failed, xp.nan, s.x), failed

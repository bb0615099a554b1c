"""The derivatives of a solution.

If x = f(x, c), and A and B are the Jacobians of f in x and in c, then x_dot = A x_dot + B c_dot,
and c_bar = Bᴴ u, where u = Aᴴ u + x_bar. For f(x, c) = 0 the left sides of those equations are 0.
Each is an equation of the same kind again, so one primitive gives every order.
"""

from collections.abc import Sequence
from typing import Any

from rules._internal import (
    ArrayFree,
    RuleConfig,
    calls_user_code,
    is_floating,
    replace,
    require_same,
    routines,
)
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Reverse,
    ZeroTangent,
    cast,
    detach,
    frule,
    is_zero,
    namespace,
    primitive,
    rrule,
)
from rules.implicit.batches import holding_still, salvaged
from rules.implicit.jacobians import Jacobian
from rules.implicit.linear import solve_linear
from rules.implicit.problems import Problem
from rules.implicit.vectors import LOOSE, Arrays, Function, Outcome, Packing
from rules.implicit.verification import Residual
from rules.linalg import factorize


class Equation(ArrayFree):
    """`f` takes the unknowns and then the constants, in one list, and reads nothing else.

    If it `is_adjoint`, its Jacobian in the unknowns is the adjoint of the user's.
    """

    def __init__(self, problem: Problem, f: Function, is_adjoint: bool = False) -> None:
        self.problem, self.f, self.is_adjoint = problem, f, is_adjoint
        self.fingerprint: Arrays = ()
        self.is_new = True

    def in_x(self, constants: Arrays) -> Function:
        return lambda xs: self.f([*xs, *constants])

    def in_constants(self, xs: Arrays, constants: Arrays, moving: Sequence[int]) -> Function:
        return lambda moved: self.f([*xs, *replace(constants, moving, moved)])

    def fingerprint_at(self, xs: Arrays, constants: Arrays) -> Array:
        """Two numbers that change if any state that `f` reads does.

        They are taken a little away from the solution, so that a change in the slope shows too.
        """
        packing = Packing(xs)
        xp, signs = packing.xp, packing.signs()
        x = packing.join(_constant(xs))
        near = x + packing.eps**LOOSE * xp.where(x == 0, 1, x * signs)
        y = detach(packing.on_vectors(self.in_x(_constant(constants)))(near))
        y = xp.where(xp.isfinite(y), y, 0)
        return xp.stack([xp.sum(abs(y)), xp.sum(y * signs)])

    def require_unchanged(self, xs: Arrays, constants: Arrays, fingerprint: Arrays) -> None:
        if not self.is_new and (fingerprint := fingerprint or self.fingerprint):
            require_same(self.problem.name, [self.fingerprint_at(xs, constants)], fingerprint)


def attached(
    constants: list, xs: Arrays, equation: Equation, checked: bool, factors: list, lost: list
) -> list:
    """The solution `xs`, as a differentiable function of the `constants`.

    A rule may run `f` again later. If `checked`, it first makes sure that `f` still gives the same
    values. A jaxpr cannot change, and needs no check.

    `factors` holds the residual's Jacobian, if the user gave one. The first rule factorizes it.
    With `throw=False`, `lost` has flags for the entries of each array that failed, and then the
    arrays that stand in for them as arguments of `f`.
    """
    fingerprint = [equation.fingerprint_at(_usable(xs, lost), constants)] if checked else []
    if not any(map(routines.is_tracked, fingerprint)):  # A traced one must not be stored.
        equation.fingerprint, fingerprint = fingerprint, []
    xs = solution(
        constants, x=xs, fingerprint=fingerprint, factors=factors, lost=lost, equation=equation
    )
    equation.is_new = False
    return xs


@primitive
@calls_user_code
def solution(
    constants: list,
    *,
    x: Known,
    fingerprint: Known,
    factors: Known,
    lost: Known,
    equation: Equation,
) -> list:
    """The known solution x, as a function of the constants."""
    return [1 * part for part in x]


def _constant(arrays: Arrays) -> list[Any]:
    return [detach(x) if is_floating(x) else x for x in arrays]


def _dense(tangents: Any, models: Arrays) -> list[Any]:
    return [namespace(x).zeros_like(x) if is_zero(t) else t for t, x in zip(tangents, models)]


def _usable(xs: Arrays, lost: Arrays) -> Arrays:
    return [*map(namespace(*xs).where, lost, lost[len(xs) :], xs)] if lost else xs


def _salvaged(
    config: RuleConfig, problem: Problem, L: Function, bs: Arrays, J: Jacobian | None, lost: Arrays
) -> tuple[Array, Array]:
    """The linear solve for `throw=False`, and the flags of the entries that have no solution.

    Where the value was lost, a right side of 0 comes from a mask, and gives 0. Any other gives NaN.
    """
    packing = Packing(bs)
    xp, b = packing.xp, packing.join(bs)
    zero = xp.zeros_like(b)
    gone = packing.whole(packing.join([cast(m, x.dtype) for m, x in zip(lost, bs)]) != 0)
    right = xp.where(gone | ~xp.isfinite(b), 0, b)

    def without(failed: Array) -> Function:
        return holding_still(L, problem.is_fixed, failed | gone, zero, packing)

    def solve(failed: Array) -> Outcome:
        inverse = J and J._replace(still=failed | gone).solve
        rest = packing.split(xp.where(failed, 0, right))
        return solve_linear(config, problem, without(failed), rest, inverse=inverse)

    M = packing.on_vectors(without(gone))
    residual = Residual(lambda u: M(u) + right, problem.is_fixed, zero, packing)
    u, failed = salvaged(residual, solve, ~gone & ~xp.isfinite(b + M(packing.signs())))
    return xp.where(gone, xp.where(b == 0, zero, xp.nan), u), failed | gone


def _solved(
    config: RuleConfig, equation: Equation, product: Any, L: Function, given: Any, reverse: bool
) -> Any:
    """The differentiable solution of the linear equation for a tangent or a cotangent.

    `product(u, xs, constants)` is the equation's linear map, and L is that map at constant values.
    """
    (xs, constants, bs, factors, lost), problem = given, equation.problem
    packing, n, is_adjoint = Packing(bs), len(xs), equation.is_adjoint != reverse
    J = Jacobian(factors[0], packing, is_adjoint) if factors else None
    if lost:
        u, failed = _salvaged(config, problem, L, _constant(bs), J, lost)
        now_lost = [*packing.flags(failed), *map(packing.xp.zeros_like, _constant(bs))]
    else:
        outcome = solve_linear(config, problem, L, _constant(bs), inverse=J and J.solve)
        u, now_lost = problem.required("derivative", outcome, bool(problem.linear_solver)), []
    us = _constant(packing.split(u))
    if not any(map(routines.is_tracked, everything := [*bs, *xs, *constants])):
        return us

    def f(arrays: Arrays) -> Arrays:
        images = product(arrays[:n], arrays[2 * n : 3 * n], arrays[3 * n :])
        return [image + b for image, b in zip(images, arrays[n : 2 * n])]

    moving = attached(everything, us, Equation(problem, f, is_adjoint), False, factors, now_lost)
    return [*map(packing.xp.where, lost, us, moving)] if lost else moving


class _Pullback:
    """A class, since the torch adapter must not take a framework's own pullback apart."""

    def __init__(
        self, config: RuleConfig, equation: Equation, xs: Arrays, constants: Arrays, *known: Any
    ) -> None:
        self.known = known
        self.config, self.equation, self.xs, self.constants = config, equation, xs, constants
        self.moving = [i for i, c in enumerate(constants) if is_floating(c)]
        self.in_x = config.vjp(equation.in_x(_constant(constants)), _constant(xs))[1]
        # x moves here too, since a step that takes a gradient in x may not mark it itself.
        arrays, n = [*xs, *constants], len(xs)
        moving = [*range(n), *[n + i for i in self.moving]]
        f: Function = lambda moved: equation.f(replace(arrays, moving, moved))  # noqa: E731
        self.in_all = config.vjp(f, [arrays[i] for i in moving])[1]

    def __call__(self, x_bar: Any) -> tuple:
        config, equation = self.config, self.equation

        def pulled(us: Arrays, xs: Arrays, constants: Arrays) -> Arrays:
            return config.vjp(equation.in_x(constants), xs)[1](us)

        given = self.xs, self.constants, _dense(x_bar, self.xs), *self.known
        bars = self.in_all(_solved(config, equation, pulled, self.in_x, given, True))[
            len(self.xs) :
        ]
        return NoTangent(), replace([NoTangent()] * len(self.constants), self.moving, bars)


@rrule.register(solution)
def _(
    config: RuleConfig,
    constants: list,
    *,
    x: Any,
    fingerprint: Any,
    factors: Any,
    lost: Any,
    equation: Equation,
) -> Reverse:
    factors = [*map(factorize, factors)]
    ys = solution(
        constants, x=x, fingerprint=fingerprint, factors=factors, lost=lost, equation=equation
    )
    xs = _usable(ys, lost)
    equation.require_unchanged(xs, constants, fingerprint)
    return ys, _Pullback(config, equation, xs, constants, factors, lost)


@frule.register(solution)
def _(
    config: RuleConfig,
    dots: Dots,
    constants: list,
    *,
    x: Any,
    fingerprint: Any,
    factors: Any,
    lost: Any,
    equation: Equation,
) -> Forward:
    factors = [*map(factorize, factors)]
    ys = solution(
        constants, x=x, fingerprint=fingerprint, factors=factors, lost=lost, equation=equation
    )
    xs = _usable(ys, lost)
    moving = [i for i, dot in enumerate(dots[1]) if not is_zero(dot)]
    if not moving:
        return ys, ZeroTangent()
    f = equation.in_constants(xs, constants, moving)
    _, bs = config.jvp(f, [constants[i] for i in moving], [dots[1][i] for i in moving])
    equation.require_unchanged(xs, constants, fingerprint)

    def pushed(us: Arrays, xs: Arrays, constants: Arrays) -> Arrays:
        return config.jvp(equation.in_x(constants), xs, us)[1]

    fixed = _constant(xs), _constant(constants)
    L: Function = lambda us: pushed(us, *fixed)  # noqa: E731
    return ys, _solved(config, equation, pushed, L, (xs, constants, bs, factors, lost), False)

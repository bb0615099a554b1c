"""`fixed_point` and `root`.

The solution is found on constants, so no framework differentiates the solver. `derivatives.py`
then makes it a function of the arrays that f reads.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from rules._internal import (
    LIBRARY,
    RuleConfig,
    as_annotated,
    atoms,
    config_for,
    flatten,
    is_floating,
    is_framework_array,
    is_numeric,
    library_of,
    loops_on_values,
    map_leaves,
    rebuild,
    routines,
    snapshot,
)
from rules.authoring import Array, branch, cast, composite, detach, floating, like, namespace
from rules.implicit.acceleration import accelerate
from rules.implicit.answers import checked
from rules.implicit.batches import holding_still, salvaged, settled
from rules.implicit.derivatives import Equation, attached
from rules.implicit.host import on_numpy_copies
from rules.implicit.iteration import iterate
from rules.implicit.jacobians import Linearize, agreeing, jacobian_at
from rules.implicit.newton import newton, newton_from
from rules.implicit.problems import Problem, leaves_like
from rules.implicit.secant import secant
from rules.implicit.vectors import TIGHT, Arrays, Function, Outcome, Packing
from rules.implicit.verification import SLACK, Residual

Solver = Callable[..., Any] | None


@as_annotated
@composite
@loops_on_values
def fixed_point(
    f: Callable[[Any, Any], Any],
    x0: Any,
    params: Any,
    *,
    tol: float | None = None,
    max_iterations: int = 10_000,
    solver: Solver = None,
    host_solver: Solver = None,
    linear_solver: Solver = None,
    jacobian: Solver = None,
    throw: bool = True,
) -> Any:
    """The x with `x = f(x, params)`, from `x0`, which may be a structure of arrays.

    It iterates f, with acceleration if that is slow or diverges. It stops when each entry's
    estimated error is at most `tol` times that entry, or by default when only rounding is left.
    `solver(f, x0, params)` replaces this method, and `linear_solver(matvec, b)` replaces the one
    for derivatives. `host_solver(x0, params)` is a solver that is given NumPy copies, under every
    transform. Every answer is checked, each equation on its own scale, and a value or a derivative
    that fails the check raises a RuntimeError. With `throw=False` it is NaN instead, and the
    unknowns that do not depend on it keep their values and derivatives.

    `jacobian(x, params)` gives the derivative of f in x, as an array, a structure or a sparse
    matrix. Its factors then serve Newton's steps and the derivatives. It is checked against f.

    Derivatives come from the equation, not from the iteration. They reach `params`, and any other
    array that `f` reads.

    With A and B the Jacobians of f in x and in params, at the solution,

        x_dot = A x_dot + B params_dot,    params_bar = Bᴴ u,    where u = Aᴴ u + x_bar.
    """
    settings = tol, max_iterations, linear_solver, throw
    return _solve("fixed_point", f, x0, params, solver, host_solver, jacobian, *settings)


@as_annotated
@composite
@loops_on_values
def root(
    f: Callable[[Any, Any], Any],
    x0: Any,
    params: Any,
    *,
    tol: float | None = None,
    max_iterations: int = 100,
    solver: Solver = None,
    host_solver: Solver = None,
    linear_solver: Solver = None,
    jacobian: Solver = None,
    throw: bool = True,
) -> Any:
    """The x with `f(x, params) = 0`, by Newton's method from `x0`, and otherwise as `fixed_point`.

    The result of `f` has the structure and shapes of x. With A and B its Jacobians in x and in
    params,

        x_dot = -A⁻¹ B params_dot,    params_bar = -Bᴴ A⁻ᴴ x_bar.
    """
    settings = tol, max_iterations, linear_solver, throw
    return _solve("root", f, x0, params, solver, host_solver, jacobian, *settings)


def _is_tracked(x: Any) -> bool:
    return is_framework_array(x) and routines.is_tracked(x)


def _constant(x: Any) -> Any:
    return detach(x) if is_framework_array(x) and is_floating(x) else x


def _in_library_of(model: Array, leaves: Arrays) -> list[Array]:
    library = library_of(model)
    is_own = [LIBRARY[type(x)] and library in (library_of(x), "numpy") for x in leaves]
    return [floating(x) if own else like(x, model) for x, own in zip(leaves, is_own)]


def _model(values: Any) -> Array:
    """A floating array of the framework, if there is one, or else of NumPy."""
    arrays = [x for x in map(_constant, atoms(values)) if LIBRARY[type(x)] and is_floating(x)]
    return max(arrays, key=is_framework_array, default=floating(0.0))


def _solve(
    name: str,
    f: Any,
    x0: Any,
    params: Any,
    solver: Solver,
    host_solver: Solver,
    jacobian: Solver,
    *settings: Any,
) -> Any:
    starts, tracked = list[Any](), list[Any]()
    problem = Problem(name, flatten(x0, starts, is_numeric), *settings)
    _check(problem, f, starts, solver, host_solver, jacobian)
    if host_solver:
        solver = on_numpy_copies(problem, host_solver)
    given = flatten(snapshot((f, params), [], ""), tracked, _is_tracked)
    fixed, n = [*map(_constant, tracked)], len(starts)

    def evaluate(xs: Arrays, constants: Arrays) -> list[Any]:
        g, p = rebuild(given, constants)
        return leaves_like(name, problem.skeleton, n, g(rebuild(problem.skeleton, xs), p))

    # One step settles the library, the shapes and the dtypes, which `f` may broadcast or widen.
    xs = _in_library_of(_model((starts, f, params)), [*map(_constant, starts)])
    ys = [*map(_constant, evaluate([1 * x for x in xs], fixed))]
    ys = _in_library_of(_model((ys, xs)), ys)
    xs = [_shaped_for(name, x, y) for x, y in zip(xs, ys)]
    if not any(math.prod(x.shape) for x in xs):
        return rebuild(problem.skeleton, xs)

    def typed(ys: Arrays) -> list[Array]:
        return [
            y if type(y) is type(x) and (y.shape, y.dtype) == (x.shape, x.dtype) else _fit(y, x)
            for y, x in zip(ys, xs)
        ]

    def whole(arrays: Arrays) -> Arrays:
        return typed(evaluate([1 * x for x in arrays[:n]], arrays[n:]))

    config, packing = config_for(name, xs), Packing(xs)
    step = config.constant(lambda xs: typed(evaluate(xs, fixed)))
    start, answer, linearize = packing.join(xs), None, None
    if solver:
        g, p = rebuild(given, fixed)
        x0 = rebuild(problem.skeleton, [1 * x for x in xs])
        run = config.constant(lambda _: problem.fitted(solver(_detaching(g), x0, p), xs))
        answer = packing.join(run([]))
    if jacobian:
        at = lambda x: jacobian(x, rebuild(given, fixed)[1])  # noqa: E731
        linearize = functools.partial(jacobian_at, config, problem, at, packing)
    if jacobian or not (solver or problem.is_fixed):
        step = _differentiable(config, name, whole, xs, fixed)
    residual, lost = Residual(packing.on_vectors(step), problem.is_fixed, start, packing), []
    if problem.throw:
        outcome = _found(config, problem, step, residual, linearize, answer)
        x = outcome.x
    else:
        found, failed = _salvaged(config, problem, step, residual, linearize, answer)
        x, lost = packing.xp.where(failed, start, found), [*packing.flags(failed), *xs]
    if linearize:  # A wrong Jacobian is the likelier cause of a failure, so it is reported first.
        x = agreeing(config, problem, step, J := linearize(x), x)
    if problem.throw:
        x = problem.required("value", outcome._replace(x=x), by_user=bool(solver))
    xs = [*map(_constant, packing.split(x))]
    closed, hidden, images = config.closed(name, whole, [*xs, *fixed])
    if lost:
        xs = [packing.xp.where(flags, packing.xp.nan, x) for flags, x in zip(lost, xs)]
    if tracked or hidden:
        factors = [J.matrix] if linearize else []
        xs = attached(
            [*tracked, *hidden], xs, Equation(problem, closed), bool(images), factors, lost
        )
    return rebuild(problem.skeleton, xs)


def _check(
    problem: Problem, f: Any, starts: Arrays, solver: Solver, host_solver: Solver, jacobian: Solver
) -> None:
    name, tol = problem.name, problem.tol
    if not (callable(f) and starts):
        raise TypeError(f"{name}: expected a function, and a start that holds numbers or arrays")
    if not all(s is None or callable(s) for s in (solver, host_solver, problem.linear_solver)):
        raise TypeError(f"{name}: host_solver, solver and linear_solver must be functions")
    if solver and host_solver:
        raise TypeError(f"{name}: give solver or host_solver, not both")
    if not (jacobian is None or callable(jacobian)):
        raise TypeError(f"{name}: jacobian must be a function of x and params")
    if jacobian and problem.linear_solver:
        raise TypeError(f"{name}: give jacobian or linear_solver, not both")
    if not (tol is None or tol >= 0) or not problem.max_iterations >= 0:
        raise ValueError(f"{name}: tol and max_iterations must not be negative")


def _fit(y: Any, x: Array) -> Array:
    return namespace(x, y).broadcast_to(cast(like(y, x), x.dtype), x.shape)


def _shaped_for(name: str, x: Array, y: Array) -> Array:
    """The start, with the shape of its image, and in a dtype that holds both."""
    pairs = zip(x.shape[::-1], y.shape[::-1])
    if x.ndim > y.ndim or any(m not in (1, n) for m, n in pairs):
        if name == "fixed_point":
            return y
        raise ValueError(f"root: f turns the shape {tuple(x.shape)} into {tuple(y.shape)}")
    return like(x, y) + namespace(y).zeros_like(y)


def _detaching(f: Any) -> Any:
    return lambda *args: map_leaves(_constant, f(*args), is_framework_array)


def _iterated(
    config: RuleConfig, problem: Problem, step: Function, residual: Residual, linearize: Linearize
) -> Outcome:
    """Plain iteration, then the secant method, then acceleration, until an answer is verified.

    Given the Jacobian, Newton's method comes second. It does not come first, since it is drawn to
    unstable fixed points too.
    """
    tol, limit = problem.tol or 0.0, problem.max_iterations
    start, packing = residual.start, residual.packing
    first, escaped = iterate(step, start, packing, tol, limit, linear=False)
    claimed, share = first.converged, SLACK * max(tol, packing.eps**TIGHT)

    def holds() -> Array:
        return claimed & residual.holds(first.x, residual(first.x), share)

    first = first._replace(converged=branch(~claimed, lambda: claimed, holds))

    def faster() -> Outcome:
        second = secant(residual, first, escaped, tol, limit)
        return second.or_else(lambda: accelerate(residual, first, escaped, tol, limit))

    def by_newton() -> Outcome:
        found = newton_from(config, problem, step, residual, linearize, first.x)
        return found._replace(converged=found.converged & ~packing.xp.any(escaped), singular=None)

    return (first.or_else(by_newton) if linearize else first).or_else(faster)


def _differentiable(
    config: RuleConfig, name: str, whole: Function, xs: Arrays, fixed: Arrays
) -> Function:
    """f as a function of the unknowns, with everything else that it reads held constant."""
    closed, hidden, _ = config.closed(name, whole, [*xs, *fixed])
    constants = [*fixed, *map(_constant, hidden)]
    return lambda xs: closed([*xs, *constants])


def _found(
    config: RuleConfig,
    problem: Problem,
    step: Function,
    residual: Residual,
    linearize: Linearize,
    answer: Array | None,
) -> Outcome:
    if answer is not None:
        return checked(problem, residual, answer, linearize)
    return (_iterated if problem.is_fixed else newton)(config, problem, step, residual, linearize)


def _salvaged(
    config: RuleConfig,
    problem: Problem,
    step: Function,
    residual: Residual,
    linearize: Linearize,
    answer: Array | None,
) -> tuple[Array, Array]:
    """`_found`, for `throw=False`."""
    packing, start, xp = residual.packing, residual.start, residual.packing.xp
    nowhere, origin = xp.zeros_like(start) != 0, xp.where(xp.isfinite(start), start, 0)

    def without(failed: Array) -> tuple[Function, Residual]:
        g = holding_still(step, problem.is_fixed, failed, origin, packing)
        return g, Residual(
            packing.on_vectors(g), problem.is_fixed, xp.where(failed, origin, start), packing
        )

    def solve(failed: Array) -> Outcome:
        masked = linearize and (lambda x: linearize(x)._replace(still=failed))
        given = None if answer is None else xp.where(failed, origin, answer)
        return _found(config, problem, *without(failed), masked, given)

    def by_iteration(failed: Array) -> list[Array]:
        rest, limit = without(failed)[1], problem.max_iterations
        x = settled(rest, limit)
        near = xp.where(rest.holding(x, rest(x), packing.eps**TIGHT), x, rest.start)
        first = Outcome(near, xp.any(nowhere), 0, 0)
        return [x, secant(rest, first, nowhere, problem.tol or 0.0, limit).x]

    if answer is not None:
        return salvaged(residual, solve, ~xp.isfinite(answer))
    return salvaged(residual, solve, nowhere, by_iteration if problem.is_fixed else lambda _: [])

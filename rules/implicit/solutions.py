"""`fixed_point` and `root`.

The solution is found on constants, so no framework differentiates the solver. `derivatives.py`
then makes it a function of the arrays that f reads.
"""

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
from rules.implicit.derivatives import Equation, attached
from rules.implicit.host import on_numpy_copies
from rules.implicit.iteration import iterate
from rules.implicit.newton import newton
from rules.implicit.problems import Problem, leaves_like
from rules.implicit.secant import secant
from rules.implicit.vectors import DIFFERENCE, TIGHT, Arrays, Function, Outcome, Packing, largest
from rules.implicit.verification import ROUNDING, Residual

Solver = Callable[..., Any] | None

_SLACK = 2
"""Verification allows this many times the tolerance, since the iteration only estimates errors."""

_START_ROUNDINGS = 4
"""A user's answer passes if the residual changes sign within so many roundings of the start."""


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
) -> Any:
    """The x with `x = f(x, params)`, from `x0`, which may be a structure of arrays.

    It iterates f, with acceleration if that is slow or diverges. It stops when each entry's
    estimated error is at most `tol` times that entry, or by default when only rounding is left.
    `solver(f, x0, params)` replaces this method, and `linear_solver(matvec, b)` replaces the one
    for derivatives. `host_solver(x0, params)` is a solver that is given NumPy copies, under every
    transform. Every answer is checked, each equation on its own scale, and a value or a derivative
    that fails the check raises a RuntimeError.

    Derivatives come from the equation, not from the iteration. They reach `params`, and any other
    array that `f` reads.

    With A and B the Jacobians of f in x and in params, at the solution,

        x_dot = A x_dot + B params_dot,    params_bar = Bᴴ u,    where u = Aᴴ u + x_bar.
    """
    settings = tol, max_iterations, linear_solver
    return _solve("fixed_point", f, x0, params, solver, host_solver, *settings)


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
) -> Any:
    """The x with `f(x, params) = 0`, by Newton's method from `x0`, and otherwise as `fixed_point`.

    The result of `f` has the structure and shapes of x. With A and B its Jacobians in x and in
    params,

        x_dot = -A⁻¹ B params_dot,    params_bar = -Bᴴ A⁻ᴴ x_bar.
    """
    settings = tol, max_iterations, linear_solver
    return _solve("root", f, x0, params, solver, host_solver, *settings)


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
    name: str, f: Any, x0: Any, params: Any, solver: Solver, host_solver: Solver, *settings: Any
) -> Any:
    starts, tracked = list[Any](), list[Any]()
    problem = Problem(name, flatten(x0, starts, is_numeric), *settings)
    _check(problem, f, starts, solver, host_solver)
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
    if solver:
        g, p = rebuild(given, fixed)
        start = rebuild(problem.skeleton, [1 * x for x in xs])
        run = config.constant(lambda _: problem.fitted(solver(_detaching(g), start, p), xs))
        outcome = _checked(problem, step, packing.join(run([])), packing.join(xs), packing)
    elif problem.is_fixed:
        outcome = _iterated(problem, step, packing.join(xs), packing)
    else:
        outcome = _by_newton(config, problem, whole, xs, fixed, packing)
    xs = [*map(_constant, packing.split(problem.required("value", outcome, by_user=bool(solver))))]
    closed, hidden, images = config.closed(name, whole, [*xs, *fixed])
    if tracked or hidden:
        xs = attached([*tracked, *hidden], xs, Equation(problem, closed), checked=bool(images))
    return rebuild(problem.skeleton, xs)


def _check(problem: Problem, f: Any, starts: Arrays, solver: Solver, host_solver: Solver) -> None:
    name, tol = problem.name, problem.tol
    if not (callable(f) and starts):
        raise TypeError(f"{name}: expected a function, and a start that holds numbers or arrays")
    if not all(s is None or callable(s) for s in (solver, host_solver, problem.linear_solver)):
        raise TypeError(f"{name}: host_solver, solver and linear_solver must be functions")
    if solver and host_solver:
        raise TypeError(f"{name}: give solver or host_solver, not both")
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


def _iterated(problem: Problem, step: Function, start: Array, packing: Packing) -> Outcome:
    """Plain iteration, then the secant method, then acceleration, until an answer is verified."""
    tol, limit, f = problem.tol or 0.0, problem.max_iterations, packing.on_vectors(step)
    residual = Residual(f, True, start, packing)
    first, escaped = iterate(step, start, packing, tol, limit, linear=False)
    claimed, share = first.converged, _SLACK * max(tol, packing.eps**TIGHT)

    def holds() -> Array:
        return claimed & residual.holds(first.x, residual(first.x), share)

    first = first._replace(converged=branch(~claimed, lambda: claimed, holds))

    def faster() -> Outcome:
        second = secant(residual, first, escaped, tol, limit)
        return second.or_else(lambda: accelerate(residual, first, escaped, tol, limit))

    return first.or_else(faster)


def _by_newton(
    config: RuleConfig,
    problem: Problem,
    whole: Function,
    xs: Arrays,
    fixed: Arrays,
    packing: Packing,
) -> Outcome:
    closed, hidden, _ = config.closed(problem.name, whole, [*xs, *fixed])
    constants = [*fixed, *map(_constant, hidden)]
    f: Function = lambda xs: closed([*xs, *constants])  # noqa: E731
    return newton(config, problem, f, packing.join(xs), packing)


def _checked(problem: Problem, step: Function, x: Array, start: Array, packing: Packing) -> Outcome:
    """Verify the answer of a user's solver, which may have a looser tolerance than ours."""
    eps = packing.eps
    residual = Residual(packing.on_vectors(step), problem.is_fixed, start, packing)
    r, share = residual(x), max(problem.tol or 0, eps**DIFFERENCE)
    exact = residual.holds(x, r, 0.0)

    def near() -> Array:
        holds = residual.holds(
            x, r, share / _SLACK, bracket=_START_ROUNDINGS * ROUNDING * eps * abs(start)
        )
        return exact | (holds & ~residual.is_far(x, r, share))

    return Outcome(x, branch(exact, lambda: exact, near) & ~residual.fades(x, r), 0, largest(r))

"""An equation, and the settings of its solvers."""

from collections.abc import Callable
from typing import Any

from rules._internal import ArrayFree, is_numeric, rebuild, spread
from rules.authoring import Array, detach, like, namespace, require
from rules.implicit.vectors import TIGHT, Arrays, Function, Outcome, Packing

_PRODUCTS_PER_STEP = 100
"""A linear solve for a root may take this many products for each of `max_iterations`."""


def leaves_like(name: str, skeleton: Any, count: int, value: Any) -> list[Any]:
    """The arrays and numbers of a value that has the structure of the unknown."""
    try:
        leaves = spread([skeleton], [value], [True] * count)
    except ValueError:
        leaves = [None]
    if not all(map(is_numeric, leaves)):
        raise TypeError(f"{name}: expected a result with the structure of x0, not {value!r:.80}")
    return leaves


class Problem(ArrayFree):
    """x = f(x) if `is_fixed`, and else f(x) = 0. `skeleton` is x with its arrays taken out."""

    def __init__(
        self,
        name: str,
        skeleton: Any,
        tol: float | None,
        max_iterations: int,
        linear_solver: Callable[..., Any] | None,
        throw: bool,
    ) -> None:
        self.name, self.is_fixed, self.skeleton = name, name == "fixed_point", skeleton
        self.tol, self.max_iterations, self.linear_solver = tol, max_iterations, linear_solver
        self.throw = throw
        self.products = max_iterations if self.is_fixed else _PRODUCTS_PER_STEP * max_iterations
        """How many matrix-vector products a linear solve may take."""

    def tolerance(self, packing: Packing) -> float:
        return packing.eps**TIGHT if self.tol is None else self.tol

    def fitted(self, value: Any, models: Arrays) -> list[Any]:
        """The leaves of a user's result, as arrays like those of x."""
        leaves = leaves_like(self.name, self.skeleton, len(models), value)
        return [namespace(x).broadcast_to(like(y, x), x.shape) for y, x in zip(leaves, models)]

    def users_solution(self, L: Function, bs: Arrays) -> Arrays:
        """What the user's `linear_solver` gives for the equation of `solve_linear`."""

        def matvec(u: Any) -> Any:
            us = self.fitted(u, bs)
            images = [x - y for x, y in zip(us, L(us))] if self.is_fixed else L(us)
            return rebuild(self.skeleton, images)

        b = rebuild(self.skeleton, bs if self.is_fixed else [-b for b in bs])
        return [*map(detach, self.fitted(self.linear_solver(matvec, b), bs))]  # type: ignore[misc]

    def required(self, what: str, outcome: Outcome, by_user: bool) -> Array:
        """The outcome's x. A failure raises, and is NaN too, as a compiler may drop the error."""
        if by_user:
            how = ": the solver's answer has a residual of {1:.3g}"
        else:
            how = " in {0:.0f} steps, and has a residual of {1:.3g}"
        x, failure = outcome.x, f"{self.name}: the {what} did not converge"
        if outcome.singular is not None and not by_user:
            matrix = "the identity minus the Jacobian" if self.is_fixed else "the Jacobian"
            if what == "value":
                cause = f"{how}. There {matrix} of f is singular, to working precision."
            else:
                cause = (
                    f": at the solution, {matrix} of f is singular, to working precision. If the "
                    "solution is not unique, add the condition that picks one, as a normalization."
                )
            is_regular = outcome.converged | ~outcome.singular
            numbers = outcome.steps, outcome.residual
            x = require(is_regular, RuntimeError(failure + cause), *numbers, result=x)
            passes = outcome.converged | outcome.singular
        else:
            passes = outcome.converged
        x = require(passes, RuntimeError(failure + how), outcome.steps, outcome.residual, result=x)
        xp = namespace(x)
        return xp.where(outcome.converged, x, xp.nan)

"""Running a user's `host_solver` on NumPy copies."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rules._internal import (
    atoms,
    flatten,
    is_framework_array,
    is_numeric,
    map_leaves,
    on_host,
    rebuild,
)
from rules.authoring import Array
from rules.implicit.problems import Problem, leaves_like


def _fitted(name: str, y: Any, x: Array) -> Array:
    """One array of the solver's answer, with the shape of its unknown."""
    y = np.asarray(y)
    # SciPy's `fsolve` and `root` give a vector for a scalar.
    if (y.shape != x.shape and y.size != 1) or not np.can_cast(y.dtype, x.dtype, "same_kind"):
        raise ValueError(
            f"{name}: host_solver returned shape {y.shape} and dtype {y.dtype}, for an unknown of "
            f"shape {x.shape} and dtype {x.dtype}"
        )
    return y if y.shape == x.shape else np.full(x.shape, y.item())


def on_numpy_copies(problem: Problem, host_solver: Callable[..., Any]) -> Callable[..., Any]:
    """The `solver` that calls `host_solver`, once for each element of a `vmap`."""
    name, skeleton = problem.name, problem.skeleton

    def run(part: object, x0: Any, params: Any) -> list[Array]:
        xs = _unknowns(x0)
        copies = map_leaves(np.copy, (x0, params), lambda x: isinstance(x, np.ndarray | np.generic))
        ys = leaves_like(name, skeleton, len(xs), host_solver(*copies))
        return [_fitted(name, y, x) for y, x in zip(ys, xs)]

    def solver(f: Any, x0: Any, params: Any) -> Any:
        if not any(map(is_framework_array, atoms((x0, params)))):
            return rebuild(skeleton, run(None, x0, params))
        like = _unknowns(x0)
        return rebuild(skeleton, on_host(f"{name}'s host_solver", run, (x0, params), like, 0))

    return solver


def _unknowns(x0: Any) -> list[Array]:
    flatten(x0, xs := list[Array](), is_numeric)
    return xs

"""A user's `jacobian`: its forms, its factors, and its check against f."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from rules import linalg
from rules._internal import (
    LIBRARY,
    RuleConfig,
    conversion_of,
    describe,
    flatten,
    is_floating,
    is_numeric,
    rebuild,
)
from rules.authoring import Array, cast, conj, is_complex, like, namespace, require, widened
from rules.implicit.problems import Problem
from rules.implicit.vectors import DIFFERENCE, Arrays, Function, Packing
from rules.linalg.iterative.loops import nonzero


class Jacobian(NamedTuple):
    """The Jacobian of the residual, or its `adjoint`, as a map of the vectors of `packing`."""

    matrix: Any
    packing: Packing
    adjoint: bool = False
    still: Array | None = None
    """Flags of the unknowns that are held still, which are left out."""

    def _applied(self, f: Callable[[Any, Array], Array], v: Array) -> Array:
        p, xp, A = self.packing, self.packing.xp, self.matrix
        parts = p.split(v if self.still is None else xp.where(self.still, 0, v))
        X = xp.reshape(_flat(parts), (*A.shape[:-1], 1))
        Y = conj(f(linalg.matrix_transpose(A), conj(X))) if self.adjoint else f(A, X)
        y, images = xp.reshape(Y, (-1,)), []
        for x in parts:
            images.append(y[: math.prod(x.shape)])
            y = y[math.prod(x.shape) :]
        return p.join(images) if self.still is None else xp.where(self.still, 0, p.join(images))

    def times(self, v: Array) -> Array:
        return self._applied(linalg.matmul, v)

    def solve(self, v: Array) -> Array:
        return self._applied(linalg.solve, v)

    def factorized(self) -> "Jacobian":
        return self._replace(matrix=linalg.factorize(self.matrix))


Linearize = Callable[[Array], Jacobian] | None
"""From a point to the Jacobian there, if the user gave one."""


def _flat(xs: Arrays) -> Array:
    xp = namespace(*xs)
    return xp.concat([xp.reshape(widened(x), (-1,)) for x in xs])


def _is_floats(x: Any) -> bool:
    return bool(LIBRARY[type(x)]) and is_floating(x)


def _as_matrix(name: str, J: Any, xs: Arrays) -> Any:
    """J as one matrix for all the unknowns, or as a stack for the rows of a single array."""
    x = _flat(xs)
    xp, n, shape = namespace(x), x.shape[0], tuple(xs[0].shape) if len(xs) == 1 else None
    if is_numeric(J):
        J = like(J, x)
        J = cast(J, x.dtype) if is_complex(x) else J
        if tuple(J.shape) == shape:
            J = linalg.Diagonal(xp.reshape(J, (n,)))
        elif shape and tuple(J.shape) == shape * 2:
            J = xp.reshape(J, (n, n))
    elif not hasattr(J, "shape"):
        raise TypeError(f"{name}: jacobian must return an array or a matrix, not a {describe(J)}")
    if tuple(J.shape) not in ((n, n), shape and (*shape, shape[-1])):
        shapes = " and ".join(str(tuple(x.shape)) for x in xs)
        raise ValueError(
            f"{name}: jacobian returned shape {tuple(J.shape)}, but unknowns of shape {shapes} "
            f"need {(n, n)}"
        )
    return J


def jacobian_at(
    config: RuleConfig, problem: Problem, jacobian: Callable[[Any], Any], packing: Packing, x: Array
) -> Jacobian:
    """Call `jacobian` on constants. For a fixed point, the identity is subtracted."""
    skeletons = []

    def arrays_of(xs: Arrays) -> Arrays:
        J, arrays = jacobian(rebuild(problem.skeleton, xs)), list[Array]()
        J = other.value if (other := conversion_of(J)) else J
        skeletons.append(flatten(J, arrays, _is_floats))
        return arrays

    arrays = config.constant(arrays_of)(packing.split(x))
    J = _as_matrix(problem.name, rebuild(skeletons[0], arrays), packing.split(x))
    if problem.is_fixed:
        ones = packing.xp.ones(J.shape[-1], dtype=packing.dtype, device=packing.device)
        identity = linalg.Diagonal(ones)
        J = J - (linalg.to_dense(identity) if is_numeric(J) else identity)
    return Jacobian(J, packing)


def agreeing(config: RuleConfig, problem: Problem, f: Function, J: Jacobian, x: Array) -> Array:
    """x, if one product with J is that with the Jacobian of f there, row by row.

    The product is the adjoint's, which is all that a gradient needs f to have.
    """
    packing, xp = J.packing, J.packing.xp
    ys, pull = config.vjp(f, packing.split(x))
    size, r = nonzero(abs(x)), packing.join(ys) - (x if problem.is_fixed else 0)
    # Without these weights, the equations in large units would hide the others.
    rows = sum(abs(J.times(size * packing.pattern(k))) for k in range(2)) + abs(r)
    rows = rows + size if problem.is_fixed else rows
    weights = xp.where(xp.isfinite(1 / rows), 1 / rows, 1)
    v, adjoint = weights * packing.pattern(2), J._replace(adjoint=True)
    true = packing.on_vectors(pull)(v) - (v if problem.is_fixed else 0)
    given = adjoint.times(v)
    terms = abs(given) + sum(abs(adjoint.times(weights * packing.pattern(k))) for k in (0, 1, 3))
    # Where f is flat, its slope has no correct digits, and matters only beside its value.
    terms = terms + weights * (abs(r) / size + problem.is_fixed)
    error = ValueError(
        f"{problem.name}: jacobian does not agree with f. Their products with a vector differ by "
        "{0:.2g} of the terms. It must give the derivative of f in x, with a row for each equation."
    )
    share = abs(true - given) / nonzero(xp.maximum(terms, abs(true)))
    share = xp.max(xp.where(xp.isfinite(share), share, 0))
    return require(share <= packing.eps**DIFFERENCE, error, share, result=x)

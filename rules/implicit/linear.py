"""The linear equations of Newton's steps, of tangents and of cotangents."""

import functools
from collections.abc import Callable
from typing import Any

from rules import linalg
from rules.authoring import Array, RuleConfig, branch, matmul, namespace
from rules.implicit.iteration import iterate
from rules.implicit.problems import Problem
from rules.implicit.vectors import Arrays, Function, Outcome, Packing, largest
from rules.linalg.iterative.krylov import gmres
from rules.linalg.iterative.loops import nonzero

_DIRECT = {"fixed_point": 64, "root": 512}
"""Up to this many unknowns, the matrix is formed. A root's is more often too stiff for GMRES."""

Operator = Callable[[Array], Array]


def _times(matrix: Array, u: Array) -> Array:
    return matmul(matrix, u[:, None])[:, 0]


def _direct(matrix: Array, b: Array) -> Array:
    """A gauge that the equation leaves free makes it singular, and need not matter to the loss."""
    u = linalg.solve(matrix, b)
    return branch(namespace(u).isfinite(u), lambda: u, lambda: _times(linalg.pinv(matrix), b))


def _by_krylov(M: Operator, b: Array, first: Outcome, packing: Packing, problem: Problem) -> Any:
    xp, signs = namespace(b), packing.signs()
    # If two products agree on a diagonal, the entries are separate equations.
    d, again = M(signs) * signs, M(xp.ones_like(b))
    d = xp.where(xp.all(abs(d - again) <= packing.eps**0.5 * abs(d)), nonzero(d), 1)
    u, count = first.x, first.steps
    # The first pass leaves a small member of a batch within the error of a large one.
    for _ in range(2):
        v, more, _ = gmres(
            lambda v: M(v / d), b - M(u), problem.tolerance(packing), problem.products
        )
        u, count = u + v / d, count + more
    return u, count


def solve_linear(
    config: RuleConfig,
    problem: Problem,
    L: Function,
    bs: Arrays,
    adjoint: Callable[[], Function] | None = None,
) -> Outcome:
    """The vector u with L(u) + b = u for a fixed point, and L(u) + b = 0 for a root.

    A root may give the `adjoint` of L, if that is the cheaper way to its matrix.
    """
    packing = Packing(bs)
    xp, on_vectors = packing.xp, packing.on_vectors(L)
    b = packing.join(bs)
    unit = nonzero(largest(b))
    b, count = b / unit, 0

    def M(u: Array) -> Array:
        return u - on_vectors(u) if problem.is_fixed else -on_vectors(u)

    check: Operator = M
    if problem.linear_solver:
        u = packing.join(problem.users_solution(L, bs)) / unit
    elif packing.size <= _DIRECT[problem.name]:
        # Under `shard_map`, this sum makes the rows vary over the same axes as b.
        eye = xp.eye(packing.size, dtype=b.dtype, device=packing.device) + xp.zeros_like(b)
        if adjoint:
            pull = packing.on_vectors(adjoint())
            matrix = -config.stacked(lambda e: [pull(e)], eye)[0]
        else:
            matrix = config.stacked(lambda e: [M(e)], eye)[0].mT
        u, check = _direct(matrix, b), functools.partial(_times, matrix)
    else:
        first = Outcome(0 * b, xp.all(b == 0), 0, unit)
        if problem.is_fixed:
            parts, tol = packing.split(b), problem.tolerance(packing)
            step: Function = lambda us: [x + y for x, y in zip(L(us), parts)]  # noqa: E731
            first = iterate(step, b, packing, tol, problem.products, linear=True)[0]
        u, count = branch(
            first.converged,
            lambda: (first.x, first.steps + 0),
            lambda: _by_krylov(M, b, first, packing, problem),
        )
    residual = largest(check(u) - b)
    # A NaN that comes in goes out, as through any other rule.
    converged = (residual <= max(problem.tol or 0, packing.eps**0.25)) | ~xp.isfinite(unit)
    return Outcome(xp.where(xp.isfinite(unit), u * unit, xp.nan), converged, count, residual)

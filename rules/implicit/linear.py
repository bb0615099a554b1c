"""The linear equations of Newton's steps, of tangents and of cotangents.

A linear solver makes the norm of the residual small, which lets the error of a large batch element
swamp a small one. So each equation is judged beside its own terms, and the solver runs again on
those that do not hold yet.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from rules import linalg
from rules._internal import RuleConfig, routines
from rules.authoring import Array, branch, cast, matmul, namespace
from rules.implicit.iteration import iterate
from rules.implicit.probing import Prober, inverse_of
from rules.implicit.problems import Problem
from rules.implicit.vectors import (
    LOOSE,
    MEDIUM,
    TIGHT,
    Arrays,
    Function,
    Operator,
    Outcome,
    Packing,
    largest,
)
from rules.linalg.iterative.krylov import gmres
from rules.linalg.iterative.loops import loop, nonzero

_DIRECT = {"fixed_point": 64, "root": 512}
"""Up to this many unknowns, the matrix is formed. That of a root is more often ill-conditioned."""

LARGEST_MATRIX = 2048
"""Up to this many unknowns, the dense matrix is formed if GMRES is slow."""

_LEAST_TRIAL = 8
"""The products that GMRES may take just past `_DIRECT`. They grow with the cost of the matrix."""

_PROBES = 4
"""Finding a sparse matrix takes about this many times √n products."""

_SLACK = 16
"""One probe may underestimate an equation's terms, and should seldom cause another pass."""

_PASSES = 32
"""Enough for GMRES to descend through the whole range of a dtype."""

Solver = Callable[[Array], tuple[Array, Any]]
"""From a right side to a solution, and the number of products that it took."""


class _Refinement(NamedTuple):
    u: Array
    r: Array
    terms: Array
    """For each equation, about |b| + |M| |u|."""
    passes: Any
    count: Any
    going: Array


def _times(matrix: Array, u: Array) -> Array:
    return matmul(matrix, u[:, None])[:, 0]


def _direct(matrix: Array, b: Array) -> Array:
    """Solve by elimination, or by the pseudoinverse if the matrix is singular.

    It is singular if the equation leaves some direction free, which need not matter to the loss.
    """
    xp = namespace(b)
    # Pivoting and the numerical rank depend on the units, which this takes out.
    rows = nonzero(xp.max(abs(matrix), axis=1))
    matrix, b = matrix / rows[:, None], b / rows
    u = linalg.solve(matrix, b)

    def shortest() -> Array:
        # An equation that overflows must not keep Newton's method from solving the others.
        A, c = (xp.where(xp.isfinite(x), x, 0) for x in (matrix, b))
        columns = nonzero(xp.max(abs(A), axis=0))
        least = _times(linalg.pinv(A / columns), c) / columns
        return xp.where(xp.all(xp.isfinite(u)), u, least)

    return branch(xp.isfinite(u), lambda: u, shortest)


def _by_krylov(
    M: Operator, packing: Packing, tol: float, limit: int, b: Array
) -> tuple[Array, Any]:
    xp, signs = namespace(b), packing.signs()
    # If two products agree on a diagonal, the entries are separate equations.
    d, again = M(signs) * signs, M(xp.ones_like(b))
    d = xp.where(xp.all(abs(d - again) <= packing.eps**MEDIUM * abs(d)), nonzero(d), 1)
    v, count, _ = gmres(lambda v: M(v / d), b, tol, limit)
    return v / d, count


def _holding(s: _Refinement, b: Array, share: float, packing: Packing) -> Array:
    """Which equations hold within `share` of their terms.

    One whose right side is 0 may have only rounding errors for terms, so it uses the largest.
    """
    xp = packing.xp
    lost = float(xp.finfo(b.dtype).smallest_normal) / packing.eps
    return abs(s.r) <= share * s.terms + xp.where(
        b == 0, packing.eps**TIGHT * largest(s.terms), lost
    )


def _refined(
    M: Operator, terms: Operator, solve: Solver, b: Array, first: Outcome, goal: float, p: Packing
) -> _Refinement:
    """Refine `first` until every equation holds to `goal`, or a pass gains too little."""
    xp = p.xp

    def unsolved(s: _Refinement) -> Array:
        return xp.where(abs(s.r) <= goal * s.terms, 0, s.r)

    def step(s: _Refinement) -> _Refinement:
        # A residual that is small beside its terms still counts, until the solver has seen it.
        right = xp.where((s.passes == 0) | (abs(s.r) > goal * s.terms), s.r, 0)
        unit = nonzero(largest(right))
        v, count = solve(right / unit)
        u = s.u + unit * v
        new = _Refinement(u, b - M(u), abs(b) + terms(u), s.passes + 1, s.count + count, s.going)
        gains = largest(unsolved(new)) <= p.eps**LOOSE * unit
        going = gains & ~xp.all(_holding(new, b, goal, p)) & (new.passes < _PASSES)
        return new._replace(going=going)

    u = first.x
    s = _Refinement(u, b - M(u), abs(b) + terms(u), 0, first.steps, first.converged)
    return loop(step, s._replace(going=~(first.converged & xp.all(_holding(s, b, goal, p)))))


def _is_determined(matrix: Array, s: _Refinement, b: Array, share: float) -> Array:
    """Whether `s.u` is a solution, and not an artefact of rounding.

    Where there is no solution, elimination gives a huge vector, whose residual is small beside it.
    So the residual must be small beside the right sides of the coupled equations, or else lead to
    a small correction.
    """
    xp = namespace(b)
    near = abs(b) + _times(cast(matrix != 0, b.dtype), abs(b))
    small = (abs(s.r) <= share * xp.minimum(near, largest(b))) | (near == 0)

    def by_correction() -> Array:
        return xp.all(small | (_times(abs(matrix), abs(_direct(matrix, s.r))) <= share * s.terms))

    return branch(small, lambda: xp.all(small), by_correction)


def is_readable(x: Array) -> bool:
    return routines.holds_data(x) and not routines.is_tracked(x)


def solve_linear(
    config: RuleConfig,
    problem: Problem,
    L: Function,
    bs: Arrays,
    adjoint: Callable[[], Function] | None = None,
    inverse: Operator | None = None,
    prober: Prober | None = None,
) -> Outcome:
    """The vector u with L(u) + b = u for a fixed point, and L(u) + b = 0 for a root.

    The `adjoint` of L may be given, if that is the cheaper way to its matrix. `inverse` solves with
    L - I or L, by a user's Jacobian. `prober` knows what earlier systems like this one needed.
    """
    packing, prober = Packing(bs), prober or Prober()
    xp, on_vectors = packing.xp, packing.on_vectors(L)
    b = packing.join(bs)
    unit = nonzero(largest(b))
    b, share = b / unit, max(problem.tol or 0, packing.eps**LOOSE)
    zero = Outcome(0 * b, xp.all(b == 0), 0, unit)
    goal = min(share, max(_SLACK * (problem.tol or 0), packing.eps**MEDIUM))

    def M(u: Array) -> Array:
        return u - on_vectors(u) if problem.is_fixed else -on_vectors(u)

    def terms(u: Array) -> Array:
        if problem.is_fixed:
            return abs(u) + abs(on_vectors(u * packing.signs()))
        return abs(on_vectors(u * packing.signs())) + abs(on_vectors(u * packing.pattern(1)))

    def by_user(right: Array) -> tuple[Array, Any]:
        return packing.join(problem.users_solution(L, packing.split(right))), 0

    def judged(s: _Refinement, determined: Array, is_final: Any = True) -> Outcome:
        converged = determined & xp.all(_holding(s, b, share, packing))
        return Outcome(s.u, converged, s.count, largest(s.r), ~converged & is_final)

    @functools.cache
    def transposed() -> Operator:
        pull = packing.on_vectors(adjoint())  # type: ignore[misc]
        return lambda u: u - pull(u) if problem.is_fixed else -pull(u)

    def directly(first: Outcome) -> Outcome:
        # Under `shard_map`, this sum makes the rows vary over the same axes as b.
        eye = xp.eye(packing.size, dtype=b.dtype, device=packing.device) + xp.zeros_like(b)
        product = transposed() if adjoint else M
        matrix = config.stacked(lambda e: [product(e)], eye)[0]
        matrix = matrix if adjoint else matrix.mT
        s = _refined(
            functools.partial(_times, matrix),
            lambda u: _times(abs(matrix), abs(u)),
            lambda right: (_direct(matrix, right), 0),
            *(b, first, goal, packing),
        )
        return judged(s, _is_determined(matrix, s, b, share))

    def by(solve: Solver, first: Outcome, goal: float, is_direct: bool = True) -> Outcome:
        s = _refined(M, terms, solve, b, first, goal, packing)
        # GMRES stagnates on a singular system, but on some others too, so it leaves that open.
        return judged(s, largest(s.r) <= share, is_direct)

    def by_krylov(first: Outcome, products: int) -> Outcome:
        solve = functools.partial(_by_krylov, M, packing, problem.tolerance(packing), products)
        return by(solve, first, goal, False)

    def by_factors(inverse: Operator) -> Outcome:
        s = _refined(M, terms, lambda r: (inverse(r), 0), b, zero, packing.eps**TIGHT, packing)
        # As in `_is_determined`, a huge vector from a singular block has a huge correction.
        is_sound = _holding(s._replace(r=terms(inverse(s.r))), b, share, packing)
        outcome = judged(s, (largest(s.r) <= share) & xp.all(is_sound))
        return outcome._replace(x=xp.where(is_sound | problem.throw, s.u, xp.nan))

    def trial(first: Outcome, products: int) -> Outcome:
        tried = by_krylov(first, products)
        return tried._replace(converged=tried.converged & (tried.residual <= goal))

    def by_matrix(tried: Outcome, patience: int) -> Outcome:
        """After a short trial of GMRES: a sparse matrix, then more of GMRES, then a dense one."""
        tried = tried if xp.isfinite(tried.residual) else zero
        A = prober.matrix(config, transposed() if adjoint else M, packing)
        if A is not None:
            prober.needs_matrix = True
            outcome = by_factors(inverse_of(A.mT if adjoint else A, b))
            if outcome.converged or not problem.throw:
                return outcome
        if n > LARGEST_MATRIX:
            last = by_krylov(tried, problem.products)
            return last if A is None else last._replace(singular=~last.converged)
        if not prober.needs_matrix and (tried := trial(tried, patience)).converged:
            return tried
        prober.needs_matrix = True
        return directly(zero._replace(steps=tried.steps))

    n = packing.size
    # At `_DIRECT` the matrix is cheap, so GMRES gets few products there, and more beyond.
    patience = _LEAST_TRIAL + (n - _DIRECT[problem.name]) // 2
    if problem.linear_solver:
        outcome = by(by_user, zero, share)
    elif inverse and problem.throw:
        outcome = by_factors(lambda right: -inverse(right))
    elif inverse:
        # One singular member may spoil the factors of its whole batch.
        outcome = by_factors(lambda right: -inverse(right)).or_else(
            lambda: solve_linear(config, problem, L, packing.split(b))._replace(steps=0)
        )
    elif n <= _DIRECT[problem.name]:
        outcome = directly(zero)
    elif problem.is_fixed:
        parts, tol = packing.split(b), problem.tolerance(packing)
        step: Function = lambda us: [x + y for x, y in zip(L(us), parts)]  # noqa: E731
        first = iterate(step, b, packing, tol, problem.products, linear=True)[0]
        is_eager, products = is_readable(first.x), min(patience, _PROBES * math.isqrt(n))
        outcome = by_krylov(first, products if is_eager else problem.products)
        if is_eager and not (outcome.converged and (first.converged or outcome.residual <= goal)):
            outcome = by_matrix(outcome._replace(converged=zero.converged), patience)
    elif is_readable(M(b)):
        # A pattern serves all of Newton's steps, so each gets only a part of its cost.
        products = min(patience, math.isqrt(n) // 2)
        outcome = zero if prober.needs_matrix else trial(zero, products)
        if not outcome.converged:
            outcome = by_matrix(outcome, patience)
    elif n <= LARGEST_MATRIX:
        tried = trial(zero, patience)
        outcome = tried.or_else(lambda: directly(zero._replace(steps=tried.steps)))
    else:
        outcome = by_krylov(zero, problem.products)
    # A NaN that comes in goes out, as through any other rule.
    finite = xp.isfinite(unit)
    u = xp.where(finite, outcome.x * unit, xp.nan)
    return outcome._replace(x=u, converged=outcome.converged | ~finite)

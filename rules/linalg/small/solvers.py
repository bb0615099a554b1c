"""The solvers of `routines`, with the same contracts and a fast path for many small matrices.

Factors have LAPACK's format either way, so each call chooses for itself. Nothing here is
differentiated.
"""

from collections.abc import Callable
from typing import Any

from rules._internal import routines
from rules.authoring import Array, eye_like, namespace
from rules.linalg.matrices import hermitian_part
from rules.linalg.small import elimination
from rules.linalg.small.entrywise import (
    MANY,
    SIZES,
    Entries,
    adjoint,
    fused_if_small,
    hermitian_product,
)

Solver = Callable[..., Any]


def instead_of(general: Solver, ndim: int | tuple[int, ...] = 2) -> Callable[[Solver], Solver]:
    """Decorate a solver to be used for many small matrices, with `general` for all other input.

    The first array must be square. The decorated solver is used only if the last array has no more
    columns than a small matrix does. `ndim` is that of `fused`.
    """

    def decorate(on_entries: Solver) -> Solver:
        def choose(*arrays: Array, **options: object) -> Any:
            if arrays[0].shape[-1] in SIZES and 0 < arrays[-1].shape[-1] <= SIZES[-1]:
                return routines.by_stack_size(MANY, on_entries, general, *arrays, **options)
            return general(*arrays, **options)

        return fused_if_small(choose, ndim)

    return decorate


def _identity(A: Array) -> Entries:
    return routines.entries(namespace(A).broadcast_to(eye_like(A), A.shape))


def _rows(pivots: Array) -> list[Array]:
    return [pivots[..., k] for k in range(pivots.shape[-1])]


@instead_of(routines.lu_factor)
def lu_factor(A: Array) -> tuple[Array, Array]:
    lu, pivots = elimination.lu_factor(routines.entries(A))
    return routines.packed(lu), routines.packed([pivots])[..., 0, :]


@instead_of(routines.lu_solve, ndim=(2, 1, 2))
def lu_solve(lu: Array, pivots: Array, B: Array, *, adjoint: bool) -> Array:
    x = elimination.lu_solve(routines.entries(lu), _rows(pivots), routines.entries(B), adjoint)
    return routines.from_entries(x)


@instead_of(routines.lu_inverse, ndim=(2, 1))
def lu_inverse(lu: Array, pivots: Array) -> Array:
    a = routines.entries(lu)
    return routines.from_entries(elimination.lu_solve(a, _rows(pivots), _identity(lu), False))


@instead_of(routines.solve_triangular)
def solve_triangular(T: Array, B: Array, *, lower: bool, unit: bool) -> Array:
    xp = namespace(T, B)
    x = elimination.substitute(routines.entries(T), routines.entries(B), lower, unit)
    # With a unit diagonal, one row of the solution has not met the batch of T.
    return routines.from_entries([list(xp.broadcast_arrays(*row, T[..., 0, 0]))[:-1] for row in x])


@instead_of(lambda A: routines.cholesky(hermitian_part(A)))
def cholesky(A: Array) -> Array:
    """The lower Cholesky factor of A's Hermitian part."""
    return routines.from_entries(elimination.cholesky(routines.entries(A)))


@instead_of(routines.cholesky_inverse)
def cholesky_inverse(L: Array) -> Array:
    factor = routines.entries(L)
    w = elimination.substitute(factor, _identity(L), lower=True)
    return routines.from_entries(hermitian_product(adjoint(w), w))

"""The singular value decomposition without derivatives, and formulas that several rules share."""

from functools import partial

from rules._internal import reusing, routines
from rules.authoring import Array, detach, namespace
from rules.linalg.checks import matrix
from rules.linalg.matrices import adjoint
from rules.linalg.small import jacobi
from rules.linalg.small.stacks import batch_last_matmul, decomposed
from rules.linalg.systems import on_finite_matrices

Factors = tuple[Array, Array, Array]


def decompose(name: str, A: Array, full: bool = False, lapack: bool = False) -> Factors:
    """U, s and Vh as constants. They are NaN for a matrix that is not finite.

    With `lapack` the vectors have the library's signs, whatever the shape.
    """

    def by_lapack(A: Array) -> tuple[Array, ...]:
        return tuple(namespace(A).linalg.svd(A, full_matrices=full))

    f = by_lapack if lapack else partial(decomposed, jacobi.svd, by_lapack)
    U, s, Vh = on_finite_matrices(f, detach(matrix(name, A)))
    return U, s, Vh


def values_only(name: str, A: Array) -> Array:
    f = partial(decomposed, jacobi.svdvals, lambda A: (namespace(A).linalg.svdvals(A),))
    return on_finite_matrices(f, detach(matrix(name, A)))[0]


def assemble(U: Array, w: Array, Vh: Array) -> Array:
    return routines.contiguous(batch_last_matmul(U * w[..., None, :], Vh))


def spectral_map(U: Array, Vh: Array, E: Array, a: Array | None, b: Array, c: Array) -> Array:
    """The form of the derivative of any U f(s) Vh along E. It is its own adjoint.

    The Hermitian part of Uᴴ E V is multiplied entrywise by the symmetric `a`, where None is zero,
    and the skew part by `b`. The part of E outside the span of U or V is multiplied by `c`.
    """
    if E.shape[-2] < E.shape[-1]:
        return spectral_map(Vh.mT, U.mT, E.mT, a, b, c).mT
    W = batch_last_matmul(E, adjoint(Vh))
    P = batch_last_matmul(adjoint(U), W)
    core = reusing(P - adjoint(P), "multiply", b * 0.5)
    if a is not None:
        core = core + (P + adjoint(P)) * (a * 0.5)
    if E.shape[-2] == E.shape[-1]:
        return routines.contiguous(batch_last_matmul(U, core, Vh))
    return batch_last_matmul(
        batch_last_matmul(U, core - P * c[..., None, :]) + W * c[..., None, :], Vh
    )

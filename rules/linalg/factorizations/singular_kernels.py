"""The singular value decomposition without derivatives, and formulas that several rules share."""

from rules._internal import routines
from rules.authoring import Array, detach, namespace
from rules.linalg.checks import matrix
from rules.linalg.matrices import adjoint
from rules.linalg.small import jacobi
from rules.linalg.small.entrywise import fused_if_small
from rules.linalg.small.stacks import decomposed, matmul
from rules.linalg.systems import on_finite_matrices

Factors = tuple[Array, Array, Array]


def decompose(name: str, A: Array, full: bool = False, lapack: bool = False) -> Factors:
    """U, s and Vh as constants. They are NaN for a matrix that is not finite.

    With `lapack` the vectors have the library's signs, whatever the shape.
    """

    def by_lapack(A: Array) -> tuple[Array, ...]:
        return on_finite_matrices(lambda A: namespace(A).linalg.svd(A, full_matrices=full), A)

    A = detach(matrix(name, A))
    U, s, Vh = by_lapack(A) if lapack else decomposed(jacobi.svd, by_lapack, A)
    return U, s, Vh


def values_only(name: str, A: Array) -> Array:
    def by_lapack(A: Array) -> tuple[Array, ...]:
        return on_finite_matrices(lambda A: [namespace(A).linalg.svdvals(A)], A)

    return decomposed(jacobi.svdvals, by_lapack, detach(matrix(name, A)))[0]


@fused_if_small(ndim=(2, 1, 2))
def assemble(U: Array, w: Array, Vh: Array) -> Array:
    return routines.contiguous(matmul(U * w[..., None, :], Vh))


@fused_if_small(ndim=(2, 2, 2, 2, 2, 1))
def spectral_map(U: Array, Vh: Array, E: Array, a: Array | None, b: Array, c: Array) -> Array:
    """The form of the derivative of any U f(s) Vh along E. It is its own adjoint.

    The Hermitian part of Uᴴ E V is multiplied entrywise by the symmetric `a`, where None is zero,
    and the skew part by `b`. The part of E outside the span of U or V is multiplied by `c`.
    """
    if E.shape[-2] < E.shape[-1]:
        return spectral_map(Vh.mT, U.mT, E.mT, a, b, c).mT
    W = matmul(E, adjoint(Vh))
    P = matmul(adjoint(U), W)
    core = (P - adjoint(P)) * (b * 0.5)
    if a is not None:
        core = core + (P + adjoint(P)) * (a * 0.5)
    if E.shape[-2] == E.shape[-1]:
        return routines.contiguous(matmul(U, core, Vh))
    return matmul(matmul(U, core - P * c[..., None, :]) + W * c[..., None, :], Vh)

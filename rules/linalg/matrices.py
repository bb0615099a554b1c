"""Small operations on stacks of matrices, for the bodies of rules."""

from rules.authoring import Array, conj, namespace, widened


def matrix(name: str, A: Array) -> Array:
    """A stack of matrices, in a precision that LAPACK has."""
    if A.ndim < 2:
        raise ValueError(f"{name}: expected a matrix, or a stack, not shape {tuple(A.shape)}")
    return widened(A)


def finite_members(A: Array) -> tuple[Array, Array]:
    """A with zeros for each matrix that is not finite, and flags of shape (..., 1, 1) for the rest.

    LAPACK may raise or hang on such a matrix, or turn its NaN into numbers.
    """
    xp = namespace(A)
    finite = xp.all(xp.isfinite(A), axis=(-2, -1), keepdims=True)
    return xp.where(finite, A, 0), finite


def nan_outside(finite: Array, *parts: Array) -> tuple[Array, ...]:
    """Stacks of vectors or of matrices, with NaN for the members that `finite_members` replaced."""
    xp = namespace(finite)
    return tuple(
        xp.where(finite if x.ndim == finite.ndim else finite[..., 0], x, xp.nan) for x in parts
    )


def adjoint(A: Array) -> Array:
    """The conjugate transpose. A symbolic zero stays one."""
    return conj(A).mT


def hermitian_part(A: Array) -> Array:
    """(A + Aᴴ) / 2. Halving comes first, so that the sum cannot overflow."""
    half = A * 0.5
    return half + adjoint(half)


def diagonal_of(A: Array) -> Array:
    return namespace(A).linalg.diagonal(A)

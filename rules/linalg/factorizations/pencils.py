"""The problem A v = w B v, for a positive definite B, as an ordinary Hermitian one.

With B = L Lᴴ, the matrix C = L⁻¹ A L⁻ᴴ has the same eigenvalues, and its eigenvectors are u = Lᴴ v.
Each step has rules, so the derivatives, and their guards at ties, are those of C.
"""

from typing import Any, NamedTuple

from rules._internal import LIBRARY, describe
from rules.authoring import Array, cast, common_shape, detach, namespace, untraced
from rules.linalg.checks import require_square
from rules.linalg.factorizations.elimination import cholesky
from rules.linalg.matrices import diagonal_of, epsilon
from rules.linalg.operands import as_matrices, conjugate_transpose
from rules.linalg.solves.triangular import solve_triangular


class Pencil(NamedTuple):
    """A and B in one dtype, and the Cholesky factor of B."""

    A: Array
    B: Array
    L: Array

    def reduced(self) -> Array:
        """A matrix whose Hermitian part is C."""
        half = solve_triangular(self.L, self.A, lower=True)
        return solve_triangular(self.L, conjugate_transpose(half), lower=True)

    def vectors(self, U: Array) -> Array:
        return solve_triangular(self.L, U, "C", lower=True)

    def with_ties(self, w: Array, U: Array) -> Array:
        """The constant `w`, with each run of values that differ by rounding set to its mean.

        Rounding in A and B moves a value by about eps Σ |v[i]|² (|A[i, i]| + |w| B[i, i]). If B is
        ill-conditioned that is far more than in C, whose rules would not see the tie.
        """
        if w.shape[-1] < 2:
            return w
        xp, (A, B, L) = namespace(w), map(detach, untraced(tuple(self)))
        a, b = abs(diagonal_of(A))[..., None], abs(diagonal_of(B))[..., None]
        shares = abs(solve_triangular(L, U, "C", lower=True) * b**0.5) ** 2
        errors = 2 * xp.sum(epsilon(w) * shares * (a / b + abs(w)[..., None, :]), axis=-2)
        tied = w[..., 1:] - w[..., :-1] < errors[..., 1:] + errors[..., :-1]
        runs = xp.cumulative_sum(cast(~tied, w.dtype), axis=-1, include_initial=True)
        alike = runs[..., None] == runs[..., None, :]
        # Measuring from the least of a run gives all its values the very same mean.
        least = xp.min(xp.where(alike, w[..., None, :], xp.inf), axis=-1)
        excess = xp.sum(xp.where(alike, (w - least)[..., None, :], 0), axis=-1)
        return least + excess / xp.sum(cast(alike, w.dtype), axis=-1)


def pencil_of(name: str, A: Array, others: tuple[Any, ...]) -> Pencil | None:
    """That of A and the B among the other arguments, if there is one."""
    if len(others) > 1:
        raise TypeError(f"{name}: expected one matrix or two, not {1 + len(others)}")
    if not others or (B := others[0]) is None:
        return None
    if not LIBRARY[type(untraced(B))]:
        raise TypeError(f"{name}: B must be a dense array, not {describe(untraced(B))}")
    require_square(name, A)
    require_square(name, B)
    if A.shape[-1] != B.shape[-1]:
        raise ValueError(
            f"{name}: A and B must be of one size, not {tuple(A.shape)} and {tuple(B.shape)}"
        )
    common_shape(name, A.shape[:-2], B.shape[:-2])
    A, B = as_matrices(A, B)
    return Pencil(A, B, cholesky(B))

"""What `eigh`, `eig` and `svd` do to their factors at ties, before derivatives are attached.

A pullback learns the form of a loss from the cotangents of tied values, which are the diagonal of a
matrix in the basis of the vectors. LAPACK's basis is often aligned with the axes, where a diagonal
can be constant by accident. So the basis is rotated by √eps, in a generic direction. That leaves it
orthonormal to rounding, and as good a basis as it was.

The option `split` moves the values apart instead.
"""

import math

from rules._internal import routines
from rules.authoring import (
    Array,
    branch,
    cast,
    conj,
    detach,
    is_complex,
    namespace,
    real_dtype,
)
from rules.linalg.gaps import degenerate, equal_values, negligible, resolution, surely_apart
from rules.linalg.matrices import adjoint, epsilon
from rules.linalg.small.entrywise import fused_if_small
from rules.linalg.small.stacks import matmul
from rules.linalg.ties.counting import count_in_rows


def generic(like: Array, m: int, n: int, seed: int = 0) -> Array:
    """A fixed m × n matrix with no structure, where a random one would need state.

    It has the dtype and device of `like`. Real and imaginary parts are 1/3 to 1 in size.
    """
    xp, real, device = namespace(like), real_dtype(like), routines.device(like)
    i, j = [xp.arange(1, size + 1, dtype=real, device=device) for size in (m, n)]
    i, j = i[:, None], j[None, :]

    def part(salt: int) -> Array:
        # Fusing cannot change these integers, so compiled code gets the same matrix.
        c = xp.cos((i * (i + 3 * salt) % 1021 + 7) * (j * (j + 5) % 1019 + salt) + j)
        return cast(xp.where(c > 0, c + 0.5, c - 0.5) / 1.5, like.dtype)

    return part(2 * seed) + 1j * part(2 * seed + 1) if is_complex(like) else part(2 * seed)


def check_split(name: str, split: object) -> None:
    if not (isinstance(split, (int, float)) and 0 <= split < math.inf):
        raise ValueError(
            f"{name}: split must be a bool or a finite number, 0 or more, not {split!r}"
        )


def moved_apart(w: Array, split: bool | float, *, from_zero: bool = False) -> Array:
    """The ascending `w`, raised just enough that neighbours are `split` apart."""
    if not (split and w.shape[-1]):
        return w
    xp, step = namespace(w), split
    if split is True:
        largest = xp.max(xp.abs(w), axis=-1, keepdims=True)[..., None]
        step = epsilon(w) ** (2 / 3) * xp.where(largest == 0, 1, largest)
    index = cast(xp.arange(w.shape[-1], device=routines.device(w)), w.dtype)
    places = xp.reshape(index[:, None] - index[None, :], (1,) * (w.ndim - 1) + w.shape[-1:] * 2)
    below = w[..., None, :]
    if from_zero:
        below = xp.where(below < step, step, below)
    return xp.max(xp.where(places >= 0, below + places * step, -xp.inf), axis=-1)


def _rotation(V: Array, pairs: Array, seed: int = 0, *, alone: bool = False) -> Array:
    """A small skew-Hermitian matrix that is zero outside the symmetric mask `pairs`.

    Unless `alone`, it is also zero for a value that is paired only with itself.
    """
    xp = namespace(V)
    counts = cast(count_in_rows(pairs), real_dtype(V))
    angles = xp.sqrt(epsilon(V) / xp.clip(xp.maximum(counts, counts.mT), min=1.0))
    Z = xp.triu(generic(V, V.shape[-1], V.shape[-1], seed))
    return xp.where(pairs if alone else pairs & (counts > 1), (Z - adjoint(Z)) * angles, 0)


def _rotated_eigenvectors(V: Array, w: Array) -> Array:
    return V + matmul(V, _rotation(V, equal_values(w)))


@fused_if_small(ndim=1)
def _are_apart(w: Array) -> Array:
    return w[..., 1:] - w[..., :-1] > resolution(w)[..., 0]


def rotated_hermitian(w: Array, V: Array) -> Array:
    """The vectors for `eigh`. They are V itself if w is known to have no tie."""
    if w.shape[-1] < 2:
        return V
    return branch(_are_apart(w).all(), lambda: V, _rotated_eigenvectors, V, w)


def real_entries(V: Array) -> Array:
    """Flags for the entry of each eigenvector that LAPACK made real."""
    xp = namespace(V)
    rows = xp.arange(V.shape[-1], device=routines.device(V))[:, None]
    return rows == xp.argmax(abs(xp.real(detach(V))), axis=-2, keepdims=True)


def _rotated_general(V: Array, w: Array) -> Array:
    """The matrix of cotangents need not be Hermitian, so the rotation is not unitary either."""
    xp, pairs = namespace(V), equal_values(w)
    T = xp.real(_rotation(V, pairs))
    U = V + matmul(V, cast(T + xp.triu(T), V.dtype))
    pivots = xp.sum(xp.where(real_entries(V), U, 0), axis=-2, keepdims=True)
    pivots = xp.where(xp.real(pivots) < 0, -pivots, pivots)
    U = U * (conj(pivots) / abs(pivots) / xp.linalg.vector_norm(U, axis=-2, keepdims=True))
    return xp.where(count_in_rows(pairs).mT > 1, U, V)


def rotated_general(w: Array, V: Array) -> Array:
    """The vectors for `eig`. They are V itself if w is known to have no tie."""
    if w.shape[-1] < 2:
        return V
    return branch(surely_apart(w).all(), lambda: V, _rotated_general, V, w)


def _rotated_singular(U: Array, s: Array, seed: int, square: bool) -> Array:
    """U and V rotate alike at a repeated value, and each in its own way at zero."""
    xp, (m, n), k = namespace(U), U.shape[-2:], s.shape[-1]
    zero = negligible(s)[..., None, :]
    U1 = U[..., :k]
    T = _rotation(U1, equal_values(s) & ~zero & ~zero.mT)
    T = T + _rotation(U1, zero & zero.mT, seed, alone=is_complex(U))
    U1_rotated = U1 + matmul(U1, T)
    if square:
        return U1_rotated
    # A vector of a zero value may also leave the span of the others.
    Z = xp.where(zero, generic(U, m, k, seed) * (epsilon(U) / m) ** 0.5, 0)
    Z = Z - matmul(U1, matmul(adjoint(U1), Z))
    if n == k:
        return U1_rotated + Z
    extra = U[..., k:] - matmul(U1, matmul(adjoint(Z), U[..., k:]))
    return xp.concat([U1_rotated + Z, extra], axis=-1)


def _rotated_rows(Vh: Array, s: Array, square: bool) -> Array:
    return 1 * adjoint(_rotated_singular(adjoint(Vh), s, 2, square))


def rotated_singular(factors: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    (U, s, Vh), k = factors, factors[1].shape[-1]
    if not k:
        return factors
    apart = ~degenerate(s)
    U = branch(apart.all(), lambda: U, _rotated_singular, U, s, seed=1, square=U.shape[-2] == k)
    return U, s, branch(apart.all(), lambda: Vh, _rotated_rows, Vh, s, square=Vh.shape[-1] == k)

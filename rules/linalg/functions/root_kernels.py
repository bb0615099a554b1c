"""The principal square root and logarithm from a Schur form. Nothing here is differentiated."""

from collections.abc import Callable

import numpy as np

from rules._internal import routines, tabulated
from rules.authoring import Array, cast, eye_like, is_complex, matmul, namespace
from rules.linalg.functions.schur_kernels import (
    as_dtype_of,
    eigenvalue_rounding,
    solve_upper,
    stacked_schur,
    triangular_root,
    triangular_sylvester,
)
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, largest_entry

# log(I + R) is the integral of (I + t R)⁻¹ R over (0, 1). Gauss's rule with 8 nodes is its Padé
# approximant, which with its derivatives is exact in double precision up to this norm of R.
_NODES = 8
_REACH = 0.25


def _nearly_singular(T: Array, noise: Array) -> Array:
    """Whether a change as small as `noise` makes T singular. No eigenvalue need be that small."""
    return ~(largest_entry(solve_upper(T, noise * eye_like(T))) < 1)


def _touches_negative_axis(T: Array, noise: Array) -> Array:
    """Whether a change to T as small as `noise` could give it a negative eigenvalue.

    Rounding scatters a defective eigenvalue far from the axis, so the test is on the resolvent,
    beside the eigenvalue that is nearest in angle.
    """
    xp, eye, values = namespace(T), eye_like(T), diagonal_of(T)[..., None]
    left = xp.real(values) < 0
    slopes = xp.where(left, xp.abs(xp.imag(values) / xp.real(values)), xp.inf)
    least = xp.min(slopes, axis=-2, keepdims=True)
    point = xp.min(xp.where(slopes == least, xp.real(values), xp.inf), axis=-2, keepdims=True)
    return (least == 0) | (xp.isfinite(least) & _nearly_singular(T - point * eye, noise))


def _principal_schur(A: Array) -> tuple[Array, Array, Array]:
    """T and Q without the rounding that would choose a branch, and whether A may be singular.

    An eigenvalue that may be zero becomes zero, and one that may be negative moves to the upper
    side of the cut. The latter makes T NaN if A is real.
    """
    xp, both = namespace(A), stacked_schur(A)
    T, Q = both[..., 0, :, :], both[..., 1, :, :]
    values, rounding = diagonal_of(T)[..., None], eigenvalue_rounding(T, Q)
    left, sizes = xp.real(values) < 0, xp.abs(values)
    singular = _nearly_singular(T, 2 * rounding)
    zero = sizes <= xp.where(left, 32 * rounding, 2 * rounding)
    zero = zero | (singular & (sizes == xp.min(sizes, axis=-2, keepdims=True)))
    # A large entry above the diagonal is no reason to move an eigenvalue far.
    reach = epsilon(A) ** 0.5 * largest_entry(values)
    on_cut = left & (xp.abs(xp.imag(values)) <= xp.minimum(32 * rounding, reach))
    values = xp.where(on_cut, cast(xp.real(values), T.dtype), values)
    T = xp.where(eye_like(T, xp.bool), xp.where(zero & (sizes <= reach), 0, values), T)
    if not is_complex(A):
        T = xp.where(_touches_negative_axis(T, 32 * rounding), xp.nan, T)
    return T, Q, singular | xp.any(zero, axis=-2, keepdims=True)


def schur_for_logarithm(A: Array) -> Array:
    """The Schur factors, stacked, and NaN if there is no logarithm."""
    xp, (T, Q, singular) = namespace(A), _principal_schur(A)
    return xp.stack([xp.where(singular, xp.nan, T), Q], axis=-3)


def schur_of_root(A: Array) -> Array:
    """The Schur factors of the root, stacked, and NaN if its square is not A."""
    xp, (T, Q, singular) = namespace(A), _principal_schur(A)
    U = triangular_root(T)
    X = from_schur(A, U, Q)
    eps, size = epsilon(A), largest_entry(A)
    fits = largest_entry(matmul(X, X) - A) <= eps ** (1 / 3) * size
    # Rounding turns a defective zero eigenvalue, which has no root, into a pair with a huge one.
    spurious = singular & (largest_entry(X) * eps ** (1 / 8) > xp.sqrt(size))
    return xp.stack([xp.where(fits & ~spurious, U, xp.nan), Q], axis=-3)


def from_schur(A: Array, T: Array, Q: Array) -> Array:
    """Q T Qᴴ in A's dtype."""
    return as_dtype_of(matmul(Q, T, adjoint(Q)), A)


def _far_from_identity(T: Array) -> Array:
    xp = namespace(T)
    sums = xp.sum(xp.abs(T - eye_like(T)), axis=-2, keepdims=True)
    norm = xp.max(sums, axis=-1, keepdims=True)
    return (norm > _REACH) & xp.all(xp.isfinite(T), axis=(-2, -1), keepdims=True)


def _take_roots(T: Array, Y: Array, update: Callable[[Array, Array], Array]) -> tuple[Array, Array]:
    """Take square roots of T until it is near I, and return that root minus I, and Y.

    After each root, Y becomes `update(root, Y)`.
    """
    xp = namespace(T)

    def step(state: tuple) -> tuple:
        T, Y = state
        far, root = _far_from_identity(T), triangular_root(T)
        return xp.where(far, root, T), xp.where(far, update(root, Y), Y)

    T, Y = routines.while_loop(lambda state: xp.any(_far_from_identity(state[0])), step, (T, Y))
    return T - eye_like(T), Y


def _gauss_rule() -> np.ndarray:
    x, w = np.polynomial.legendre.leggauss(_NODES)
    return np.stack([x + 1, w]) / 2


def _integral(R: Array, integrand: Callable[[Array], Array]) -> Array:
    """The integral of `integrand((I + t R)⁻¹)` over (0, 1)."""
    xp = namespace(R)
    nodes, weights = tabulated(R, _gauss_rule)
    eye = xp.broadcast_to(eye_like(R), R.shape)

    def step(j: int, total: Array) -> Array:
        return total + weights[j] * integrand(solve_upper(eye + nodes[j] * R, eye))

    return routines.repeat(step, xp.zeros_like(R), _NODES)


def logarithm(A: Array, T: Array, Q: Array) -> Array:
    """Inverse scaling and squaring: log T = 2^k log T^(1/2^k)."""
    xp = namespace(T)
    R, power = _take_roots(T, xp.ones_like(T[..., :1, :1]), lambda root, power: 2 * power)
    L = power * matmul(_integral(R, lambda inverse: inverse), R)
    # The subtraction of I cost the diagonal k digits.
    L = xp.where(eye_like(T, xp.bool) & xp.isfinite(L), xp.log(diagonal_of(T))[..., None], L)
    return from_schur(A, L, Q)


def logarithm_derivative(E: Array, T: Array, Q: Array) -> Array:
    """The derivative of `logarithm` along E, by differentiating each of its steps.

    The factor 2^k is applied one root at a time.
    """
    F = matmul(adjoint(Q), cast(E, Q.dtype), Q)
    R, F = _take_roots(T, F, lambda root, F: triangular_sylvester(root, root, 2 * F))
    L = from_schur(E, _integral(R, lambda inverse: matmul(inverse, F, inverse)), Q)
    return namespace(E).where(largest_entry(E) == 0, 0, L)

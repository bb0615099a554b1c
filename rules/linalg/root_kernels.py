"""The principal square root and logarithm from a Schur form. Nothing here is differentiated."""

from collections.abc import Callable

import numpy as np

from rules.backends import backend_of, cast, eye_like, is_complex, matmul, namespace
from rules.backends.arrays import Array
from rules.linalg.frechet import largest_entry
from rules.linalg.matrices import adjoint, diagonal_of
from rules.linalg.schur_kernels import (
    as_dtype_of,
    eigenvalue_rounding,
    solve_upper,
    stacked_schur,
    triangular_root,
    triangular_sylvester,
)

# log(I + R) is the integral of (I + t R)⁻¹ R over (0, 1). Gauss's rule with 8 nodes is its Padé
# approximant, which with its derivatives is exact in double precision up to this norm of R.
_NODES = 8
_REACH = 0.25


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
    resolvent = solve_upper(T - point * eye, noise * eye + 0 * T)
    return (least == 0) | (xp.isfinite(least) & ~(largest_entry(resolvent) < 1))


def principal_schur(A: Array) -> Array:
    """`stacked_schur`, without the rounding that would choose a branch.

    An eigenvalue that may be zero becomes zero, and one that may be negative moves to the upper
    side of the cut. The latter makes T NaN if A is real.
    """
    xp, both = namespace(A), stacked_schur(A)
    T, Q = both[..., 0, :, :], both[..., 1, :, :]
    values, rounding = diagonal_of(T)[..., None], eigenvalue_rounding(T, Q)
    left, noise = xp.real(values) < 0, 32 * rounding
    on_cut = left & (xp.abs(xp.imag(values)) <= noise)
    values = xp.where(on_cut, cast(xp.real(values), T.dtype), values)
    values = xp.where(xp.abs(values) <= xp.where(left, noise, 2 * rounding), 0, values)
    T = xp.where(eye_like(T, xp.bool), values, T)
    if not is_complex(A):
        T = xp.where(_touches_negative_axis(T, noise), xp.nan, T)
    return xp.stack([T, Q], axis=-3)


def schur_of_root(A: Array) -> Array:
    """The Schur factors of the root, stacked, and NaN if its square is not A."""
    xp, both = namespace(A), principal_schur(A)
    U, Q = triangular_root(both[..., 0, :, :]), both[..., 1, :, :]
    X = from_schur(A, U, Q)
    allowed = float(xp.finfo(A.dtype).eps) ** (1 / 3) * largest_entry(A)
    return xp.stack([xp.where(largest_entry(matmul(X, X) - A) <= allowed, U, xp.nan), Q], axis=-3)


def from_schur(A: Array, T: Array, Q: Array) -> Array:
    """Q T Qᴴ in A's dtype."""
    return as_dtype_of(matmul(Q, T, adjoint(Q)), A)


def _far_from_identity(T: Array) -> Array:
    xp = namespace(T)
    sums = xp.sum(xp.abs(T - eye_like(T)), axis=-2, keepdims=True)
    norm = xp.max(sums, axis=-1, keepdims=True)
    return (norm > _REACH) & xp.all(xp.isfinite(T), axis=(-2, -1), keepdims=True)


def _take_roots(T: Array, Y: Array, update: Callable[[Array, Array], Array]) -> tuple[Array, Array]:
    """R with I + R = T^(1/2^k), the first such root near I, and Y after `update(root, Y)` at each.

    R is NaN if T is singular, since its roots never come near.
    """
    xp = namespace(T)
    T = xp.where(xp.any(diagonal_of(T) == 0, axis=-1)[..., None, None], xp.nan, T)

    def step(T: Array, Y: Array) -> tuple:
        far, root = _far_from_identity(T), triangular_root(T)
        return xp.where(far, root, T), xp.where(far, update(root, Y), Y)

    loop = backend_of(T).matrix_functions.while_loop
    T, Y = loop(lambda T, Y: xp.any(_far_from_identity(T)), step, T, Y)
    return T - eye_like(T), Y


def _integral(R: Array, integrand: Callable[[Array], Array]) -> Array:
    """The integral of `integrand((I + t R)⁻¹)` over (0, 1)."""
    backend, xp = backend_of(R), namespace(R)
    x, w = np.polynomial.legendre.leggauss(_NODES)
    nodes, weights = (backend.convert(v / 2, R.dtype, backend.device(R)) for v in (x + 1, w))
    eye = xp.broadcast_to(eye_like(R), R.shape)

    def step(j: int, total: Array) -> tuple:
        return j + 1, total + weights[j] * integrand(solve_upper(eye + nodes[j] * R, eye))

    return backend.matrix_functions.while_loop(lambda j, _: j < _NODES, step, 0, xp.zeros_like(R))[
        1
    ]


def logarithm(A: Array, T: Array, Q: Array) -> Array:
    """Inverse scaling and squaring: log T = 2^k log T^(1/2^k)."""
    xp = namespace(T)
    R, power = _take_roots(T, xp.ones_like(T[..., :1, :1]), lambda root, power: 2 * power)
    L = power * matmul(_integral(R, lambda inverse: inverse), R)
    # The subtraction of I cost the diagonal k digits.
    L = xp.where(eye_like(T, xp.bool) & xp.isfinite(L), xp.log(diagonal_of(T))[..., None], L)
    return from_schur(A, L, Q)


def logarithm_derivative(E: Array, T: Array, Q: Array) -> Array:
    """The same steps, differentiated. The factor 2^k is applied one root at a time."""
    F = matmul(adjoint(Q), cast(E, Q.dtype), Q)
    R, F = _take_roots(T, F, lambda root, F: triangular_sylvester(root, root, 2 * F))
    L = from_schur(E, _integral(R, lambda inverse: matmul(inverse, F, inverse)), Q)
    return namespace(E).where(largest_entry(E) == 0, 0, L)

"""The determinant, the inverse and the cofactors from one LU, with repairs where it fails.

Nothing here is differentiated. A repair replaces only the matrices of a batch that need it, so
that a singular neighbour does not change the others' results. `u` stands for the signed pivots.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce, wraps

from rules._internal import reusing, routines, times_power_of_two
from rules.authoring import Array, branch, detach, like, namespace
from rules.linalg.determinants.singular_frame import Equilibrated, SingularFrame, split_product
from rules.linalg.small import solvers
from rules.linalg.small.entrywise import fused_if_small, is_compiled, is_small_batch
from rules.linalg.systems import nan_if_singular, nan_unless


def kept_factors(A: Array) -> tuple[Array, ...]:
    """The LU factors as constants, or none if compiled code is to find them again when needed."""
    A = detach(A)
    return () if is_compiled(A) else solvers.lu_factor(A)


def _from_factors(f: Callable[..., Array]) -> Callable[..., Array]:
    """Let `f(A, lu, pivots)` be called as `f(A, *kept_factors(A))`."""
    afresh = fused_if_small(lambda A: f(A, *solvers.lu_factor(A)))
    return wraps(f)(lambda A, *factors: f(A, *factors) if factors else afresh(A))


def signed_pivots(lu: Array, pivots: Array) -> Array:
    """The diagonal of U, negated where rows were exchanged. Its product is the determinant."""
    xp = namespace(lu)
    diagonal = xp.linalg.diagonal(lu)
    rows = xp.arange(lu.shape[-1], dtype=pivots.dtype, device=routines.device(lu))
    return xp.where(pivots == rows, diagonal, -diagonal)


@_from_factors
def pivots_of(A: Array, lu: Array, pivots: Array) -> Array:
    return signed_pivots(lu, pivots)


def _is_moderate(x: Array) -> Array:
    limit, sizes = math.sqrt(namespace(x).finfo(x.dtype).max) / 16, abs(x)
    return (sizes > 1 / limit) & (sizes < limit)


def _if_sound(value: Array, u: Array) -> Array:
    """`value`, or NaN if a pivot is so extreme that a multiplier may have underflowed."""
    xp = namespace(u)
    return xp.where(xp.all(_is_moderate(u), axis=-1), value, xp.nan)


def _plain_product(u: Array) -> Array:
    """The product of a few pivots, or NaN if one is so extreme that it could leave the range."""
    xp, pivots = namespace(u), [u[..., k] for k in range(u.shape[-1])]
    limit, sizes = float(xp.finfo(u.dtype).max) ** (1 / len(pivots)) / 16, [abs(x) for x in pivots]
    sound = (reduce(xp.minimum, sizes) > 1 / limit) & (reduce(xp.maximum, sizes) < limit)
    return xp.where(sound, reduce(operator.mul, pivots), xp.nan)


def _is_singular(A: Array, u: Array) -> Array:
    """Whether A has a zero pivot that underflow cannot have caused.

    This is judged before rescaling, which changes the order of the pivots and could leave rounding
    error in place of that zero.
    """
    xp = namespace(A)
    moderate = xp.all(_is_moderate(A) | (A == 0), axis=(-2, -1))
    return moderate & xp.any(u == 0, axis=-1)


def repaired(fast: Array, slow: Callable[..., Array], A: Array, *others: Array) -> Array:
    """`fast`, with `slow(A, *others)` for each matrix in which it is not finite throughout.

    Where values can be read, `slow` is given those matrices alone.
    """
    xp, axes = namespace(fast), tuple(range(A.ndim - 2 - fast.ndim, 0))

    def is_sound(y: Array, keepdims: bool) -> Array:
        return xp.all(xp.isfinite(y), axis=axes, keepdims=keepdims) if axes else xp.isfinite(y)

    def amend(y: Array, *arrays: Array) -> Array:
        return xp.where(is_sound(y, True), y, slow(*arrays))

    return branch(is_sound(fast, False), lambda: fast, amend, fast, A, *others, costly=True)


def _rescaled_split_det(A: Array) -> tuple[Array, Array]:
    scaled = Equilibrated(A)
    mantissa, exponent = split_product(signed_pivots(*routines.lu_factor(scaled.B)))
    xp = namespace(A)
    # LAPACK skips a column without a pivot, and with it any NaN there.
    return xp.where(xp.any(xp.isnan(A), axis=(-2, -1)), xp.nan, mantissa), exponent + scaled.total


@fused_if_small(ndim=(2, 1))
def det_by_lu(A: Array, u: Array) -> Array:
    if is_small_batch(A):
        return _plain_product(u)
    mantissa, exponent = split_product(u)
    return times_power_of_two(_if_sound(mantissa, u), exponent)


def det_rescaled(A: Array) -> Array:
    return times_power_of_two(*_rescaled_split_det(A))


def det_repaired(A: Array, u: Array) -> Array:
    return repaired(det_by_lu(A, u), det_rescaled, A)


def _sign_and_log(mantissa: Array, exponent: Array | int) -> Array:
    """The sign and log magnitude of mantissa 2^exponent.

    They are stacked on a last axis, since `with_repair` handles only one array.
    """
    xp = namespace(mantissa)
    size = xp.log(xp.abs(mantissa)) + exponent * math.log(2)
    sign = xp.where(xp.isnan(mantissa), xp.nan, routines.unit(mantissa))
    return xp.stack([sign, xp.astype(size, sign.dtype)], axis=-1)


@fused_if_small(ndim=(2, 1))
def slogdet_by_lu(A: Array, u: Array) -> Array:
    if is_small_batch(A):
        return _sign_and_log(_plain_product(u), 0)
    mantissa, exponent = split_product(u)
    return _sign_and_log(_if_sound(mantissa, u), exponent)


def _slogdet_rescaled(A: Array, u: Array) -> Array:
    mantissa, exponent = _rescaled_split_det(A)
    mantissa = namespace(A).where(_is_singular(A, u), 0, mantissa)
    return _sign_and_log(mantissa, exponent)


def slogdet_repaired(A: Array, u: Array) -> Array:
    return repaired(slogdet_by_lu(A, u), _slogdet_rescaled, A, u)


@_from_factors
def transposed_inverse_by_lu(A: Array, lu: Array, pivots: Array) -> Array:
    """A⁻ᵀ from the LU factors, or NaN if a pivot is extreme.

    It is transposed because LAPACK stores by columns, and a branch in XLA copies a result that is
    not stored by rows.
    """
    one = _if_sound(like(1.0, A), namespace(A).linalg.diagonal(lu))
    return reusing(solvers.lu_inverse(lu, pivots).mT, "multiply", one[..., None, None])


def _transposed_inverse_rescaled(A: Array, u: Array) -> Array:
    """A⁻ᵀ, computed after scaling A's rows and columns. It is NaN throughout if A is singular."""
    scaled = Equilibrated(A)
    factors = routines.lu_factor(scaled.B)
    slow = times_power_of_two(routines.lu_inverse(*factors).mT, -scaled.exponents)
    singular = _is_singular(A, u)
    return nan_unless(~singular[..., None], nan_if_singular(factors[0], slow))


def transposed_inverse_repaired(A: Array, *factors: Array) -> Array:
    fast = transposed_inverse_by_lu(A, *factors)
    return repaired(fast, _transposed_inverse_rescaled, A, pivots_of(A, *factors))


@_from_factors
def cofactor_by_lu(A: Array, lu: Array, pivots: Array) -> Array:
    """det(A) times the inverse's transpose, which stays accurate as A nears singularity."""
    xp = namespace(A)
    d = det_by_lu(A, signed_pivots(lu, pivots))
    # A determinant that underflowed would give finite, wrong cofactors.
    d = xp.where(xp.abs(d) < xp.finfo(A.dtype).smallest_normal, xp.nan, d)
    return d[..., None, None] * solvers.lu_inverse(lu, pivots).mT


def cofactor_repaired(A: Array, *factors: Array) -> Array:
    return repaired(cofactor_by_lu(A, *factors), lambda A: SingularFrame(A).cofactor(), A)

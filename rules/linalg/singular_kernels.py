"""The singular value decomposition itself, and what its users' rules have in common."""

import math

from rules.backends import branch, detach, matmul, namespace
from rules.backends.arrays import Array, Known
from rules.core.primitives import builtin
from rules.core.registry import frule, rrule
from rules.core.tangents import Dots, Forward, NoTangent, Reverse
from rules.linalg.gaps import equal_values, gaps, resolution
from rules.linalg.matrices import adjoint, matrix

Factors = tuple[Array, Array, Array]


def _sound(name: str, A: Array) -> tuple[Array, Array]:
    """LAPACK may raise or hang on a matrix that is not finite, so zeros stand in for one."""
    A, xp = detach(matrix(name, A)), namespace(A)
    finite = xp.all(xp.isfinite(A), axis=(-2, -1), keepdims=True)
    return xp.where(finite, A, 0), finite


def decompose(name: str, A: Array, full: bool = False) -> Factors:
    """U, s and Vh as constants. They are NaN for a matrix that is not finite."""
    (A, finite), xp = _sound(name, A), namespace(A)
    U, s, Vh = xp.linalg.svd(A, full_matrices=full)
    s = xp.where(finite[..., 0], s, xp.nan)
    return xp.where(finite, U, xp.nan), s, xp.where(finite, Vh, xp.nan)


def values_only(name: str, A: Array) -> Array:
    (A, finite), xp = _sound(name, A), namespace(A)
    return xp.where(finite[..., 0], xp.linalg.svdvals(A), xp.nan)


def assemble(U: Array, w: Array, Vh: Array) -> Array:
    return matmul(U * w[..., None, :], Vh)


def sums(s: Array) -> Array:
    """Entry i, j is s[i] + s[j]."""
    return s[..., None, :] + s[..., :, None]


def negligible(s: Array) -> Array:
    """Which values are zero to rounding."""
    return s <= resolution(s)[..., 0]


def degenerate(s: Array) -> Array:
    """Whether a value is repeated or zero, along a last axis of length one."""
    xp, s = namespace(s), detach(s)
    steps = xp.concat([s[..., :-1] - s[..., 1:], s[..., -1:]], axis=-1)
    return xp.any(steps <= resolution(s)[..., 0], axis=-1, keepdims=True)


def share_ties(w: Array, s: Array) -> Array:
    """`w`, averaged over each group of equal values in `s`. This map is its own adjoint."""
    s = detach(s)
    return branch(~degenerate(s), lambda: w, lambda: _shared(w, s))


def _shared(w: Array, s: Array) -> Array:
    xp = namespace(s)
    # Tiny values that differ by a factor are no tie: their logarithms have different slopes.
    tied = equal_values(s) & (xp.abs(gaps(s)) <= math.sqrt(xp.finfo(s.dtype).eps) * sums(s))
    counts = xp.sum(xp.astype(tied, s.dtype), axis=-1, keepdims=True)
    # Equality to rounding is not transitive. Exchanges between pairs keep the total regardless.
    return w + xp.sum(xp.where(tied, gaps(w), 0) / xp.maximum(counts, counts.mT), axis=-1)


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
        return matmul(U, core, Vh)
    return matmul(matmul(U, core - P * c[..., None, :]) + W * c[..., None, :], Vh)


@builtin
def cliff(s: Array, *, where: Known) -> Array:
    """Zeros shaped like `where`, whose derivative is NaN where that is set.

    A formula in singular vectors and values adds this where it is right but its own derivative
    is not. Within a group of equal values, a change in the matrix has off-diagonal entries that
    neither the values nor the vectors carry.
    """
    return namespace(s).zeros_like(where, dtype=s.dtype)


def _drop(s: Array, where: Array) -> Array:
    xp = namespace(s)
    return xp.where(where, xp.nan, xp.zeros_like(where, dtype=s.dtype))


@rrule.register(cliff)
def _(s: Array, *, where: Known) -> Reverse:
    return cliff(s, where=where), lambda y_bar: (NoTangent(), _drop(s, where) * y_bar + 0 * s)


@frule.register(cliff)
def _(dots: Dots, s: Array, *, where: Known) -> Forward:
    return cliff(s, where=where), _drop(s, where)

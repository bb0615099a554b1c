"""Giving eigenvectors and singular vectors the signs, or phases, that the library gives them.

Those depend on the triangle and the driver that LAPACK is given, so the library's own function is
called too, and our vectors are aligned with its result.
"""

from collections.abc import Callable
from typing import Any

from rules import base
from rules.authoring import Array, cast, namespace, untraced, widened
from rules.backends import library_of
from rules.translations.matrices import constant


def is_numpy(*arrays: Array) -> bool:
    """A translation for NumPy or SciPy also takes a framework's arrays, unlike the original."""
    return library_of(untraced(arrays)) == "numpy"


def _solvable(a: Array, result: Array) -> Array:
    """`a` as a constant that LAPACK accepts. A matrix that is not finite has NaN vectors anyway."""
    a = cast(constant(a), widened(constant(result)).dtype)
    return namespace(a).where(namespace(a).isfinite(a), a, 0)


def _phases(ours: Array, theirs: Array, axis: int) -> Array:
    xp, ours = namespace(theirs), constant(ours)
    overlaps = xp.sum(xp.conj(ours) * theirs, axis=axis, keepdims=True)
    return cast(xp.where(abs(overlaps) > 0, base.sign(overlaps), 1), ours.dtype)


def eigh_as(eigh: Callable[..., Any], found: Any, *matrices: Array) -> Any:
    w, V = found
    theirs = eigh(*[_solvable(a, V) for a in matrices])[1]
    return type(found)(w, base.multiply(V, _phases(V, theirs, -2)))


def svd_as(svd: Callable[..., Any], found: Any, a: Array) -> Any:
    """A right vector follows its left one, so that the product stays `a` at repeated values."""
    U, s, Vh = found
    their_U, _, their_Vh = svd(_solvable(a, U))
    left, right, k = _phases(U, their_U, -2), _phases(Vh, their_Vh, -1), s.shape[-1]
    xp = namespace(left)
    right = xp.concat([xp.conj(left[..., :k]).mT, right[..., k:, :]], axis=-2)
    factors = base.multiply(U, left), s, base.multiply(Vh, right)
    return found._make(factors) if hasattr(found, "_make") else factors

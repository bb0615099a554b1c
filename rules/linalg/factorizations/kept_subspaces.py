"""What the decompositions that keep only a few vectors have in common.

Each follows an orthonormal basis of the kept subspace, which does not rotate within itself, and
the small matrix T to which A reduces in that basis. `eigh` or `svd` of T then gives the vectors,
and handles ties among them. The basis moves by the solution of a Sylvester equation in T and in R,
which is A without the kept part. That equation divides only by gaps between a kept value and a
dropped one.
"""

from typing import Any

import numpy as np

from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Reverse,
    ZeroTangent,
    eye_like,
    frule,
    is_zero,
    namespace,
    rrule,
)
from rules.linalg.matrices import adjoint


def check_count(name: str, k: Any, most: int) -> None:
    if isinstance(k, bool) or not isinstance(k, (int, np.integer)):
        raise TypeError(f"{name}: k must be a Python integer, not {k!r}")
    if not 1 <= k <= most:
        raise ValueError(f"{name}: k must be from 1 to {most} for this matrix, not {k}")


def diagonal_matrix(w: Array, dtype: Any) -> Array:
    rows = namespace(w).broadcast_to(w[..., None, :], (*w.shape, w.shape[-1]))
    return eye_like(rows, dtype) * rows


def ones_or_nan(flags: Array, like: Array) -> Array:
    """1 where a flag is set and NaN elsewhere, in the dtype of `like`."""
    xp = namespace(flags)
    return xp.where(flags, xp.ones_like(flags, dtype=like.dtype), xp.nan)


def sylvester_rules(solve: Any, product: Any) -> None:
    """Register the rules of `solve(B, T, R)`, which is the X with `product(X, T, R) = B`.

    The product is linear in X, and Tᴴ in place of T gives its adjoint.
    """

    @rrule.register(solve)
    def _(B: Array, T: Array, R: Any, **known: Any) -> Reverse:
        X = solve(B, T, R, **known)

        def pullback(X_bar: Array) -> tuple:
            B_bar = solve(X_bar, adjoint(T), R, **known)
            _, _, T_bar, R_bar = rrule(product, X, T, R)[1](-B_bar, lazy=True)
            return NoTangent(), B_bar, T_bar, R_bar

        return X, pullback

    @frule.register(solve)
    def _(dots: Dots, B: Array, T: Array, R: Any, **known: Any) -> Forward:
        X, (_, B_dot, *others) = solve(B, T, R, **known), dots
        rest = B_dot - frule((NoTangent(), ZeroTangent(), *others), product, X, T, R)[1]
        return X, rest if is_zero(rest) else solve(rest, T, R, **known)

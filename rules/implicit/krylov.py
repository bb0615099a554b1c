"""Restarted GMRES, on real vectors."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rules import linalg
from rules.authoring import Array, cast, matmul, namespace, routines
from rules.implicit.vectors import loop, nonzero

_RESTART = 50


class _Basis(NamedTuple):
    """Orthonormal rows V, of which v is the last, with M Vᵀ = Vᵀ H.

    The least residual over the basis is 1 / |null|, where null H = 0 and null[0] = 1.
    """

    V: Array
    v: Array
    H: Array
    null: Array
    count: Any
    going: Array


def _cycle(
    M: Callable[[Array], Array], r: Array, goal: Array, start: Any
) -> tuple[Array, Any, Array]:
    """The best correction for a residual of length 1, the products so far, and the size of M."""
    xp, m = namespace(r), min(_RESTART, r.shape[0])
    norm, eps = xp.linalg.vector_norm, float(xp.finfo(r.dtype).eps)
    index = xp.arange(m + 1, device=routines.device(r))

    def extended(s: _Basis) -> _Basis:
        w, h, k = M(s.v), 0, s.count - start
        for _ in range(2):  # Once is not enough to stay orthogonal.
            part = matmul(s.V, w[:, None])
            w, h = w - matmul(part.mT, s.V)[0], h + part[:, 0]
        length, new = norm(w), index == k + 1
        v = w / nonzero(length)
        H = xp.where(index[:-1] == k, xp.where(new, length, h)[:, None], s.H)
        null = xp.where(new, -xp.sum(s.null * h) / nonzero(length), s.null)
        going = (k + 1 < m) & (goal * norm(null) < 1) & (length > eps * norm(h))
        return _Basis(xp.where(new[:, None], v, s.V), v, H, null, s.count + 1, going)

    V = xp.where(index[:, None] == 0, r, 0)
    null = cast(index == 0, r.dtype)
    s = loop(extended, _Basis(V, r, 0 * null[:, None] * null[:m], null, start, goal < 1))
    y = linalg.pinv(s.H, rtol=eps)[:, :1]
    return matmul(y.mT, s.V[:-1])[0], s.count, xp.max(abs(s.H))


class _State(NamedTuple):
    u: Array
    r: Array
    count: Any
    going: Array


def gmres(M: Callable[[Array], Array], b: Array, tol: float, limit: int) -> tuple[Array, Any]:
    """u with M(u) = b to `tol`, or as near as it gets, and how many products that took."""
    xp = namespace(b)
    norm, eps = xp.linalg.vector_norm, float(xp.finfo(b.dtype).eps)
    goal = tol * norm(b)

    def restarted(s: _State) -> _State:
        length = nonzero(norm(s.r))
        correction, count, size = _cycle(M, s.r / length, goal / length, s.count)
        u = s.u + length * correction
        left = norm(r := b - M(u))
        gains = (left > goal + eps * size * norm(u)) & (left < (1 - 1e-4) * length)
        return _State(u, r, count + 1, gains & (count < limit))

    s = loop(restarted, _State(0 * b, b, 0, goal > 0))
    return s.u, s.count

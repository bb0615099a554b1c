"""Restarted GMRES and conjugate gradients.

Vectors lie along the last axis, and any axes before it hold separate equations. A solver returns
three things: u with M(u) = b to `tol`, or as near as it gets; the number of products with M that it
took; and an estimate of the norm of M.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from rules._internal import routines
from rules.authoring import Array, cast, conj, matmul, namespace, real_part
from rules.linalg.factorizations.pseudoinverse import pinv
from rules.linalg.iterative.loops import loop, nonzero
from rules.linalg.matrices import epsilon

Linear = Callable[[Array], Array]
Solution = tuple[Array, Any, Array]


def _norm(v: Array) -> Array:
    return namespace(v).linalg.vector_norm(v, axis=-1, keepdims=True)


def _inner(u: Array, v: Array) -> Array:
    return real_part(namespace(u).sum(conj(u) * v, axis=-1, keepdims=True))


class _Basis(NamedTuple):
    """Orthonormal rows V, of which v is the last, with M Vᵀ = Vᵀ H.

    The least residual over the basis is 1 / |null|, where null H = 0 and null[0] = 1.
    """

    V: Array
    v: Array
    H: Array
    null: Array
    live: Array
    count: Any
    going: Array


def _cycle(M: Linear, r: Array, goal: Array, start: Any, m: int) -> Solution:
    """One cycle of GMRES: the best correction within m products, for a residual r of length 1."""
    xp, eps = namespace(r), epsilon(r)
    index = xp.arange(m + 1, device=routines.device(r))

    def extended(s: _Basis) -> _Basis:
        w, h, k = xp.where(s.live, M(s.v), 0), 0, s.count - start
        for _ in range(2):  # Once is not enough to stay orthogonal.
            part = conj(matmul(s.V, conj(w)[..., None]))
            w, h = w - matmul(part.mT, s.V)[..., 0, :], h + part[..., 0]
        length, new = _norm(w), index == k + 1
        v = w / nonzero(length)
        H = xp.where(index[:-1] == k, xp.where(new, length, h)[..., None], s.H)
        null = xp.where(new, -xp.sum(s.null * h, axis=-1, keepdims=True) / nonzero(length), s.null)
        live = s.live & (goal * _norm(null) < 1) & (length > eps * _norm(h))
        V = xp.where(new[:, None], v[..., None, :], s.V)
        return _Basis(V, v, H, null, live, s.count + 1, xp.any(live) & (k + 1 < m))

    V = xp.where(index[:, None] == 0, r[..., None, :], 0)
    null = cast(index == 0, r.dtype) + xp.zeros_like(r[..., :1])
    H = 0 * null[..., None] * null[..., None, :m]
    s = loop(extended, _Basis(V, r, H, null, goal < 1, start, xp.any(goal < 1)))
    y = pinv(s.H, rtol=eps)[..., :1]
    size = xp.max(abs(s.H), axis=(-2, -1))[..., None]
    return matmul(y.mT, s.V[..., :-1, :])[..., 0, :], s.count, size


class _Restarted(NamedTuple):
    u: Array
    r: Array
    size: Array
    count: Any
    going: Array


def gmres(M: Linear, b: Array, tol: float, limit: int, restart: int = 50) -> Solution:
    """Solve M(u) = b in about `limit` products at most, restarting after every `restart`."""
    xp, eps, goal = namespace(b), epsilon(b), tol * _norm(b)
    m = max(min(restart, limit, b.shape[-1]), 1)

    def restarted(s: _Restarted) -> _Restarted:
        length = nonzero(_norm(s.r))
        correction, count, size = _cycle(M, s.r / length, goal / length, s.count, m)
        u, size = s.u + length * correction, xp.maximum(s.size, size)
        left = _norm(r := b - M(u))
        gains = (left > goal + eps * size * _norm(u)) & (left < (1 - 1e-4) * length)
        return _Restarted(u, r, size, count + 1, xp.any(gains) & (count < limit))

    s = loop(restarted, _Restarted(0 * b, b, 0 * goal, 0, xp.any(_norm(b) > 0) & (limit > 0)))
    return s.u, s.count, s.size


def preconditioned_gmres(M: Linear, b: Array, tol: float, limit: int, P: Linear) -> Solution:
    """GMRES with a preconditioner P, which approximates the inverse of M.

    P is applied on the right, so that the residual which is minimized is the true one.
    """
    v, count, size = gmres(lambda v: M(P(v)), b, tol, limit, 200 if b.shape[-1] <= 200 else 50)
    u = P(v)
    return u, count, size * _norm(v) / nonzero(_norm(u))


class _Conjugate(NamedTuple):
    u: Array
    r: Array
    p: Array
    energy: Array
    size: Array
    live: Array
    count: Any
    going: Array


def conjugate_gradients(M: Linear, b: Array, tol: float, limit: int, P: Linear) -> Solution:
    """Solve M(u) = b for a positive definite M and preconditioner P.

    It stops if it meets a direction in which M is not positive.
    """
    xp, goal = namespace(b), max(tol, epsilon(b)) * _norm(b)

    def step(s: _Conjugate) -> _Conjugate:
        curvature = _inner(s.p, q := M(s.p))
        live = s.live & (curvature > 0)
        length = xp.where(live, s.energy / nonzero(curvature), 0)
        u, r = s.u + length * s.p, s.r - length * q
        energy = _inner(r, z := P(r))
        p = xp.where(live, z + energy / nonzero(s.energy) * s.p, 0)
        size, live = (
            xp.maximum(s.size, curvature / nonzero(_inner(s.p, s.p))),
            live & (_norm(r) > goal),
        )
        going = xp.any(live) & (s.count + 1 < limit)
        return _Conjugate(u, r, p, energy, size, live, s.count + 1, going)

    def restarted(s: _Restarted) -> _Restarted:
        """Iterate, then recompute the residual, since the updated one drifts from the true one."""
        z, live = P(s.r), _norm(s.r) > goal
        t = loop(step, _Conjugate(s.u, s.r, z, _inner(s.r, z), s.size, live, s.count, s.going))
        left = _norm(r := b - M(t.u))
        gains = (left > 2 * goal) & (left < _norm(s.r) / 2)
        return _Restarted(t.u, r, t.size, t.count, xp.any(gains) & (t.count < limit))

    s = loop(restarted, _Restarted(0 * b, b, 0 * goal, 0, xp.any(goal > 0) & (limit > 0)))
    return s.u, s.count, s.size

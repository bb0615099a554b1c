"""MINRES, for Hermitian equations that may be indefinite. The layout is that of `krylov`."""

from typing import Any, NamedTuple

from rules.authoring import Array, conj, namespace, real_part
from rules.linalg.iterative.krylov import Linear
from rules.linalg.iterative.loops import loop, nonzero
from rules.linalg.matrices import epsilon


def _norm(v: Array) -> Array:
    return namespace(v).linalg.vector_norm(v, axis=-1, keepdims=True)


class _Lanczos(NamedTuple):
    """The last two Lanczos vectors v, directions d and rotations (c, s). |eta| is the residual."""

    u: Array
    v: Array
    v_old: Array
    d: Array
    d_old: Array
    c: Array
    c_old: Array
    s: Array
    s_old: Array
    beta: Array
    eta: Array
    count: Any
    going: Array


class _Restarted(NamedTuple):
    u: Array
    r: Array
    count: Any
    going: Array


def minres(M: Linear, b: Array, tol: float, limit: int) -> Array:
    """u with M(u) = b, for an M of norm near 1, to a residual of `tol` |b| or of rounding."""
    xp, eps = namespace(b), epsilon(b)

    def goal(u: Array) -> Array:
        return max(tol, eps) * _norm(b) + eps * _norm(u)

    def step(t: _Lanczos) -> _Lanczos:
        live = abs(t.eta) > goal(t.u)
        q = xp.where(live, M(t.v) - t.beta * t.v_old, 0)
        alpha = real_part(xp.sum(conj(t.v) * q, axis=-1, keepdims=True))
        beta = _norm(q := q - alpha * t.v)
        pivot = t.c * alpha - t.c_old * t.s * t.beta
        rho = nonzero(xp.sqrt(pivot**2 + beta**2))
        d = t.v - t.s_old * t.beta * t.d_old - (t.s * alpha + t.c_old * t.c * t.beta) * t.d
        c, s, d, v = pivot / rho, beta / rho, xp.where(live, d / rho, 0), q / nonzero(beta)
        u, eta = t.u + c * t.eta * d, -s * t.eta
        going = xp.any(abs(eta) > goal(u)) & (t.count + 1 < limit)
        return _Lanczos(u, v, t.v, d, t.d, c, t.c, s, t.s, beta, eta, t.count + 1, going)

    def restarted(t: _Restarted) -> _Restarted:
        """Iterate, then recompute the residual, since the updated one drifts from the true one."""
        length, none = _norm(t.r), 0 * t.r
        v, zero = t.r / nonzero(length), 0 * length
        start = t.u, v, none, none, none, zero + 1, zero + 1, zero, zero, zero, length
        end = loop(step, _Lanczos(*start, t.count, t.going))
        left = _norm(r := b - M(end.u))
        # Where u has grown, so has the drift, and the next round removes it.
        gains = (left > 4 * goal(end.u)) & (left * goal(t.u) < length * goal(end.u) / 2)
        return _Restarted(end.u, r, end.count, xp.any(gains) & (end.count < limit))

    return loop(restarted, _Restarted(0 * b, b, 0, xp.any(_norm(b) > 0))).u

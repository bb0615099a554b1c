"""A few eigenpairs of a Hermitian matrix, by the locally optimal block iteration (LOBPCG).

Each step takes the best vectors X in the span of the last ones, their residuals and their last
change. The block is wider than the number wanted and starts at random, so it holds every copy of a
repeated value that is wanted, and one more if there is one. Vectors are columns.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rules.authoring import Array, cast, converted, is_complex, matmul, namespace, routines
from rules.linalg.gaps import EQUAL_WITHIN
from rules.linalg.iterative.loops import loop, nonzero
from rules.linalg.matrices import adjoint, epsilon, hermitian_part

SPARE = 3
"""How many more vectors than are wanted follow each end of the spectrum."""
ROUNDING = 1000
"""A residual of this many eps will do, once it has stopped falling."""


class Eigenpairs(NamedTuple):
    """Ascending values and their vectors. The other fields have a last axis of length one."""

    w: Array
    V: Array
    size: Array
    """The norm of the matrix, from below."""
    gap: Array
    """How far the first value that is dropped is from being wanted."""
    error: Array
    """The largest residual, over `size`."""
    converged: Array


class _Block(NamedTuple):
    X: Array
    AX: Array
    change: Array
    w: Array
    low: Array
    high: Array
    """The least and the greatest Ritz value so far."""


class _State(NamedTuple):
    X: Array
    AX: Array
    change: Array
    w: Array
    low: Array
    high: Array
    done: Array
    best: Array
    idle: Array
    """The least error so far, and the steps since."""
    count: Any
    going: Array


def random_block(like: Array, shape: tuple[int, ...]) -> Array:
    """The same at every call. A matrix from a formula could miss a symmetric eigenvector."""
    rng = np.random.default_rng(0x10B9C6)
    G = rng.standard_normal(shape[-2:])
    G = G + 1j * rng.standard_normal(shape[-2:]) if is_complex(like) else G
    return 1 * namespace(like).broadcast_to(converted(G, like.dtype, like), shape)


def _norms(X: Array) -> Array:
    return namespace(X).linalg.vector_norm(X, axis=-2)


def _largest(v: Array) -> Array:
    return namespace(v).max(v, axis=-1, keepdims=True)


def _columns(X: Array, places: Array) -> Array:
    xp = namespace(X)
    places = xp.broadcast_to(places[..., None, :], (*X.shape[:-1], places.shape[-1]))
    return xp.take_along_axis(X, places, axis=-1)


def _ends(k: int, which: str, n: int) -> tuple[int, int]:
    """How many vectors follow the low end and the high end. Either may have the largest values."""
    p = k + SPARE
    both = {"LM": (p, p), "BE": (k // 2 + SPARE, p - k // 2)}
    low, high = both.get(which, (0, p) if which == "LA" else (p, 0))
    return (low, high) if low + high < n else (n, 0)


def _nearest_zero(H: Array, AS: Array, Y: Array, low: Array, high: Array, p: int) -> tuple:
    """Ritz pairs for the values of least magnitude, given all the Ritz vectors Y.

    Inside a spectrum a Ritz value can be near zero by accident, so there |A x| decides.
    """
    xp, rounding = namespace(H), EQUAL_WITHIN * epsilon(H) * (high - low)
    least = adjoint(xp.linalg.svd(xp.linalg.qr(AS)[1])[2])[..., -p:]
    at_an_end = xp.where((high > rounding)[..., None], Y[..., :p], Y[..., -p:])
    Y = xp.where(((low < -rounding) & (high > rounding))[..., None], least, at_an_end)
    w, Z = xp.linalg.eigh(hermitian_part(matmul(adjoint(Y), H, Y)))
    return w, matmul(Y, Z)


def _best_in(S: Array, AS: Array, old: Any, which: str, ends: tuple[int, int]) -> _Block:
    """The Rayleigh-Ritz step, in an orthonormal basis S that starts with the last vectors."""
    xp, p, H = namespace(S), sum(ends), hermitian_part(matmul(adjoint(S), AS))
    w, Y = xp.linalg.eigh(H)
    low, high = w[..., :1], w[..., -1:]
    if old is not None:
        low, high = xp.minimum(low, old.low), xp.maximum(high, old.high)
    if which == "SM":
        w, Y = _nearest_zero(H, AS, Y, low, high, p)
    else:
        last = w.shape[-1] - ends[1]
        w, Y = (xp.concat([x[..., : ends[0]], x[..., last:]], axis=-1) for x in (w, Y))
    return _Block(matmul(S, Y), matmul(AS, Y), matmul(S[..., p:], Y[..., p:, :]), w, low, high)


def _margins(s: Any, k: int, which: str) -> tuple[Array, Array]:
    """Flags for the k values that are wanted, and how far each of the others is from them."""
    xp, w = namespace(s.w), s.w
    if which == "BE":
        place = xp.arange(w.shape[-1], device=routines.device(w)) + xp.zeros_like(w)
        low, high = k // 2, w.shape[-1] - (k - k // 2)
        margin = w[..., high, None] - w
        margin = xp.minimum(margin, w - w[..., low - 1, None]) if low else margin
        return (place < low) | (place >= high), margin
    rank = _norms(s.AX) if which == "SM" else {"LM": -abs(w), "LA": -w, "SA": w}[which]
    wanted = xp.argsort(xp.argsort(rank, axis=-1), axis=-1) < k
    return wanted, rank - _largest(xp.where(wanted, rank, -xp.inf))


def _error(s: Any, k: int, which: str) -> Array:
    """The largest residual that has yet to vanish, over the norm of the matrix."""
    xp, (wanted, margin) = namespace(s.w), _margins(s, k, which)
    residuals, counts = _norms(s.AX - s.X * s.w[..., None, :]), wanted
    if which == "LM":
        # The next value at either end must be known well enough to be sure that it is smaller.
        edge = xp.ones_like(wanted[..., :1])
        padded = xp.concat([edge, wanted, edge], axis=-1)
        counts = wanted | ((padded[..., :-2] | padded[..., 2:]) & (residuals > 1e-3 * margin))
    return _largest(xp.where(counts, residuals, 0)) / nonzero(xp.maximum(s.high, -s.low))


def lobpcg(
    times: Callable[[Array], Array], like: Array, k: int, which: str, tol: float, limit: int
) -> Eigenpairs:
    """`times(X)` is A X, with entries near 1 in size. `like` is a column that it could be given."""
    xp, eps, (*batch, n, _) = namespace(like), epsilon(like), like.shape
    ends, goal = _ends(k, which, n), max(tol, EQUAL_WITHIN / 4 * eps)

    def improved(columns: Array, old: Any) -> _Block:
        # Householder's basis is orthonormal even where the columns have become dependent.
        S = xp.linalg.qr(columns)[0]
        return _best_in(S, times(S), old, which, ends)

    def step(s: _State) -> _State:
        R = s.AX - s.X * s.w[..., None, :]
        # The slope of |A x| has A² in it.
        further = [times(R)] if which == "SM" else []
        new = improved(xp.concat([s.X, R, s.change, *further], axis=-1), s)
        kept = [
            xp.where(s.done if a.ndim == s.done.ndim else s.done[..., None], a, b)
            for a, b in zip(s, new)
        ]
        error = _error(new, k, which)
        idle = xp.where(error < s.best, 0, s.idle + 1)
        stalled = (error <= ROUNDING * eps) & (error <= 2 * s.best) & (8 * idle > 80 + s.count)
        done = s.done | (error <= goal) | stalled
        going = xp.any(~done) & (s.count + 1 < limit)
        return _State._make([*kept, done, xp.minimum(error, s.best), idle, s.count + 1, going])

    s: Any = improved(random_block(like, (*batch, n, sum(ends))), None)
    if sum(ends) == n:
        done = _error(s, k, which) <= max(tol, ROUNDING * eps)
    else:
        zero = 0 * s.low
        s = loop(step, _State._make([*s, zero > 0, zero + xp.inf, zero, 0, xp.any(zero == 0)]))
        done = s.done
    wanted, margin = _margins(s, k, which)
    places = xp.argsort(cast(~wanted, s.w.dtype), axis=-1, stable=True)[..., :k]
    w, gap = xp.take_along_axis(s.w, places, axis=-1), -_largest(xp.where(wanted, -xp.inf, -margin))
    size = xp.maximum(s.high, -s.low)
    return Eigenpairs(w, _columns(s.X, places), size, gap, _error(s, k, which), done)

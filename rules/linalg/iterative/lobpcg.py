"""A few eigenpairs of a Hermitian matrix, by the locally optimal block iteration (LOBPCG).

Each step takes the best vectors X in the span of the last ones, their residuals and their last
change. The block is wider than the number wanted and starts at random, so it holds every copy of a
repeated value that is wanted, and one more if there is one. Vectors are columns. `spectra` checks
the answer.
"""

from typing import Any, NamedTuple

from rules._internal import routines
from rules.authoring import Array, cast, matmul, namespace
from rules.linalg.gaps import EQUAL_WITHIN
from rules.linalg.iterative.loops import loop, nonzero
from rules.linalg.iterative.spectra import (
    ROUNDING,
    Problem,
    Product,
    largest,
    norms,
    pairs_at,
    random_block,
    rank,
)
from rules.linalg.matrices import adjoint, epsilon, hermitian_part

SPARE = 3
"""How many vectors beyond the wanted ones are iterated at each end of the spectrum."""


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
    stalled: Array
    """The least error so far, and the number of steps that have not lowered it."""
    count: Any
    going: Array


def _ends(k: int, which: str) -> tuple[int, int]:
    """How many vectors to iterate at the low end of the spectrum and at the high end.

    "LM" needs both, since the values of largest magnitude may be at either.
    """
    p = k + SPARE
    both = {"LM": (p, p), "BE": (k // 2 + SPARE, p - k // 2)}
    return both.get(which, (0, p) if which == "LA" else (p, 0))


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
    ranks = norms(s.AX) if which == "SM" else rank(w, which)
    wanted = xp.argsort(xp.argsort(ranks, axis=-1), axis=-1) < k
    return wanted, ranks - largest(xp.where(wanted, ranks, -xp.inf))


def _error(s: Any, problem: Problem) -> Array:
    """The largest excess of a relevant residual over what `tol` allows, relative to A's norm."""
    xp, (wanted, margin) = namespace(s.w), _margins(s, problem.k, problem.which)
    residuals, counts, scales = norms(s.AX - s.X * s.w[..., None, :]), wanted, abs(s.w)
    if problem.which == "LM":
        # The next value at either end must be known well enough to be sure that it is smaller.
        edge = xp.ones_like(wanted[..., :1])
        padded = xp.concat([edge, wanted, edge], axis=-1)
        counts = wanted | ((padded[..., :-2] | padded[..., 2:]) & (residuals > 1e-3 * margin))
    if problem.is_differentiated:
        # A derivative reads the vectors, whose error is the residual over the gap.
        scales = xp.minimum(scales, -largest(xp.where(wanted, -xp.inf, -margin)))
    excess = xp.where(counts, residuals - problem.tol * scales, 0)
    return largest(excess) / nonzero(xp.maximum(s.high, -s.low))


def lobpcg(times: Product, like: Array, problem: Problem) -> tuple[Array, Array]:
    """The values and vectors after the last step. `like` is a column that `times` could take."""
    xp, eps, (*batch, n, _) = namespace(like), epsilon(like), like.shape
    k, which = problem.k, problem.which
    ends = _ends(k, which)
    width = sum(ends) * (3 if which == "SM" else 2)
    noise = random_block(like, (*batch, n, width), 3) * (eps / n**0.5)

    def improved(columns: Array, old: Any) -> _Block:
        S = xp.linalg.qr(columns)[0]
        return _best_in(S, times(S), old, which, ends)

    def step(s: _State) -> _State:
        R = s.AX - s.X * s.w[..., None, :]
        # The slope of |A x| has A² in it.
        D = xp.concat([R, s.change, *([times(R)] if which == "SM" else [])], axis=-1)
        # For a dependent column, Householder's basis has a coordinate vector. With a decoupled row
        # that is an eigenvector, and would displace the block's part along the wanted ones.
        D = D / nonzero(norms(D))[..., None, :] + noise
        new = improved(xp.concat([s.X, D], axis=-1), s)
        kept = [
            xp.where(s.done if a.ndim == s.done.ndim else s.done[..., None], a, b)
            for a, b in zip(s, new)
        ]
        error = _error(new, problem)
        stalled = xp.where(error < s.best, 0, s.stalled + 1)
        # Far above rounding, a residual may also stand still while a close value is told apart.
        patient = (
            xp.where(error <= 2 * EQUAL_WITHIN * eps, 8 * stalled - 80, 2 * stalled - 200) > s.count
        )
        is_stuck = (error <= ROUNDING * eps) & (error <= 2 * s.best) & patient
        done = s.done | (error <= EQUAL_WITHIN / 4 * eps) | is_stuck
        going = xp.any(~done) & (s.count + 1 < problem.limit)
        return _State._make([*kept, done, xp.minimum(error, s.best), stalled, s.count + 1, going])

    s: Any = improved(random_block(like, (*batch, n, sum(ends)), 4), None)
    zero = 0 * s.low
    s = loop(step, _State._make([*s, zero > 0, zero + xp.inf, zero, 0, xp.any(zero == 0)]))
    dropped = cast(~_margins(s, k, which)[0], s.w.dtype)
    return pairs_at(s.w, s.X, xp.argsort(dropped, axis=-1, stable=True)[..., :k])

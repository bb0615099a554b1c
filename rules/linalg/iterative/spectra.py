"""Which eigenvalues are wanted, and a check that computed pairs are those.

A small residual shows that a pair is an eigenpair. It is a wanted one if A has no better value on
the complement of the kept vectors: for the smallest, if A - w is positive definite there, with w
the last kept value. Conjugate gradients from a fresh random b decide that. While every curvature is
positive, the residual is p(A - w) b for a polynomial with p(0) = 1 and positive roots. So it keeps
all of b's part along any better eigenvector, and cannot become small.

Vectors are columns, and `times(X)` is A X for an A whose norm is near 1.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rules._internal import routines
from rules.authoring import Array, branch, conj, converted, is_complex, matmul, namespace, real_part
from rules.linalg.gaps import EQUAL_WITHIN
from rules.linalg.iterative.loops import loop, nonzero
from rules.linalg.matrices import adjoint, epsilon
from rules.linalg.systems import on_finite_matrices

Product = Callable[[Array], Array]

ROUNDING = 1000
"""A residual of this many eps is accepted, once it has stopped falling."""
STEPS = 10_000
"""The default limit of an iteration."""
UNLIKELY = 1e-6
"""The residual at which a random start counts as solved.

A standard normal component is smaller than this with about this probability.
"""


class Problem(NamedTuple):
    """What `eigsh` was asked for."""

    k: int
    which: str
    tol: float
    maxiter: int | None
    is_differentiated: bool
    is_shifted: bool = False

    @property
    def limit(self) -> int:
        return self.maxiter or STEPS


class Eigenpairs(NamedTuple):
    """Ascending values, their vectors, and what is known of them. The last axis has length k."""

    w: Array
    V: Array
    residuals: Array
    """The norm of each pair's residual, relative to the norm of the matrix."""
    is_wanted: Array
    """Whether it is known that no value which was left out should have been chosen instead."""
    is_tied: Array
    """Whether a value that was left out may tie with this one, which then has no derivative."""


def random_block(like: Array, shape: tuple[int, ...], seed: int) -> Array:
    """Normal random numbers that are the same at every call.

    Columns from a formula could be orthogonal to an eigenvector that has a symmetry, and so miss
    it.
    """
    rng = np.random.default_rng([0x10B9C6, seed])
    G = rng.standard_normal(shape[-2:])
    G = G + 1j * rng.standard_normal(shape[-2:]) if is_complex(like) else G
    return 1 * namespace(like).broadcast_to(converted(G, like.dtype, like), shape)


def norms(X: Array) -> Array:
    return namespace(X).linalg.vector_norm(X, axis=-2)


def largest(v: Array) -> Array:
    return namespace(v).max(v, axis=-1, keepdims=True)


def rank(w: Array, which: str) -> Array:
    """A score by which to sort the values: the lower it is, the more `which` wants that value."""
    return {"SA": w, "LA": -w, "SM": abs(w), "LM": -abs(w)}[which]


def ends(k: int, which: str) -> list[tuple[str, slice]]:
    """Split `which` into requests for one part of the spectrum each.

    Each comes with the slice of the k results that it fills. Only "BE", both ends, has two.
    """
    if which != "BE":
        return [(which, slice(0, k))]
    return [("SA", slice(0, k // 2))] * (k > 1) + [("LA", slice(k // 2, k))]


def pairs_at(w: Array, V: Array, places: Array) -> tuple[Array, Array]:
    """The values of `w` and the columns of V at these positions."""
    xp = namespace(V)
    columns = xp.broadcast_to(places[..., None, :], (*V.shape[:-1], places.shape[-1]))
    return xp.take_along_axis(w, places, axis=-1), xp.take_along_axis(V, columns, axis=-1)


def best_pairs(w: Array, V: Array, k: int, which: str) -> tuple[Array, Array]:
    """The k pairs that `which` asks for, given all the pairs with `w` ascending."""
    xp, last = namespace(w), w.shape[-1] - (k - k // 2)
    if which == "BE":
        w, V = (xp.concat([x[..., : k // 2], x[..., last:]], axis=-1) for x in (w, V))
        return w, V
    order = xp.argsort(rank(w, which), axis=-1, stable=True)
    return pairs_at(w, V, xp.sort(order[..., :k], axis=-1))


def joined_ties(w: Array, flags: list[Array], margin: Array) -> Array:
    """Join the flags for ties from each of the `ends`.

    All are set if an unflagged value is close to a flagged one.
    """
    xp = namespace(w)
    tied = xp.concat(flags, axis=-1)
    close = (tied[..., 1:] != tied[..., :-1]) & (w[..., 1:] - w[..., :-1] <= 2 * margin)
    return tied | xp.any(close, axis=-1, keepdims=True)


def whole_spectrum(H: Array) -> tuple[Array, ...]:
    return on_finite_matrices(lambda H: tuple(namespace(H).linalg.eigh(H)), H)


def from_whole_spectrum(H: Array, problem: Problem) -> tuple[Eigenpairs, Array]:
    """The wanted pairs of a Hermitian array, and its norm."""
    xp, k, flags, (values, vectors) = namespace(H), problem.k, [], whole_spectrum(H)
    w, V = best_pairs(values, vectors, k, problem.which)
    margin = EQUAL_WITHIN * epsilon(w) * largest(abs(values))
    for which, kept in ends(k, problem.which):
        ranks, count = rank(w[..., kept], which), kept.stop - kept.start
        if k == values.shape[-1]:
            flags.append(ranks < ranks)
        else:
            dropped = xp.sort(rank(values, which), axis=-1)[..., count : count + 1]
            flags.append(dropped - ranks <= margin)
    size = nonzero(largest(abs(values)))[..., None]
    residuals = norms((matmul(H, V) - V * w[..., None, :]) / size)
    return Eigenpairs(w, V, residuals, ~xp.isnan(w), joined_ties(w, flags, margin)), size


class _Gradients(NamedTuple):
    r: Array
    p: Array
    squares: Array
    is_positive: Array
    count: Any
    going: Array


def _is_definite(times: Product, V: Array, asked: Array, limit: int, seed: int) -> Array:
    """Whether the matrix that `times` applies is positive definite on the complement of V.

    `times` may apply a different matrix to each column, and there is one answer for each.

    It is False where it is not `asked`, and where `limit` steps leave it open.
    """
    xp, Vh = namespace(V), adjoint(V)

    def outside(X: Array) -> Array:
        return X - matmul(V, matmul(Vh, X))

    def dots(X: Array, Y: Array) -> Array:
        return real_part(xp.sum(conj(X) * Y, axis=-2))

    def step(s: _Gradients) -> _Gradients:
        q, live = times(s.p), s.is_positive & (s.squares > UNLIKELY**2)
        curvature = dots(s.p, q)
        is_positive = s.is_positive & (~live | (curvature > 0))
        live = live & is_positive
        r = outside(s.r - xp.where(live, s.squares / nonzero(curvature), 0)[..., None, :] * q)
        squares = dots(r, r)
        p = r + xp.where(live, squares / nonzero(s.squares), 0)[..., None, :] * s.p
        going = xp.any(live & (squares > UNLIKELY**2)) & (s.count + 1 < limit)
        return _Gradients(r, p, squares, is_positive, s.count + 1, going)

    b = outside(outside(random_block(V, (*V.shape[:-1], asked.shape[-1]), seed)))
    s = loop(step, _Gradients(b, b, dots(b, b), asked, 0, xp.any(asked)))
    return s.is_positive & (s.squares <= UNLIKELY**2)


def _all_rank_above(
    times: Product, V: Array, which: str, bounds: Array, limit: int, seed: int
) -> Array:
    """For each bound, whether A's values on the complement of V all have a higher `rank`."""
    xp, count = namespace(V), bounds.shape[-1]
    signs = {"SA": [1], "LA": [-1]}.get(which, [1, -1])
    sign = converted(np.repeat(signs, count), bounds.dtype, bounds)
    shift = xp.concat([bounds] * len(signs), axis=-1)

    def shifted(X: Array) -> Array:
        return sign * times(X) - shift[..., None, :] * X

    asked = shift > 0 if which == "SM" else xp.isfinite(shift)
    sides = _is_definite(shifted, V, asked, limit, seed)
    first, last = sides[..., :count], sides[..., -count:]
    if which != "SM":
        return first & last

    def squared(X: Array) -> Array:
        return times(times(X)) - bounds[..., None, :] ** 2 * X

    # Only values on both sides of zero need the square, which squares the number of steps.
    known = first | last | (bounds <= 0)
    return branch(
        known, lambda: known, lambda: known | _is_definite(squared, V, ~known, limit, seed)
    )


def has_converged(w: Array, residuals: Array, tol: float) -> Array:
    """Whether each residual meets `tol`, with a margin since A's norm may be underestimated."""
    return residuals <= 2 * tol * abs(w) + 4 * ROUNDING * epsilon(w)


def checked(times: Product, w: Array, V: Array, problem: Problem, seed: int) -> Eigenpairs:
    """The pairs with their residuals and flags, from fresh products with A.

    Nothing is taken on trust from the solver that found them.
    """
    xp, eps, wanted, tied = namespace(V), epsilon(V), [], []
    residuals, limit = norms(times(V) - V * w[..., None, :]), 3 * max(problem.limit, STEPS)
    overlaps = matmul(adjoint(V), V) - xp.eye(problem.k, dtype=V.dtype, device=routines.device(V))
    residuals = xp.maximum(residuals, norms(overlaps))
    # A vector errs by its residual over the gap.
    margin = xp.clip(8 * largest(residuals), min=EQUAL_WITHIN * eps)
    converged = xp.all(has_converged(w, residuals, problem.tol), axis=-1, keepdims=True)
    for which, kept in ends(problem.k, problem.which):
        ranks = rank(w[..., kept], which)
        cut = largest(ranks)
        slack = 2 * EQUAL_WITHIN * eps + 2 * problem.tol * abs(cut)
        bounds = xp.concat([cut - slack, *[cut + margin] * problem.is_differentiated], axis=-1)
        above = _all_rank_above(times, V, which, xp.where(converged, bounds, -xp.inf), limit, seed)
        is_apart = above[..., 1:] if problem.is_differentiated else converged
        wanted.append(xp.broadcast_to(xp.any(above, axis=-1, keepdims=True), ranks.shape))
        tied.append(~is_apart & (ranks >= cut - slack - margin))
    is_wanted = converged & xp.concat(wanted, axis=-1)
    if problem.which == "SM":
        # A mixture of the vectors of w and -w has a smaller value than either, but not |A v|.
        excess = xp.sqrt(w**2 + residuals**2) - abs(w)
        is_wanted = is_wanted & (excess <= 4 * EQUAL_WITHIN * eps + 2 * problem.tol * abs(w))
    return Eigenpairs(w, V, residuals, is_wanted, joined_ties(w, tied, margin))

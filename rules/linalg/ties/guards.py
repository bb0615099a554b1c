"""The guards in the pullbacks of `eigh`, `eig` and `svd`.

Each returns the textbook's quotients by the gaps if the values are well apart. Otherwise a `Judge`
restores those that were dropped at ties, or makes the gradient of that matrix NaN.

`zero_bars` are the cotangents of D and of the mark, which `higher_orders` explains.
"""

import math
from collections.abc import Callable
from typing import Any

from rules._internal import routines
from rules.authoring import Array, branch, cast, conj, detach, is_complex, is_zero, namespace
from rules.linalg.gaps import means_over_ties, negligible, steps_between, steps_down, sums
from rules.linalg.matrices import adjoint, diagonal_of, epsilon, largest_entry
from rules.linalg.small.entrywise import fused_if_small
from rules.linalg.systems import nan_unless
from rules.linalg.ties.counting import throughout
from rules.linalg.ties.higher_orders import (
    gap_quotients,
    is_whole,
    nan_derivative,
    over_gaps,
    shared,
    split_ties,
    within_eigenspaces,
)
from rules.linalg.ties.losses import ignores_cluster, lasting_ties
from rules.linalg.ties.quotients import Judge
from rules.linalg.ties.rounding import (
    Quotients,
    column_norms,
    column_sizes,
    differences,
    local_scales,
    noise_floor,
    well_apart,
)


def eigh_cotangent(
    X: Any, w_bar: Any, zero_bars: list, y: tuple[Array, ...], broadening: float, phase: bool
) -> tuple[Any, Any]:
    """M = F ∘ (X - Xᴴ) / 2 and w_bar, where X = Vᴴ V_bar and y is w, V and D.

    With `phase`, M is NaN for a loss that depends on the phase of a complex vector.
    """
    (w, V, D), (D_bar, *mark_bars) = y, zero_bars
    within = within_eigenspaces(D_bar, w)
    if is_zero(X):
        return within, w_bar if broadening else shared(w_bar, w)
    whole, norms = is_zero(D_bar) and is_whole(mark_bars), column_norms(X)
    M = gap_quotients(_skew_part(X, norms), w, D, broadening)
    if not broadening and w.shape[-1] > 1:
        known = detach(w)
        steps = known[..., 1:] - known[..., :-1]
        apart = well_apart(steps, known, norms[..., 1:] + norms[..., :-1], M)
        M, w_bar = _judged(apart, _restore_hermitian, M, w_bar, X, known, V, whole)
    if not broadening and phase and is_complex(V):
        M = _nan_if_phase_matters(M, X, norms, w, whole)
    return within + M, w_bar


def eig_cotangent(X: Any, w_bar: Any, zero_bars: list, y: tuple[Array, ...]) -> tuple[Any, Any]:
    """M = conj(F) ∘ X and w_bar, where X = Vᴴ U_bar and y is w, V and D."""
    (w, V, D), (D_bar, *mark_bars) = y, zero_bars
    within = within_eigenspaces(D_bar, w)
    if is_zero(X):
        return within, shared(w_bar, w)
    M = over_gaps(X, adjoint(D), w=conj(w))
    if w.shape[-1] > 1:
        whole, known, norms = is_zero(D_bar) and is_whole(mark_bars), detach(w), column_norms(X)
        terms = norms if is_zero(w_bar) else norms + abs(detach(w_bar) * known)
        largest = namespace(w).max(terms, axis=-1, keepdims=True)
        apart = well_apart(steps_between(known), known, largest, M)
        M, w_bar = _judged(apart, _restore_general, M, w_bar, X, known, V, whole)
    return within + M, w_bar


@fused_if_small(ndim=(2, 1))
def _skew_part(M: Array, norms: Array) -> Array:
    """(M - Mᴴ) / 2, less the entries that are mere rounding, which a small gap would magnify."""
    xp, half = namespace(M), 0.5 * M
    K = half - adjoint(half)
    noise = 2 * epsilon(M) * norms
    noise = xp.where(xp.isinf(noise), 0, noise)
    rounding = xp.abs(detach(K)) < noise[..., None] + noise[..., None, :]
    return K - xp.where(rounding, detach(K), 0)


def _restore_hermitian(
    judge: Judge, X: Array, kept: Array, w: Array, b: Array, sizes: Array, V: Array
) -> Array:
    q = differences(X * 0.5 - adjoint(X) * 0.5, kept, w, b, sizes, local_scales(V, w))
    return judge.amendment(q, X, ignores_cluster(judge.values, X), lasting_ties(judge.values, V, X))


def _restore_general(
    judge: Judge, X: Array, kept: Array, w: Array, b: Array, sizes: Array, V: Array
) -> Array:
    # The cotangents of V and of its inverse have cancelled, so X understates its own rounding.
    sizes = 4 * (largest_entry(sizes) + abs(b * w)[..., None, :])
    return judge.amendment(differences(X, kept, conj(w), b, sizes, local_scales(V, w)))


def _judged(
    apart: Array,
    restore: Callable[..., Array],
    M: Array,
    w_bar: Any,
    X: Array,
    w: Array,
    V: Array,
    whole: Any,
) -> tuple[Array, Any]:
    """M and w_bar, with what `restore` adds for each matrix whose values are not well `apart`."""
    # A branch returns only arrays.
    count = 1 if is_zero(w_bar) else 2

    def amended(M: Array, w_bar: Any, X: Array, w: Array, V: Array, whole: Any) -> tuple:
        kept, known = detach(M), detach(X)
        b = namespace(w).zeros_like(w) if count == 1 else cast(detach(w_bar), w.dtype)
        sizes = column_sizes(known)
        judge = Judge(w, b, kept, sizes, whole)
        restored = M + restore(judge, known, kept, w, b, sizes, detach(V))
        restored = restored + judge.verdict() + nan_derivative(X, where=judge.restored_at_tie)
        if count == 1:
            return (restored,)
        return restored, judge.unshared(w_bar, split_ties(w_bar, w=w))

    operands = M, None if count == 1 else w_bar, X, w, V, whole
    results = _branch_by_matrix(apart, lambda: (M, w_bar)[:count], amended, *operands)
    return (*results, w_bar)[:2]


def svd_cotangent(
    factors: tuple[Array, Array, Array],
    s_bar: Array,
    terms: tuple[Array, Array],
    quotients: tuple[Array, Array],
    rest: list[Array],
    whole: Any,
) -> tuple[Array, ...]:
    """P_bar, s_bar, and `rest` divided by the values, as named in `singular_values._pull`.

    The `terms` are J + L, which rotates U and V alike, and J - L, which rotates them apart. The
    `quotients` are twice the parts of P_bar that F and G gave. `rest` holds U_bar - U J if U is
    tall. Phases are tested where the cotangent is `whole`.
    """
    s, (F, G) = factors[1], quotients
    P_bar, known = (F + G) * 0.5, detach(s)
    P_bar, *others = _branch_by_matrix(
        well_apart(steps_down(known), known, 2 * column_norms(terms[0]), P_bar),
        lambda: (P_bar, s_bar, *[R / s[..., None, :] for R in rest]),
        lambda U, s, Vh, s_bar, alike, apart, F, G, *rest: _restore_singular(
            (U, s, Vh), s_bar, (alike, apart), (F * 0.5, G * 0.5), list(rest)
        ),
        *(*factors, s_bar, *terms, F, G, *rest),
    )
    if whole is not False:
        norms = column_norms(terms[0]) + column_norms(terms[1])
        P_bar = _nan_if_phase_matters(P_bar, terms[0], norms, s, whole)
    return P_bar, *others


def _restore_singular(
    factors: tuple[Array, Array, Array],
    s_bar: Array,
    terms: tuple[Array, Array],
    kept: tuple[Array, Array],
    rest: list[Array],
) -> tuple[Array, ...]:
    """`svd_cotangent`, where values are close or small."""
    xp, P_bar = namespace(s_bar), kept[0] + kept[1]
    U, s, Vh, b, alike, apart, F, G = map(detach, (*factors, s_bar, *terms, *kept))
    sizes = xp.maximum(column_sizes(alike), column_sizes(apart))
    scales = xp.minimum(local_scales(U, s), local_scales(Vh.mT, s))
    judge = Judge(s, b, F + G, sizes)
    ignored = ignores_cluster(judge.values, alike, apart)
    one_sided = throughout(abs(alike) == abs(apart))
    lasting = lasting_ties(judge.values, adjoint(Vh), alike, one_sided)

    # F pairs each value with another, G with the negative of another, and the rest with zero.
    within = differences(alike * 0.5 - adjoint(alike) * 0.5, F, s, b, sizes, scales)
    P_bar = P_bar + judge.amendment(within, alike, ignored, lasting)
    K = apart * 0.5 - adjoint(apart) * 0.5
    across = within._replace(K=K, gap=sums(s), kept=G, change=sums(b))
    P_bar = P_bar + judge.amendment(across, None, ignored, lasting, diagonal=is_complex(U))
    outer = []
    for R in rest:
        over = R / xp.where(negligible(s), xp.inf, factors[1])[..., None, :]
        q = Quotients(detach(R), s[..., None, :], detach(over), sizes, scales, b[..., None, :])
        over = over + judge.amendment(q, diagonal=True)
        outer.append(over + nan_derivative(R, where=judge.restored_at_tie))

    P_bar = P_bar + judge.verdict() + nan_derivative(terms[0], where=judge.restored_at_tie)
    return P_bar, judge.unshared(s_bar, means_over_ties(s_bar, s)), *outer


def _nan_if_phase_matters(M: Array, X: Array, norms: Array, w: Array, whole: Any) -> Array:
    """M, or NaN if X = Vᴴ V_bar has an imaginary diagonal beyond what the loss's rounding gives."""
    if whole is False or not X.shape[-1]:
        return M
    xp = namespace(X)
    typical = X.shape[-1] ** -0.5 * xp.max(norms, axis=-1, keepdims=True)
    allowed = 4e-3 * typical + noise_floor(w, whole)[..., 0]
    return nan_unless(~(abs(xp.imag(diagonal_of(detach(X)))) > allowed), M)


def _branch_by_matrix(
    apart: Array, plain: Callable[[], tuple], amended: Callable[..., tuple], *operands: Any
) -> tuple:
    """`plain()`, but `amended(*operands)` for the matrices whose row of flags is not all set.

    Among many matrices a few always have close values, so those are picked out where they can be.
    `branch` cannot do the picking, since there are several results and they may be differentiated.
    """

    def where_close() -> tuple:
        arrays = [x for x in operands if hasattr(x, "shape")]
        if math.prod(apart.shape[:-1]) < 64 or not routines.are_plain(apart, *arrays):
            return amended(*operands)
        xp, results = namespace(apart), tuple(1 * x for x in plain())
        at = xp.nonzero(~xp.all(apart, axis=-1))
        picked = [x[at] if hasattr(x, "shape") else x for x in operands]
        for result, part in zip(results, amended(*picked)):
            result[at] = part
        return results

    return branch(apart, plain, where_close)

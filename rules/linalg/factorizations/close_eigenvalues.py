"""The guards in the pullbacks of `eigh` and `eig`, which apply `close_values`.

Each takes the quotients M that the rule made of X = Vᴴ V_bar, and the cotangent of the values, and
returns them as they are if the values are well apart. `whole` is from `phases.is_whole`.
"""

from collections.abc import Callable
from typing import Any

from rules.authoring import Array, cast, conj, detach, is_zero, namespace
from rules.linalg.factorizations.close_values import Judge, unless_apart
from rules.linalg.factorizations.eigenspaces import split_ties, steps_between
from rules.linalg.factorizations.lasting_ties import lasting_ties
from rules.linalg.factorizations.loss_forms import ignores_cluster
from rules.linalg.factorizations.quotients import differences
from rules.linalg.factorizations.rounding import (
    column_norms,
    column_sizes,
    local_scales,
    well_apart,
)
from rules.linalg.factorizations.singular_kernels import nan_derivative
from rules.linalg.matrices import adjoint, epsilon, largest_entry


def skew_part(M: Array, norms: Array) -> Array:
    """(M - Mᴴ) / 2, less the entries that are mere rounding, which a small gap would magnify."""
    xp, half = namespace(M), 0.5 * M
    K = half - adjoint(half)
    noise = 2 * epsilon(M) * norms
    noise = xp.where(xp.isinf(noise), 0, noise)
    rounding = xp.abs(detach(K)) < noise[..., None] + noise[..., None, :]
    return K - xp.where(rounding, detach(K), 0)


def judged_hermitian(
    M: Array, w_bar: Any, X: Array, norms: Array, w: Array, V: Array, whole: Any
) -> tuple[Array, Any]:
    """`norms` are those of the columns of X."""
    if w.shape[-1] < 2:
        return M, w_bar
    known = detach(w)
    steps, norms = known[..., 1:] - known[..., :-1], norms[..., 1:] + norms[..., :-1]
    apart = well_apart(steps, known, norms, M)
    return _judged(apart, _restore_hermitian, M, w_bar, X, known, V, whole)


def judged_general(
    M: Array, w_bar: Any, X: Array, w: Array, V: Array, whole: Any
) -> tuple[Array, Any]:
    if w.shape[-1] < 2:
        return M, w_bar
    known, norms = detach(w), column_norms(X)
    terms = norms if is_zero(w_bar) else norms + abs(detach(w_bar) * known)
    largest = namespace(w).max(terms, axis=-1, keepdims=True)
    apart = well_apart(steps_between(known), known, largest, M)
    return _judged(apart, _restore_general, M, w_bar, X, known, V, whole)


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
    # A branch returns only arrays.
    count = 1 if is_zero(w_bar) else 2

    def amended(M: Array, w_bar: Any, X: Array, w: Array, V: Array, whole: Any) -> tuple:
        kept, known = detach(M), detach(X)
        b = namespace(w).zeros_like(w) if count == 1 else cast(detach(w_bar), w.dtype)
        sizes = column_sizes(known)
        judge = Judge(w, b, kept, sizes, whole)
        restored = M + restore(judge, known, kept, w, b, sizes, detach(V))
        restored = restored + judge.verdict() + nan_derivative(X, where=judge.rough)
        return (
            (restored,) if count == 1 else (restored, judge.unshared(w_bar, split_ties(w_bar, w=w)))
        )

    given = None if count == 1 else w_bar
    results = unless_apart(apart, lambda: (M, w_bar)[:count], amended, M, given, X, w, V, whole)
    return (*results, w_bar)[:2]

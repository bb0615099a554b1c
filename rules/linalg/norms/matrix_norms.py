"""Norms of matrices.

The nuclear and spectral norms are weighted sums w·s of the singular values. Their gradient is U
diag(w) Vh. The weights are locally constant and equal on tied values, so the Hessian never divides
by the gap between those.
"""

import math

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    Map,
    NoTangent,
    Reverse,
    cast,
    composite,
    conj,
    frule,
    namespace,
    narrowed,
    partials,
    primitive,
    real_part,
    rrule,
    scalar_if_0d,
    strong_product,
    widened,
)
from rules.linalg.factorizations.singular_kernels import (
    Factors,
    assemble,
    decompose,
    spectral_map,
    values_only,
)
from rules.linalg.factorizations.singular_values import attached
from rules.linalg.gaps import degenerate, gaps, negligible, resolution, sums
from rules.linalg.norms.vector_norms import norm
from rules.linalg.ties.higher_orders import nan_derivative

Order = int | float | str


@composite
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Order = "fro") -> Array:
    """The norm of each matrix, where `ord` is "fro", "nuc", ±1, ±2 or ±inf.

    "nuc" and ±2 are sums Σ w s of singular values, with gradient U diag(w) Vh. The others have the
    derivatives of `norm`, of all the entries or of the sums of rows or columns.

    At a kink the gradient is the least-norm one: tied rows, columns or singular values share it,
    and a singular value that is zero to rounding adds nothing. A second derivative that leaves the
    kink is NaN.
    """
    if x.ndim < 2:
        raise ValueError(f"matrix_norm: expected a matrix, or a stack, not shape {tuple(x.shape)}")
    if ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"matrix_norm: ord must be 'fro', 'nuc', ±1, ±2 or ±inf, not {ord!r}")
    if ord == "fro":
        return norm(x, axis=(-2, -1), keepdims=keepdims)
    counts = {-1: x.shape[-1], -2: min(x.shape[-2:]), -math.inf: x.shape[-2]}
    if counts.get(ord) == 0:  # type: ignore[arg-type]
        raise ValueError(f"matrix_norm: ord={ord} is a minimum, and the matrix is empty")
    if isinstance(ord, str) or abs(ord) == 2:
        y = _singular_norm(x, ord=ord)
    else:
        y = norm(norm(x, 1, axis=-2 if abs(ord) == 1 else -1), ord * math.inf, axis=-1)
    return y[..., None, None] if keepdims else y


def _chosen(s: Array, ord: Order) -> Array:
    return s if ord == "nuc" else s[..., :1] if ord == 2 else s[..., -1:]


def _weights(s: Array, ord: Order) -> Array:
    """The weights w of the singular values: shared evenly at a tie, and 0 if negligible."""
    xp = namespace(s)
    w = xp.astype(~negligible(s), s.dtype)
    if ord == "nuc":
        return w
    tied = xp.astype(xp.abs(s - _chosen(s, ord)) <= resolution(s)[..., 0], s.dtype)
    return _chosen(w, ord) * tied / xp.sum(tied, axis=-1, keepdims=True)


@primitive
def _singular_norm(A: Array, *, ord: Order, factors: Known = None) -> Array:
    s = values_only("matrix_norm", A) if factors is None else factors[1]
    return scalar_if_0d(narrowed(namespace(s).sum(_chosen(s, ord), axis=-1), A))


@rrule.register(_singular_norm)
def _(A: Array, *, ord: Order, factors: Known = None) -> Reverse:
    factors = factors or decompose("matrix_norm", A)

    def pullback(y_bar: Array) -> tuple:
        G = _gradient(widened(A), ord=ord, factors=factors)
        return NoTangent(), strong_product(y_bar[..., None, None], G)

    return _singular_norm(A, ord=ord, factors=factors), pullback


@frule.register(_singular_norm)
def _(dots: Dots, A: Array, *, ord: Order, factors: Known = None) -> Forward:
    factors = factors or decompose("matrix_norm", A)
    G = _gradient(widened(A), ord=ord, factors=factors)
    terms = real_part(strong_product(dots[1], conj(G)))
    return _singular_norm(A, ord=ord, factors=factors), namespace(A).sum(terms, axis=(-2, -1))


@primitive
def _gradient(A: Array, *, ord: Order, factors: Known) -> Array:
    U, s, Vh = factors
    return assemble(U, _weights(s, ord), Vh)


def _hessian_product(A: Array, E: Array, ord: Order, factors: Factors) -> Array:
    (U, s, Vh), w, xp = attached(A, factors=factors), _weights(factors[1], ord), namespace(A)
    pairs = (gaps(w), gaps(s)), (sums(w), sums(s)), (w, s)
    a, b, c = [top / xp.where(top == 0, 1, bottom) for top, bottom in pairs]
    last_order = nan_derivative(s, where=degenerate(s))[..., None]
    return spectral_map(U, Vh, cast(E, U.dtype), a + last_order, b, c)


partials(_gradient, lambda G, A, **options: Map(lambda E: _hessian_product(A, E, **options)))

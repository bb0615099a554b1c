"""Primitives that make the derivatives of the rules themselves right at ties, or NaN.

With A V = V Λ and M = V⁻¹ A_dot V, the part of M within eigenspaces moves Λ, and the part between
them rotates the vectors: V_dot = V X, where X Λ - Λ X = M.

After w and V, the primitives behind `eigh` and `eig` return one or two matrices of zeros, which
matter only for their derivatives:

- D is the change in Λ, which need not be diagonal. `over_gaps` is differentiated in it.
- The mark gets a cotangent only in a second derivative. There a framework may run a decomposition
  twice and give each run a part of the cotangent, and the guards must not judge a part alone.
"""

from typing import Any

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    Map,
    NoTangent,
    Reverse,
    Thunk,
    ZeroTangent,
    branch,
    cast,
    conj,
    detach,
    frule,
    is_zero,
    matmul,
    namespace,
    partials,
    primitive,
    rrule,
)
from rules.linalg.gaps import equal_values, inverse_gaps, is_repeated, means_over_ties, surely_apart
from rules.linalg.matrices import adjoint
from rules.linalg.small.entrywise import fused_if_small


def outputs(factors: tuple[Array, Array], mark: bool) -> tuple[Array, ...]:
    """w, V and D, and with `mark` the zero that `marked` takes.

    They are copies, since an adapter must be able to tell them from the constants.
    """
    w, V = factors
    return 1 * w, 1 * V, *[namespace(V).zeros_like(V) for _ in range(1 + mark)]


def within_eigenspaces(M: Any, w: Array) -> Any:
    """M where the values of its row and column are tied, and 0 elsewhere."""
    return M if is_zero(M) else namespace(w).where(equal_values(w), M, 0)


@primitive
def split_ties(v: Array, *, w: Known) -> Array:
    """`v`, a tangent or cotangent of the eigenvalues `w`, averaged over each set of equal ones.

    Its own derivative there is NaN. The Hessian of Σ φ(w) holds (φ'(a) - φ'(b)) / (a - b), whose
    limit at a = b no rule can read from φ'. A constant cotangent has φ'' = 0, and is not
    differentiated, so the Hessian of a plain sum stays right.
    """
    return _split_ties(v, w)


@fused_if_small(ndim=1)
def _split_ties(v: Array, w: Array) -> Array:
    return branch(surely_apart(w), lambda: 1 * v, lambda: means_over_ties(v, w))


def shared(w_bar: Any, w: Array) -> Any:
    """`split_ties`, for a cotangent that may be a symbolic zero."""
    return w_bar if is_zero(w_bar) else split_ties(w_bar, w=w)


def _unless_repeated(v: Array, w: Array) -> Array:
    xp, repeated = namespace(w), is_repeated(detach(w))
    return v * cast(xp.where(repeated, xp.nan, xp.ones_like(xp.real(detach(w)))), v.dtype)


partials(split_ties, lambda y, v, w: Map(lambda t: _unless_repeated(t, w)))


@primitive
def over_gaps(M: Array, D: Array, *, w: Known) -> Array:
    """The X with X Λ - Λ X = M between eigenspaces, and 0 within them, for Λ = diag(w) + D.

    D is zero, but has a derivative. A basis that follows an eigenspace smoothly leaves Λ block
    diagonal, not diagonal, and higher derivatives must see those blocks.
    """
    return _over_gaps(M, w)


@fused_if_small(ndim=(2, 1))
def _over_gaps(M: Array, w: Array) -> Array:
    return M * inverse_gaps(w)


@rrule.register(over_gaps)
def _(M: Array, D: Array, *, w: Known) -> Reverse:
    X = over_gaps(M, D, w=w)

    def pullback(X_bar: Array) -> tuple:
        M_bar = over_gaps(X_bar, adjoint(D), w=conj(w))
        return NoTangent(), M_bar, Thunk(lambda: _commutator(M_bar, adjoint(X)))

    return X, pullback


@frule.register(over_gaps)
def _(dots: Dots, M: Array, D: Array, *, w: Known) -> Forward:
    _, M_dot, D_dot = dots
    X = over_gaps(M, D, w=w)
    return X, over_gaps(M_dot if is_zero(D_dot) else M_dot + _commutator(D_dot, X), D, w=w)


def _commutator(A: Array, B: Array) -> Array:
    return matmul(A, B) - matmul(B, A)


def gap_quotients(M: Array, w: Array, D: Array, broadening: float) -> Array:
    """F ∘ M, where F[i, j] = 1 / (w[j] - w[i]). F is 0 at ties, unless it is broadened."""
    return M * inverse_gaps(w, broadening) if broadening else over_gaps(M, D, w=w)


@primitive
def nan_derivative(s: Array, *, where: Known) -> Array:
    """Zeros shaped like `where`, whose derivative is NaN where that is set.

    A formula in singular vectors and values adds this where it is right but its own derivative
    is not. Within a group of equal values, a change in the matrix has off-diagonal entries that
    neither the values nor the vectors carry.
    """
    return namespace(s).zeros_like(where, dtype=s.dtype)


def _nan_derivative_map(y: Array, s: Array, *, where: Array) -> Map:
    xp = namespace(s)
    drop = xp.where(where, xp.nan, xp.zeros_like(where, dtype=s.dtype))
    return Map(lambda s_dot: drop, lambda y_bar: drop * y_bar + 0 * s)


partials(nan_derivative, _nan_derivative_map)


@primitive
def marked(V: Array, mark: Array) -> Array:
    """V. Its derivatives add the constant zero `mark`, whose cotangent shows a higher order."""
    return 1 * V


partials(marked, lambda y, V, mark: Map(lambda E: E + mark), lambda y, V, mark: ZeroTangent())


def is_whole(mark_bars: Any) -> Any:
    """Whether a pullback has the whole cotangent of the vectors, since the marks have none.

    The answer is True, or flags of shape (..., 1, 1).
    """
    whole: Any = True
    for bar in mark_bars:
        if not is_zero(bar):
            whole = namespace(bar).all(bar == 0, axis=(-2, -1), keepdims=True) & whole
    return whole

"""The steps in the derivative of an eigendecomposition that repeated values affect.

With A V = V Λ and M = V⁻¹ A_dot V, the part of M within eigenspaces moves Λ, and the part between
them turns the vectors: V_dot = V X, where X Λ - Λ X = M. Beside w and V, the primitives behind
`eigh` and `eig` return D, the change in Λ, which is zero and is there for `over_gaps` to
differentiate. The decomposition itself travels beside A as a constant.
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
    branch,
    cast,
    conj,
    detach,
    frule,
    is_complex,
    is_zero,
    matmul,
    namespace,
    partials,
    primitive,
    real_part,
    rrule,
)
from rules.linalg.gaps import equal_values, inverse_gaps, means_over_ties, resolution
from rules.linalg.matrices import adjoint


def outputs(factors: tuple[Array, Array], mark: bool) -> tuple[Array, ...]:
    """w, V and D. With `mark` another zero follows, for `phases.marked`.

    They are copies, since an adapter must be able to tell them from the constants.
    """
    w, V = factors
    return 1 * w, 1 * V, *[namespace(V).zeros_like(V) for _ in range(1 + mark)]


def within_eigenspaces(M: Any, w: Array) -> Any:
    return M if is_zero(M) else namespace(w).where(equal_values(w), M, 0)


def is_repeated(w: Array) -> Array:
    xp = namespace(w)
    return xp.count_nonzero(equal_values(w), axis=-1) > 1


def steps_between(w: Array) -> Array:
    """Steps of which the least is no more than any gap. They cost O(n log n)."""
    # The line is slanted so that conjugates do not meet on it.
    line = namespace(w).sort(real_part(w * (0.8 + 0.6j)) if is_complex(w) else w, axis=-1)
    return line[..., 1:] - line[..., :-1]


def surely_apart(w: Array) -> Array:
    """Flags that are all set only if no value is repeated."""
    return steps_between(w) > 2 * resolution(w)[..., 0]


@primitive
def split_ties(v: Array, *, w: Known) -> Array:
    """`v`, a tangent or cotangent of the eigenvalues `w`, averaged over each set of equal ones.

    Its own derivative there is NaN. The Hessian of Σ φ(w) holds (φ'(a) - φ'(b)) / (a - b), whose
    limit at a = b no rule can read from φ'. A constant cotangent has φ'' = 0, and is not
    differentiated, so the Hessian of a plain sum stays right.
    """
    return branch(surely_apart(w), lambda: 1 * v, lambda: means_over_ties(v, w))


def shared(w_bar: Any, w: Array) -> Any:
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

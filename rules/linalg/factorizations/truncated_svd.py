"""The largest singular values and their vectors, by the plan in `kept_subspaces`.

With bases P and Q of the kept subspaces, T = Pᴴ A Q and R = A - P T Qᴴ, differentiating A Q = P T
and Aᴴ P = Q Tᴴ gives T_dot = Pᴴ A_dot Q and

    P_dot T - R Q_dot = (I - P Pᴴ) A_dot Q,    Q_dot Tᴴ - Rᴴ P_dot = (I - Q Qᴴ) A_dotᴴ P.

The two unknowns, and the two right-hand sides, are stacked one above the other.
"""

from typing import Any

from rules import base
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Option,
    Reverse,
    cast,
    composite,
    frule,
    is_zero,
    matmul,
    namespace,
    primitive,
    rrule,
    untraced,
)
from rules.linalg.checks import matrix
from rules.linalg.factorizations.kept_subspaces import (
    check_count,
    diagonal_matrix,
    ones_or_nan,
    sylvester_rules,
)
from rules.linalg.factorizations.singular_kernels import Factors, decompose
from rules.linalg.factorizations.singular_values import SVDResult, svd
from rules.linalg.gaps import resolution, steps_down
from rules.linalg.matrices import adjoint, joined
from rules.linalg.operands import narrowed_as
from rules.linalg.products import matrix_products as products


@composite
def svd_truncated(A: Array, k: Option) -> SVDResult:
    """The `k` largest singular values `S`, descending, and their vectors, as `U, S, Vh`.

    The derivative is that of `svd` among the kept vectors. A kept value s meets a dropped value d
    only through 1 / (s² - d²), so ties and zeros among the dropped values do no harm, at any order.
    If the last kept value is tied with the first dropped one, every derivative of that matrix is
    NaN. At ties among the kept values both modes are right or NaN, as for `svd`. A loss that
    depends on a complex phase has a NaN gradient. The value costs a thin `svd`.
    """
    size = min(matrix("svd_truncated", untraced(A)).shape[-2:])
    check_count("svd_truncated", k, size)
    if k == size:
        U, s, Vh = svd(A, full_matrices=False)
    else:
        P, T, Q = _subspaces(A, factors=decompose("svd_truncated", untraced(A)), k=int(k))
        U, s, Vh = svd(T)
        U, Vh = products.matmul(P, U), products.matmul(Vh, _adjoint(Q))
    return SVDResult(*[narrowed_as(part, A) for part in (U, s, Vh)])


def _adjoint(M: Array) -> Array:
    return base.conj(M).mT


@primitive
def _subspaces(A: Array, *, factors: Known, k: int) -> Factors:
    """P, T and Q."""
    U, s, Vh = factors
    return 1 * U[..., :k], diagonal_matrix(s[..., :k], U.dtype), 1 * adjoint(Vh[..., :k, :])


def _unless_cut_is_tied(s: Array, k: int) -> Array:
    return ones_or_nan(steps_down(s)[..., k - 1, None, None] > resolution(s), s)


def _rotations(
    A: Array, y: Factors, T: Array, sides: tuple[Array, Array], factors: Factors
) -> tuple:
    """The solutions for the parts of the two sides that are outside the spans of P and Q."""
    (P, core, Q), m = y, A.shape[-2]
    top, bottom = (E - matmul(X, matmul(adjoint(X), E)) for X, E in zip((P, Q), sides))
    B = joined(top, bottom, -2)
    Z = _across(B, T, cast(A, P.dtype) - matmul(P, core, adjoint(Q)), factors=factors)
    return Z[..., :m, :], Z[..., m:, :]


@rrule.register(_subspaces)
def _(A: Array, *, factors: Known, k: int) -> Reverse:
    P, T, Q = y = _subspaces(A, factors=factors, k=k)

    def pullback(y_bar: tuple[Any, ...]) -> tuple:
        P_bar, T_bar, Q_bar = (
            namespace(x).zeros_like(x) if is_zero(bar) else bar for x, bar in zip(y, y_bar)
        )
        left, right = matmul(P, T_bar), Q
        if not is_zero(y_bar[::2]):
            X, Y = _rotations(A, y, adjoint(T), (P_bar, Q_bar), factors)
            left, right = joined(left + X, P, -1), joined(Q, Y, -1)
        return NoTangent(), matmul(left * _unless_cut_is_tied(factors[1], k), adjoint(right))

    return y, pullback


@frule.register(_subspaces)
def _(dots: Dots, A: Array, *, factors: Known, k: int) -> Forward:
    P, T, Q = y = _subspaces(A, factors=factors, k=k)
    A_dot = cast(dots[1], P.dtype) * _unless_cut_is_tied(factors[1], k)
    sides = matmul(A_dot, Q), matmul(adjoint(A_dot), P)
    P_dot, Q_dot = _rotations(A, y, T, sides, factors)
    return y, (P_dot, matmul(adjoint(P), sides[0]), Q_dot)


@composite
def _coupled(Z: Array, T: Array, R: Array) -> Array:
    """X T - R Y above Y Tᴴ - Rᴴ X, where Z is X above Y."""
    times, X, Y = products.matmul, Z[..., : R.shape[-2], :], Z[..., R.shape[-2] :, :]
    rows = times(X, T) - times(R, Y), times(Y, _adjoint(T)) - times(_adjoint(R), X)
    return base.concat(rows, axis=-2)


@primitive
def _across(B: Array, T: Array, R: Array, *, factors: Known) -> Array:
    """The inverse of `_coupled`, which the singular vectors of R split into 2 × 2 systems."""
    (U, values, Vh), k, m = factors, T.shape[-1], R.shape[-2]
    U, V, s, d = U[..., k:], adjoint(Vh[..., k:, :]), values[..., None, :k], values[..., k:, None]
    a, b, ratio = matmul(adjoint(U), B[..., :m, :]), matmul(adjoint(V), B[..., m:, :]), d / s
    weight = ratio / (1 + ratio) / (s - d)
    X, Y = matmul(U, (ratio * a + b) * weight), matmul(V, (ratio * b + a) * weight)
    return B / s + joined(X, Y, -2)


sylvester_rules(_across, _coupled)

"""The pseudoinverse X and least squares, differentiated at constant rank (Golub and Pereyra):

    X_dot = -X E X + X Xᴴ Eᴴ (I - A X) + (I - X A) Eᴴ Xᴴ X,    where E is A_dot.

No singular vector appears in it, so repeated values are harmless at every order. The factors
travel beside `A` as constants.
"""

from typing import Any

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Numeric,
    Reverse,
    Thunk,
    backend_of,
    builtin,
    cast,
    detach,
    frule,
    is_complex,
    is_zero,
    like,
    matmul,
    namespace,
    narrowed,
    promote,
    rrule,
    widened,
)
from rules.linalg.factorizations.singular_kernels import (
    Factors,
    assemble,
    cliff,
    decompose,
    degenerate,
    negligible,
    spectral_map,
    sums,
)
from rules.linalg.factorizations.singular_values import attached
from rules.linalg.gaps import gaps
from rules.linalg.matrices import adjoint, matrix


def _cut(A: Array, s: Array, rtol: Numeric | None) -> Array:
    """Which singular values count as zero."""
    if rtol is None:
        rtol = max(A.shape[-2:]) * float(namespace(s).finfo(s.dtype).eps)
    if is_complex(rtol):
        raise TypeError("pinv: rtol must be real")
    return (s <= like(rtol, s)[..., None] * s[..., :1]) | (s == 0)


def _inverted(A: Array, factors: Factors, rtol: Numeric | None = None) -> Factors:
    """The factors of the pseudoinverse."""
    U, s, Vh = factors
    return adjoint(Vh), namespace(s).where(_cut(A, s, rtol), 0, 1 / s), adjoint(U)


def _size(inverse: Factors) -> Array:
    """The norm of X, or 1 for none. X Xᴴ alone may be out of range, so one X is divided by it."""
    w, xp = inverse[1][..., None], namespace(inverse[1])
    size = xp.max(w, axis=-2, keepdims=True) if w.shape[-2] else xp.sum(w, axis=-2, keepdims=True)
    return xp.where(size == 0, 1, size)


@builtin
def pinv(x: Array, /, *, rtol: Numeric | None = None) -> Array:
    """The pseudoinverse, in which singular values up to `rtol` times the largest count as zero.

    The default is max(m, n) eps. The derivative is that at constant rank; with an `rtol` that
    cuts off more than rounding errors, it is that of the truncated pseudoinverse.
    """
    return narrowed(assemble(*_inverted(x, decompose("pinv", x), rtol)), x)


@rrule.register(pinv)
def _(x: Array, /, *, rtol: Numeric | None = None) -> Reverse:
    factors = decompose("pinv", x)
    X, size = _pinv(x, factors=factors, rtol=rtol), _size(_inverted(x, factors, rtol))
    return narrowed(X, x), _pullback(x, X, size, None if rtol is None else factors, rtol)


@frule.register(pinv)
def _(dots: Dots, x: Array, /, *, rtol: Numeric | None = None) -> Forward:
    X, X_dot = _forward(dots, x, factors=decompose("pinv", x), rtol=rtol)
    return narrowed(X, x), X_dot


@builtin
def _pinv(A: Array, *, factors: Known, rtol: Known) -> Array:
    return assemble(*_inverted(A, factors, rtol))


def _pullback(A: Array, X: Array, size: Array, factors: Any, rtol: Numeric | None) -> Any:
    def pullback(X_bar: Array) -> tuple:
        A_bar = _change(widened(A), X, adjoint(cast(X_bar, X.dtype)), size)
        return NoTangent(), _truncation(A, A_bar, factors, rtol)

    return pullback


@rrule.register(_pinv)
def _(A: Array, *, factors: Known, rtol: Known) -> Reverse:
    X = _pinv(A, factors=factors, rtol=rtol)
    return X, _pullback(A, X, _size(_inverted(A, factors, rtol)), factors, rtol)


@frule.register(_pinv)
def _forward(dots: Dots, A: Array, *, factors: Known, rtol: Known) -> Forward:
    X = _pinv(A, factors=factors, rtol=rtol)
    E = _truncation(A, cast(dots[1], X.dtype), factors, rtol)
    return X, adjoint(_change(widened(A), X, E, _size(_inverted(A, factors, rtol))))


def _change(A: Array, X: Array, E: Array, size: Array) -> Array:
    """X_dotᴴ, a map of E that is its own adjoint. No product is square in A's longer side."""
    if A.shape[-2] < A.shape[-1]:
        return _change(A.mT, X.mT, E.mT, size).mT
    Z, XE = adjoint(X), matmul(X, E)
    W = matmul(E * size, matmul(X / size, Z))
    return W + matmul(Z, XE - matmul(XE, matmul(X, A)) - adjoint(XE) - matmul(adjoint(A), W))


def _truncation(A: Array, E: Array, factors: Factors, rtol: Numeric | None) -> Array:
    """The change along E in A less its cut values, as far as `_change` sees. It is self-adjoint.

    A kept vector turns towards a cut one by 1 / (kept ∓ cut), where constant rank has 1 / kept.
    """
    if rtol is None:
        return E
    xp, cut = namespace(A), _cut(A, factors[1], rtol)
    felt = cut & ~negligible(factors[1])
    matters = xp.any(felt, axis=-1, keepdims=True)
    # Elsewhere the factors may have no derivative, and none is needed.
    U, s, Vh = attached(A, factors=factors)
    U, Vh = [xp.where(matters[..., None], M, detach(M)) for M in (U, Vh)]
    s = xp.where(matters, s, detach(s))
    across = cut[..., None, :] != cut[..., :, None]
    lost = xp.where(across, sums(xp.where(felt, s, 0)), 0)
    a, b = [lost / xp.where(across, d, 1) for d in (xp.abs(gaps(s)), -sums(s))]
    last_order = cliff(s, where=matters & degenerate(s))[..., None]
    return E + spectral_map(U, Vh, E, a + last_order, b, xp.zeros_like(s))


@builtin
def lstsq(A: Array, b: Array) -> Array:
    """The x of least norm among those that minimize |A x - b|, which is `pinv(A) @ b`.

    `b` is one vector, or a matrix or a stack. The derivative is that at constant rank.
    """
    A_wide, B = _operands(A, b)
    return _result(_solution(A_wide, B, inverse=_inverse(A_wide)), A, b)


def _inverse(A: Array) -> Factors:
    return _inverted(A, decompose("lstsq", A))


def _columns(x: Any, vector: bool) -> Any:
    return x[..., None] if vector and not is_zero(x) else x


def _operands(A: Array, b: Array) -> list[Array]:
    shapes = f"A of shape {tuple(A.shape)} and b of shape {tuple(b.shape)}"
    B = _columns(b, b.ndim == 1)
    if b.ndim == 0 or matrix("lstsq", A).shape[-2] != B.shape[-2]:
        raise ValueError(f"lstsq: {shapes} must have the same number of rows")
    if any(1 != i != j != 1 for i, j in zip(A.shape[-3::-1], tuple(B.shape)[-3::-1])):
        raise ValueError(f"lstsq: the stacks in {shapes} do not broadcast")
    return [widened(M) for M in promote(A, B)]


def _result(x: Array, A: Array, b: Array) -> Array:
    return narrowed(x[..., 0] if b.ndim == 1 else x, A, b)


@rrule.register(lstsq)
def _(A: Array, b: Array) -> Reverse:
    (A_wide, B), vector = _operands(A, b), b.ndim == 1
    x, pull = _solution_reverse(A_wide, B, inverse=_inverse(A_wide))

    def pullback(x_bar: Array) -> tuple:
        _, A_bar, B_bar = pull(cast(_columns(x_bar, vector), x.dtype))
        return NoTangent(), A_bar, B_bar[..., 0] if vector else B_bar

    return _result(x, A, b), pullback


@frule.register(lstsq)
def _(dots: Dots, A: Array, b: Array) -> Forward:
    A_wide, B = _operands(A, b)
    moves = [dots[1], _columns(dots[2], b.ndim == 1)]
    moves = [dot if is_zero(dot) else promote(dot, B)[0] for dot in moves]
    x, x_dot = _solution_forward((dots[0], *moves), A_wide, B, inverse=_inverse(A_wide))
    return _result(x, A, b), x_dot[..., 0] if b.ndim == 1 else x_dot


@builtin
def _solution(A: Array, B: Array, *, inverse: Known) -> Array:
    V, w, Uh = inverse
    return matmul(V, w[..., None] * matmul(Uh, B))


def _adjoint_solution(A: Array, B: Array, inverse: Factors) -> Array:
    V, w, Uh = inverse
    return _solution(adjoint(A), B, inverse=(adjoint(Uh), w, adjoint(V)))


@rrule.register(_solution)
def _solution_reverse(A: Array, B: Array, *, inverse: Known) -> Reverse:
    x = _solution(A, B, inverse=inverse)

    def pullback(x_bar: Array) -> tuple:
        B_bar = _adjoint_solution(A, x_bar, inverse)

        def in_A() -> Array:
            size, concat = _size(inverse), backend_of(x).indexing.concat
            left = -B_bar, (B - matmul(A, x)) * size, _adjoint_solution(A, x / size, inverse)
            unseen = (x_bar - matmul(adjoint(A), B_bar)) * size
            right = x, _solution(A, B_bar / size, inverse=inverse), unseen
            return matmul(concat(left, -1), adjoint(concat(right, -1)))

        return NoTangent(), Thunk(in_A), B_bar

    return x, pullback


@frule.register(_solution)
def _solution_forward(dots: Dots, A: Array, B: Array, *, inverse: Known) -> Forward:
    (_, E, B_dot), x = dots, _solution(A, B, inverse=inverse)
    if is_zero(E):
        return x, _solution(A, B_dot, inverse=inverse)
    size = _size(inverse)
    Eh = adjoint(E) * size
    from_residual = _adjoint_solution(A, matmul(Eh, B - matmul(A, x)) / size, inverse)
    drift = matmul(Eh, _adjoint_solution(A, x / size, inverse))
    right_side = B_dot - matmul(E, x) + from_residual - matmul(A, drift)
    return x, _solution(A, right_side, inverse=inverse) + drift

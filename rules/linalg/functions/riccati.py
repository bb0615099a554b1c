"""Algebraic Riccati equations, with SciPy's signs.

With the optimal gain K, the closed loop F = A - B K and the running cost
C = Q + Kᴴ R K - S K - Kᴴ Sᴴ, they are Lyapunov equations:

    X = Fᴴ X F + C    (discrete),        Fᴴ X + X F + C = 0    (continuous).

K makes them stationary, so it may be held fixed. Then X_dot solves the same equation, with C
replaced by the Hermitian part of

    2 Wᴴ (A_dot - B_dot K) + Q_dot + Kᴴ R_dot K - 2 S_dot K,

where W is X F, or X if time is continuous. The pullback solves it with Fᴴ for F and X_bar for C.
"""

import functools

from rules._internal import Spec, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Numeric,
    Option,
    Reverse,
    Thunk,
    common_shape,
    composite,
    detach,
    frule,
    is_zero,
    matmul,
    namespace,
    primitive,
    real_dtype,
    rrule,
    untraced,
)
from rules.linalg.checks import require_square
from rules.linalg.functions.riccati_kernels import accumulated, gain, stabilizing_solution
from rules.linalg.matrices import adjoint, hermitian_part, in_dtype_of, product
from rules.linalg.operands import as_matrices, conjugate_transpose, narrowed_as
from rules.linalg.solves.general import solve
from rules.linalg.systems import zero_where_tangent_is


@primitive
def riccati_from_solution(
    A: Array, B: Array, Q: Array, R: Array, S: Array, *, known: Known, discrete: bool
) -> Array:
    """The solution X, already computed, as a function of the data that has rules.

    The arrays have one dtype, and `known` holds the results of `stabilizing_solution`.
    """
    return 1 * known[0]


def _closed_loop(
    X: Array, A: Array, B: Array, R: Array, S: Array, known: Known, discrete: bool
) -> tuple[Array, Array, Array]:
    """The gain K, the closed loop F, and W, as the module's docstring defines them.

    Bᴴ X may cancel most digits of a rounded X, so K takes its value from `known`, and only its
    derivatives from X.
    """
    K = gain(X, A, B, R, S, discrete)
    K = known[1] + (K - detach(K))
    F = A - matmul(B, K)
    return K, F, matmul(X, F) if discrete else X


@rrule.register(riccati_from_solution)
def _(A: Array, B: Array, Q: Array, R: Array, S: Array, *, known: Known, discrete: bool) -> Reverse:
    X, d = riccati_from_solution(A, B, Q, R, S, known=known, discrete=discrete), known[2]

    def pullback(X_bar: Array) -> tuple:
        X_bar = hermitian_part(in_dtype_of(X, X_bar))
        K, F, W = _closed_loop(X, A, B, R, S, known, discrete)
        G = accumulated(adjoint(F), X_bar, 1 / d, discrete)
        GK = matmul(G, adjoint(K))
        return (
            NoTangent(),
            Thunk(lambda: zero_where_tangent_is(2 * matmul(W, G), X_bar)),
            Thunk(lambda: zero_where_tangent_is(-2 * matmul(W, GK), X_bar)),
            Thunk(lambda: zero_where_tangent_is(G, X_bar)),
            Thunk(lambda: zero_where_tangent_is(hermitian_part(matmul(K, GK)), X_bar)),
            Thunk(lambda: zero_where_tangent_is(-2 * GK, X_bar)),
        )

    return X, pullback


@frule.register(riccati_from_solution)
def _(
    dots: Dots, A: Array, B: Array, Q: Array, R: Array, S: Array, *, known: Known, discrete: bool
) -> Forward:
    X, d = riccati_from_solution(A, B, Q, R, S, known=known, discrete=discrete), known[2]
    A_dot, B_dot, Q_dot, R_dot, S_dot = given = [in_dtype_of(X, dot) for dot in dots[1:]]
    K, F, W = _closed_loop(X, A, B, R, S, known, discrete)
    V = 2 * adjoint(W)
    terms = [product(V, A_dot), product(-V, product(B_dot, K)), Q_dot, product(S_dot, -2 * K)]
    terms.append(product(adjoint(K), product(R_dot, K)))
    C = sum(term for term in terms if not is_zero(term))
    return X, zero_where_tangent_is(accumulated(F, hermitian_part(C), d, discrete), *given)


def _checked(name: str, **given: Numeric | None) -> tuple[dict[str, Array], tuple[int, ...]]:
    """The arguments that are not None as matrices, and the shape of their batch."""
    present = {key: x for key, x in given.items() if x is not None}
    found = dict(zip(present, as_matrices(*present.values())))
    require_square(name, found["a"])
    n, m = found["a"].shape[-1], found["b"].shape[-1]
    for key, shape in {"b": (n, m), "q": (n, n), "r": (m, m), "e": (n, n), "s": (n, m)}.items():
        if key in found and tuple(found[key].shape[-2:]) != shape:
            actual = tuple(getattr(given[key], "shape", ()))
            raise ValueError(f"{name}: {key} must end in the shape {shape}, not be {actual}")
    if n and not m:
        raise ValueError(f"{name}: b must have a column")
    return found, common_shape(name, *[M.shape[:-2] for M in found.values()])


def _riccati(name: str, discrete: bool, balanced: bool, **given: Numeric | None) -> Array:
    found, batch = _checked(name, **given)
    (A, B, Q, R), (E, S) = [found[key] for key in "abqr"], map(found.get, "es")
    if E is not None:  # Eᴴ X E solves the equation of E⁻¹ A and E⁻¹ B.
        A, B = solve(E, A), solve(E, B)
    xp, (n, m) = namespace(untraced(A)), B.shape[-2:]
    matrices = A, B, Q, R, xp.zeros_like(detach(untraced(B))) if S is None else S

    plain = [xp.broadcast_to(detach(M), (*batch, *M.shape[-2:])) for M in untraced(matrices)]
    parts = (n, A.dtype), (m, A.dtype), (1, real_dtype(plain[0]))
    likes = [Spec((*batch, rows, n), dtype) for rows, dtype in parts]
    kernel = functools.partial(stabilizing_solution, discrete=discrete, balanced=bool(balanced))
    known = tuple(routines.call_on_host(kernel, likes, plain))
    X = riccati_from_solution(*matrices, known=known, discrete=discrete)

    if E is not None:
        E = conjugate_transpose(E)
        half = 0.5 * solve(E, conjugate_transpose(solve(E, X)))
        X = half + conjugate_transpose(half)
    return narrowed_as(X, *[x for x in given.values() if x is not None])


@composite
def solve_discrete_are(
    a: Numeric,
    b: Numeric,
    q: Numeric,
    r: Numeric,
    e: Numeric | None = None,
    s: Numeric | None = None,
    balanced: Option = True,
) -> Array:
    """The stabilizing X with aᴴ X a - eᴴ X e - (aᴴ X b + s) K + q = 0, in discrete time.

    The gain is K = (r + bᴴ X b)⁻¹ (bᴴ X a + sᴴ). `e` defaults to the identity and `s` to zero. The
    Hermitian parts of `q` and `r` are read, and either may be singular or indefinite.

    Every order of derivative exists, and the first costs one Lyapunov solve. With F = a - b K and
    no `e`, X_dot - Fᴴ X_dot F is the Hermitian part of
    2 Fᴴ X (a_dot - b_dot K) + q_dot + Kᴴ r_dot K - 2 s_dot K.

    X and its derivatives are NaN for each problem in a batch that has no stabilizing solution, or
    whose closed loop is within rounding of the unit circle, or whose `e` is singular. X is found on
    the host, in double precision, by SciPy's solver and Newton's method. `balanced` is SciPy's.
    The derivatives alone are NaN if X is so ill-conditioned that rounding would ruin them.
    """
    return _riccati("solve_discrete_are", True, balanced, a=a, b=b, q=q, r=r, e=e, s=s)


@composite
def solve_continuous_are(
    a: Numeric,
    b: Numeric,
    q: Numeric,
    r: Numeric,
    e: Numeric | None = None,
    s: Numeric | None = None,
    balanced: Option = True,
) -> Array:
    """The stabilizing X with aᴴ X e + eᴴ X a - (eᴴ X b + s) K + q = 0, in continuous time.

    The gain is K = r⁻¹ (bᴴ X e + sᴴ). `e` defaults to the identity and `s` to zero. The Hermitian
    parts of `q` and `r` are read, and either may be indefinite.

    Every order of derivative exists, and the first costs one Lyapunov solve. With F = a - b K and
    no `e`, -Fᴴ X_dot - X_dot F is the Hermitian part of
    2 X (a_dot - b_dot K) + q_dot + Kᴴ r_dot K - 2 s_dot K.

    X and its derivatives are NaN for each problem in a batch that has no stabilizing solution, or
    whose closed loop is within rounding of the imaginary axis, or whose `r` or `e` is singular.
    X is found on the host, in double precision, by SciPy's solver and Newton's method. `balanced`
    is SciPy's. The derivatives alone are NaN if X is so ill-conditioned that rounding would ruin
    them.
    """
    return _riccati("solve_continuous_are", False, balanced, a=a, b=b, q=q, r=r, e=e, s=s)

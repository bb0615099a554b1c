"""The inverse, and the solution of a square system.

Differentiating A X = B gives

    X_dot = A⁻¹ (B_dot - A_dot X),    B_bar = A⁻ᴴ X_bar,    A_bar = -B_bar Xᴴ.

One factorization serves a solution and all its derivatives: the factors are passed beside `A` as a
keyword-only constant, and nothing differentiates through them. Compiled code keeps none, because it
factorizes a small matrix again in less time than it takes to read the factors.
"""

from typing import Any

from rules._internal import routines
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
    detach,
    frule,
    is_complex,
    is_zero,
    matmul,
    namespace,
    narrowed,
    partials,
    primitive,
    rrule,
)
from rules.linalg.checks import square
from rules.linalg.matrices import adjoint, hermitian_part, in_dtype_of, product
from rules.linalg.small import solvers
from rules.linalg.small.entrywise import (
    add_products,
    dot,
    fused_if_small,
    is_compiled,
    is_small_batch,
)
from rules.linalg.small.maps import outer, sandwich
from rules.linalg.solves.columns import Columns
from rules.linalg.systems import is_empty, nan_if_singular, zero_where_tangent_is

_CANCELLATION = 32
"""How far ‖A‖ⁿ may exceed the determinant. For an orthogonal 3×3 matrix that ratio is 5."""


def _by_elimination(A: Array) -> Array:
    lu, pivots = solvers.lu_factor(A)
    return nan_if_singular(lu, solvers.lu_inverse(lu, pivots))


@fused_if_small
def inverse(A: Array) -> Array:
    """The kernel of `inv`. A matrix with a zero pivot gives NaN throughout.

    Where nothing is compiled, large batches of well-conditioned real 2×2 or 3×3 matrices use
    cofactors. All others use elimination, which a compiler makes fast enough.
    """
    n = A.shape[-1]
    if not (n <= 3 and is_small_batch(A) and routines.are_plain(A)) or is_complex(A):
        return _by_elimination(A)
    xp, a = namespace(A), routines.entries(A)

    def cofactor(i: int, j: int) -> Array:
        if n == 2:
            return a[1 - i][1 - j] if i == j else -a[1 - i][1 - j]
        (p, q), (r, s) = ([a[k][j - 2], a[k][j - 1]] for k in (i - 2, i - 1))
        return add_products(p * s, [q], [r], -1)

    adjugate = [[cofactor(j, i) for j in range(n)] for i in range(n)]
    det, flat = dot(a[0], [row[0] for row in adjugate]), [x for row in a for x in row]
    squares, info = dot(flat, flat), xp.finfo(A.dtype)
    bulk = squares if n == 2 else squares * xp.sqrt(squares)
    sound = (bulk + info.smallest_normal / info.eps) / xp.abs(det) < _CANCELLATION

    def quotients() -> Array:
        return routines.from_entries([[x / det for x in row] for row in adjugate])

    return branch(sound[..., None, None], quotients, _by_elimination, A)


@primitive
def inv(A: Array, /) -> Array:
    """The inverse X.

        X_dot = -X A_dot X,    A_bar = -Xᴴ X_bar Xᴴ.

    If elimination meets a zero pivot, it and its derivatives are NaN throughout.
    """
    B = square("inv", A)
    if is_empty(B):
        return narrowed(1 * B, A)
    return narrowed(inverse(B), A)


@fused_if_small
def _change_in_inverse(X: Array, E: Array) -> Array:
    return zero_where_tangent_is(sandwich(X, -E), E)


def change_in_inverse(X: Array, E: Array) -> Array:
    """-X E X, by which the inverse X moves when the matrix moves by E."""
    return _change_in_inverse(X, in_dtype_of(X, E))


def inverse_map(X: Array, A: Array, **factors: Known) -> Map:
    """The partial of X = A⁻¹, which moves by -X E X when A moves by E."""
    return Map(
        lambda E: change_in_inverse(X, E), lambda X_bar: change_in_inverse(adjoint(X), X_bar)
    )


partials(inv, inverse_map)


def is_positive(name: str, assume_a: str) -> bool:
    """Whether `assume_a` is "pos". Anything but that or "gen" raises."""
    if assume_a not in ("gen", "pos"):
        raise ValueError(f"{name}: assume_a must be 'gen' or 'pos', not {assume_a!r}")
    return assume_a == "pos"


def cholesky_factor(A: Array) -> Array:
    """The lower factor of A's Hermitian part, as a constant. Failure leaves NaN on its diagonal."""
    A = detach(A)
    return 1 * A if is_empty(A) else solvers.cholesky(A)


def factors_of(A: Array, assume_a: str) -> tuple[Array, ...]:
    """The factors for `solve_by_factors`, as constants: Cholesky's for "pos", and else LU's."""
    if is_positive("solve", assume_a):
        return (cholesky_factor(A),)
    return solvers.lu_factor(detach(A))


def _kept_factors(A: Array, B: Array, assume_a: str) -> tuple[Array, ...]:
    return () if is_compiled(detach(A), B) else factors_of(A, assume_a)


def _part_read(A: Any, assume_a: str) -> Any:
    return hermitian_part(A) if assume_a == "pos" and not is_zero(A) else A


@primitive
def solve(A: Array, b: Array, /, *, assume_a: str = "gen") -> Array:
    """The solution of A x = b, where `b` is one vector, or matrices that broadcast against `A`.

        x_dot = A⁻¹ (b_dot - A_dot x),    b_bar = A⁻ᴴ x_bar,    A_bar = -b_bar xᴴ.

    One factorization serves the solution and all its derivatives.

    With `assume_a="pos"` it is that for the Hermitian part of A, by Cholesky. A zero pivot, or with
    "pos" a matrix that is not positive definite, gives NaN throughout, derivatives included.
    """
    columns = Columns("solve", A, b)
    M, B = columns.operands(A, b)
    factors = _kept_factors(M, B, assume_a)
    X = solve_by_factors(M, B, assume_a=assume_a, factors=factors, flipped=False)
    return narrowed(columns.restore(X), A, b)


@primitive
def solve_by_factors(A: Array, B: Array, *, assume_a: str, factors: Known, flipped: bool) -> Array:
    """A⁻¹ B. If `flipped`, the factors are those of Aᴴ. They may be an empty tuple."""
    if is_empty(A, B):
        return matmul(A, B)
    if factors:
        return _substituted(factors, B, assume_a, flipped)
    return _eliminated(adjoint(A) if flipped else A, B, assume_a=assume_a, flipped=flipped)


@fused_if_small
def _eliminated(A: Array, B: Array, *, assume_a: str, flipped: bool) -> Array:
    return _substituted(factors_of(A, assume_a), B, assume_a, flipped)


def _substituted(factors: tuple[Array, ...], B: Array, assume_a: str, flipped: bool) -> Array:
    T = factors[0]
    if assume_a == "pos":
        Y = solvers.solve_triangular(T, B, lower=True, unit=False)
        X = solvers.solve_triangular(adjoint(T), Y, lower=False, unit=False)
    else:
        X = solvers.lu_solve(T, factors[1], B, adjoint=flipped)
    return nan_if_singular(T, X)


@fused_if_small
def _cotangent(A: Array, X: Array, X_bar: Array, B_bar: Array, *, assume_a: str) -> Array:
    return _part_read(zero_where_tangent_is(outer(A, -B_bar, X), X_bar), assume_a)


@rrule.register(solve)
@rrule.register(solve_by_factors)
def _(
    A: Array, b: Array, *, assume_a: str = "gen", factors: Known = None, flipped: bool = False
) -> Reverse:
    columns = Columns("solve", A, b)
    M, B = columns.operands(A, b)
    factors = _kept_factors(M, B, assume_a) if factors is None else factors
    X = solve_by_factors(M, B, assume_a=assume_a, factors=factors, flipped=flipped)

    def pullback(x_bar: Array) -> tuple:
        X_bar = columns.of(in_dtype_of(X, x_bar))
        B_bar = solve_by_factors(
            adjoint(M), X_bar, assume_a=assume_a, factors=factors, flipped=not flipped
        )
        B_bar = zero_where_tangent_is(B_bar, X_bar)
        A_bar = Thunk(lambda: _cotangent(M, X, X_bar, B_bar, assume_a=assume_a))
        return NoTangent(), A_bar, columns.restore(B_bar)

    return narrowed(columns.restore(X), A, b), pullback


@frule.register(solve)
@frule.register(solve_by_factors)
def _(
    dots: Dots,
    A: Array,
    b: Array,
    *,
    assume_a: str = "gen",
    factors: Known = None,
    flipped: bool = False,
) -> Forward:
    columns = Columns("solve", A, b)
    M, B = columns.operands(A, b)
    factors = _kept_factors(M, B, assume_a) if factors is None else factors
    X = solve_by_factors(M, B, assume_a=assume_a, factors=factors, flipped=flipped)
    M_dot = _part_read(in_dtype_of(X, dots[1]), assume_a)
    B_dot = columns.of(in_dtype_of(X, dots[2]))
    rest = B_dot - product(M_dot, X)
    X_dot = solve_by_factors(M, rest, assume_a=assume_a, factors=factors, flipped=flipped)
    return narrowed(columns.restore(X), A, b), columns.restore(
        zero_where_tangent_is(X_dot, M_dot, B_dot)
    )

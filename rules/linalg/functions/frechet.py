"""Rules of every order for a function of a general matrix, from its Fréchet derivative L(A, E).

The function has a real power series, so the adjoint of L(A, ·) is G -> L(A, Gᴴ)ᴴ, and one set of
factors serves both modes. The derivative of L(A, E) along F is the upper right block of
L([[A, F], [0, A]], [[E, 0], [0, E]]), so only the second and higher orders double the size.
"""

from collections.abc import Callable

from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Reverse,
    Thunk,
    cast,
    detach,
    frule,
    is_zero,
    log2_size,
    namespace,
    rrule,
    widened,
)
from rules.linalg.matrices import adjoint


def largest_entry(A: Array) -> Array:
    """The largest magnitude in each matrix, with both axes kept."""
    xp = namespace(A)
    return xp.max(xp.abs(A), axis=(-2, -1), keepdims=True)


def first(A: Array, *others: Array, **options: object) -> Array:
    """The `like` of a kernel whose result is like its first argument."""
    return namespace(A).empty_like(A)


def block_triangular(A: Array, B: Array, D: Array) -> Array:
    """[[A, B], [0, D]]."""
    xp = namespace(A)
    rows = xp.concat([A, B], axis=-1), xp.concat([xp.zeros_like(B.mT), D], axis=-1)
    return xp.concat(rows, axis=-2)


def frechet_rules(
    f: Callable[..., Array],
    value: Callable[..., Array],
    derivative: Callable[..., Array],
    factorize: Callable[[Array], tuple],
    factorize_doubled: Callable[..., tuple],
) -> None:
    """Register the rules of `f(A)`, `value(A, factors=)` and `derivative(A, E, factors=)`.

    `factorize_doubled` takes [[A, F], [0, A]], detached, and the factors of A.
    """

    def second(A: Array, E: Array, F: Array, factors: tuple) -> Array:
        A, xp, n = widened(A), namespace(A), A.shape[-1]
        E, F = cast(E, A.dtype), cast(F, A.dtype)
        if 0 in A.shape:
            return E * F
        # The size of a tangent must not decide how far the matrix is scaled.
        unit = 2 ** xp.floor(log2_size(largest_entry(detach(F))))
        M, N = block_triangular(A, F / unit, A), block_triangular(E, xp.zeros_like(E), E)
        return derivative(M, N, factors=factorize_doubled(detach(M), factors))[..., :n, n:] * unit

    @rrule.register(f)
    @rrule.register(value)
    def _(A: Array, *, factors: Known = None) -> Reverse:
        factors = factorize(A) if factors is None else factors

        def pullback(Y_bar: Array) -> tuple:
            return NoTangent(), adjoint(derivative(A, adjoint(Y_bar), factors=factors))

        return value(A, factors=factors), pullback

    @frule.register(f)
    @frule.register(value)
    def _(dots: Dots, A: Array, *, factors: Known = None) -> Forward:
        factors = factorize(A) if factors is None else factors
        return value(A, factors=factors), derivative(A, dots[1], factors=factors)

    @rrule.register(derivative)
    def _(A: Array, E: Array, *, factors: Known) -> Reverse:
        def pullback(L_bar: Array) -> tuple:
            A_bar = Thunk(lambda: adjoint(second(A, E, adjoint(L_bar), factors)))
            E_bar = Thunk(lambda: adjoint(derivative(A, adjoint(L_bar), factors=factors)))
            return NoTangent(), A_bar, E_bar

        return derivative(A, E, factors=factors), pullback

    @frule.register(derivative)
    def _(dots: Dots, A: Array, E: Array, *, factors: Known) -> Forward:
        _, A_dot, E_dot = dots
        L_dot = A_dot if is_zero(A_dot) else second(A, E, A_dot, factors)
        if not is_zero(E_dot):
            L_dot = L_dot + derivative(A, E_dot, factors=factors)
        return derivative(A, E, factors=factors), L_dot

"""Rules of every order for a function of a general matrix, from its Fréchet derivative L(A, E).

The function has a real power series, so the adjoint of L(A, ·) is G -> L(A, Gᴴ)ᴴ, and one set of
factors serves both modes. The derivative of L(A, E) along F is the upper right block of
L([[A, F], [0, A]], [[E, 0], [0, E]]), so only the second and higher orders double the size.
"""

from collections.abc import Callable
from typing import Any

from rules._internal import log2_size
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    Map,
    NoTangent,
    Reverse,
    cast,
    detach,
    frule,
    namespace,
    partials,
    rrule,
    widened,
)
from rules.linalg.matrices import adjoint, block_triangular, largest_entry

Linear = Callable[[Array], Array]


def first(A: Array, *others: Array, **options: object) -> Array:
    """An empty array like A, as the `like` argument of `as_one_operation`."""
    return namespace(A).empty_like(A)


def _with_adjoint(L: Linear) -> Map:
    return Map(L, lambda G: adjoint(L(adjoint(G))))


def first_order_rules(
    f: Callable[..., Array],
    value: Callable[..., Array],
    factorize: Callable[[Array], tuple],
    linearize: Callable[[Array, Any], tuple[Array, Linear]],
) -> None:
    """Register the rules of `f(A)` and of `value(A, factors=)`, which is f with its factors given.

    `linearize(A, factors)` returns f(A) and the map L(A, ·).
    """

    @rrule.register(f)
    @rrule.register(value)
    def _(A: Array, *, factors: Known = None) -> Reverse:
        Y, L = linearize(A, factorize(A) if factors is None else factors)
        pull: Any = _with_adjoint(L).pull
        return Y, lambda Y_bar: (NoTangent(), pull(Y_bar))

    @frule.register(f)
    @frule.register(value)
    def _(dots: Dots, A: Array, *, factors: Known = None) -> Forward:
        Y, L = linearize(A, factorize(A) if factors is None else factors)
        return Y, L(dots[1])


def frechet_rules(
    f: Callable[..., Array],
    value: Callable[..., Array],
    derivative: Callable[..., Array],
    factorize: Callable[[Array], tuple],
    factorize_doubled: Callable[..., tuple],
) -> None:
    """Like `first_order_rules`, where L is the primitive `derivative(A, E, factors=)`.

    `derivative` gets rules too, which give the higher orders. It is given A and E in one dtype, of
    at least single precision. `factorize_doubled` takes [[A, F], [0, A]], detached, and the factors
    of A, and returns the factors of that block matrix.
    """

    def L(A: Array, E: Array, factors: tuple) -> Array:
        A = widened(A)
        return derivative(A, cast(E, A.dtype), factors=factors)

    def second(A: Array, E: Array, F: Array, factors: tuple) -> Array:
        xp, n, F = namespace(A), A.shape[-1], cast(F, A.dtype)
        if 0 in A.shape:
            return E * F
        # The size of a tangent must not decide how far the matrix is scaled.
        unit = 2 ** xp.floor(log2_size(largest_entry(detach(F))))
        M, N = block_triangular(A, F / unit, A), block_triangular(E, xp.zeros_like(E), E)
        return L(M, N, factorize_doubled(detach(M), factors))[..., :n, n:] * unit

    def linearize(A: Array, factors: tuple) -> tuple[Array, Linear]:
        return value(A, factors=factors), lambda E: L(A, E, factors)

    first_order_rules(f, value, factorize, linearize)
    partials(
        derivative,
        lambda _, A, E, factors: _with_adjoint(lambda F: second(A, E, F, factors)),
        lambda _, A, E, factors: _with_adjoint(lambda F: L(A, F, factors)),
    )

"""Matrices held as rows of entries, each of which is an array across the batch.

`routines.entries` and `routines.from_entries` convert. Arithmetic on entries runs along the batch,
where it is vectorized, and a compiler fuses it.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

from rules._internal import compiles, routines
from rules.authoring import Array, conj, fused

Entries = list[list[Array]]

SIZES = (2, 3, 4)

MANY = 512
"""The number of matrices from which a few hundred array operations cost less than LAPACK."""

_WORTH_COMPILING = 1 << 14


def is_small_batch(A: Array, least: int = MANY) -> bool:
    """Whether A has at least `least` small square matrices, counting those that `vmap` hides.

    JAX traces a `jit`, a loop or a primitive's kernel before it applies a `vmap` around it. So
    either answer must lead to the right result, and a kernel should use `routines.by_stack_size`.
    """
    n = A.shape[-1]
    return n in SIZES and A.shape[-2] == n and routines.stack_size(A) >= least


def is_compiled(A: Array, *others: Array) -> bool:
    """Whether `fused_if_small` compiles a formula for the square A, if it can read the others."""
    return (
        A.shape[-1] in SIZES
        and compiles(A, least=_WORTH_COMPILING)
        and all(0 < B.shape[-1] <= SIZES[-1] for B in others)
    )


def fused_if_small(f: Any = None, ndim: int | tuple[int, ...] = 2) -> Any:
    """`fused`, for a formula that also takes matrices too large to write out entry by entry."""
    if f is None:
        return functools.partial(fused_if_small, ndim=ndim)
    compiled = fused(ndim=ndim, least=_WORTH_COMPILING)(f)

    def are_small(arrays: tuple[Any, ...]) -> bool:
        counts = (ndim,) * len(arrays) if isinstance(ndim, int) else ndim
        shapes = [getattr(x, "shape", ())[-n:] for x, n in zip(arrays, counts)]
        return all(type(m) is int and 0 < m <= SIZES[-1] for shape in shapes for m in shape)

    @functools.wraps(f)
    def run(*arrays: Any, **options: object) -> Any:
        pays = hasattr(arrays[0], "shape") and is_compiled(arrays[0]) and are_small(arrays)
        return (compiled if pays else f)(*arrays, **options)

    return run


def total(terms: Iterable[Array]) -> Array:
    """The sum of at least one term. Python's would spend a pass on adding the first to 0."""
    return functools.reduce(operator.add, terms)


def add_products(x: Array, us: Iterable[Array], vs: Iterable[Array], sign: int) -> Array:
    """x + Σ u v, or x - Σ u v if `sign` is -1, over the shorter of the two."""
    for u, v in zip(us, vs):
        x = routines.add_product(x, u, v, sign=sign, overwrite=False)
    return x


def dot(u: Iterable[Array], v: Iterable[Array]) -> Array:
    """Σ u v, with no conjugate."""
    (x, *us), (y, *vs) = u, v
    return add_products(x * y, us, vs, 1)


def each(f: Callable[..., Array], *matrices: Entries) -> Entries:
    """`f` of corresponding entries."""
    return [[f(*xs) for xs in zip(*rows)] for rows in zip(*matrices)]


def transposed(a: Entries) -> Entries:
    return [list(column) for column in zip(*a)]


def adjoint(a: Entries) -> Entries:
    return each(conj, transposed(a))


def product(*factors: Entries) -> Entries:
    """The matrix product, from left to right."""
    return functools.reduce(lambda a, b: [[dot(u, v) for v in zip(*b)] for u in a], factors)


def hermitian_product(a: Entries, b: Entries) -> Entries:
    """A product that is known to be Hermitian, from its lower triangle."""
    columns = transposed(b)
    return mirrored([[dot(u, v) for v in columns[: i + 1]] for i, u in enumerate(a)])


def mirrored(lower: Entries) -> Entries:
    """The Hermitian matrix with this lower triangle. Rows may end at the diagonal."""
    n = len(lower)
    return [[lower[i][j] if j <= i else conj(lower[j][i]) for j in range(n)] for i in range(n)]

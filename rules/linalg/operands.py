"""Arguments and results of composites that take several matrices, any of which may be traced."""

from rules import base
from rules._internal import routines
from rules.authoring import (
    Array,
    Numeric,
    converted,
    is_complex,
    namespace,
    narrowed,
    untraced,
    widened,
)
from rules.linalg.products.diagonals import matrix_transpose


def as_matrices(*values: Numeric) -> list[Array]:
    """Arrays of two axes or more, of one library, and of one dtype that LAPACK has."""
    plain = untraced(values)
    zero = widened(converted(0, routines.result_type(*plain), *plain))
    zero = namespace(zero).reshape(zero, (1, 1))
    return [base.add(x, zero) for x in values]


def placed_like(x: Array, one: Array) -> Array:
    """x in the library and dtype of the 0-d array `one`, whose dtype holds that of x."""
    return base.multiply(x, namespace(one).reshape(one, (1,)))


def narrowed_as(y: Array, *inputs: Numeric) -> Array:
    """Like `narrowed`, but through `base.astype`, so that it can be used in a composite."""
    dtype = narrowed(untraced(y), *untraced(inputs)).dtype
    return y if dtype == y.dtype else base.astype(y, dtype)


def conjugate_transpose(A: Array) -> Array:
    """Like `adjoint`, but through our primitives, so that it can be used in a composite."""
    return matrix_transpose(base.conj(A) if is_complex(untraced(A)) else A)

"""Decorators that register a structure's kernels, and the kernels that all structures share."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rules import base
from rules._internal import (
    NoRuleError,
    atoms,
    describe,
    is_floating,
    is_framework_array,
    map_leaves,
    quiet,
)
from rules.authoring import (
    Array,
    cast,
    conj,
    converted,
    is_complex,
    like,
    namespace,
    narrowed,
    untraced,
    widened,
)
from rules.linalg.checks import require_square
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import SlogdetResult, logdet, slogdet
from rules.linalg.products.diagonals import diagonal, matrix_transpose, trace
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.columns import Columns
from rules.linalg.solves.general import solve
from rules.linalg.structures.conversions import (
    factorize,
    floats,
    in_double_beside,
    is_array,
    needs_no_conversion,
    one_like,
)
from rules.linalg.structures.solving import refuse_assumption
from rules.linalg.structures.structure import Structure, batch_of, require_batches

Kernel = Callable[[Any, Array], Array]


def no_method(name: str, A: Any, detail: str = "") -> NoRuleError:
    return NoRuleError(
        f"{name} has no method for a {describe(A)}{detail}: `to_dense` gives an array"
    )


def _is_float_array(x: Any) -> bool:
    return is_array(x) and is_floating(x)


def _is_numpy_float(x: Any) -> bool:
    return isinstance(x, np.ndarray) and is_floating(x)


def in_one_library(*values: Any) -> Any:
    """The values, with NumPy's floating arrays moved to the framework of the others.

    NumPy's own operators would take a tensor for an array of objects.
    """
    if not any(map(_is_numpy_float, atoms(values))):
        return values
    arrays = floats(values)
    if not any(map(is_framework_array, arrays)):
        return values
    return map_leaves(lambda x: converted(x, None, *arrays), values, _is_numpy_float)


def _register(f: Any, wrapper: Callable[..., Any], kernel: Kernel) -> Kernel:
    wrapper.__annotations__["A"], wrapper.__qualname__ = kernel.__annotations__["A"], f.__name__
    f.register(wrapper)
    return kernel


def product(kernel: Kernel) -> Kernel:
    """Register `kernel(A, X)` for `matmul`, for the type that A is annotated with.

    The kernel gets a matrix X, never a vector, whose shape has been checked.
    """

    def wrapper(A: Any, x: Array) -> Array:
        if not x.ndim or x.shape[-2:][0] != A.shape[-1]:
            raise ValueError(
                f"matmul: a {describe(A)} of shape {tuple(A.shape)} does not fit an array of shape "
                f"{tuple(x.shape)}"
            )
        require_batches("matmul", A.shape, x.shape)
        A, x = in_one_library(A, x)
        return kernel(A, x[:, None])[..., 0] if x.ndim == 1 else kernel(A, x)

    return _register(matmul, wrapper, kernel)


def solver(kernel: Kernel) -> Kernel:
    """Register `kernel(A, B)` for `solve`. Nothing differentiates it.

    B has A's batch axes and the dtype of the result, and A has B's library and precision.
    """

    quietly = quiet(kernel)

    def solved(A: Any, B: Array) -> Array:
        batch = batch_of("solve", A.shape[:-2], B.shape[:-2])
        B = namespace(B).broadcast_to(B, (*batch, *B.shape[-2:]))
        return 1 * B if 0 in B.shape else cast(quietly(A, B), B.dtype)

    def wrapper(A: Any, b: Array, *, assume_a: str = "gen") -> Array:
        refuse_assumption("solve", assume_a)
        columns = Columns("solve", A, b)
        if needs_no_conversion(A, b):
            return columns.restore(solved(A, columns.of(b)))
        one = widened(one_like(A, b))
        if type(wide := in_double_beside(A, one)) is not type(A):
            return solve(wide, b)
        fitted = map_leaves(lambda x: like(x, one), wide, _is_float_array)
        X = solved(fitted, columns.of(converted(b, one.dtype, one)))
        return narrowed(columns.restore(X), b, *floats(A))

    return _register(solve, wrapper, kernel)


def conjugated(f: Callable[[Array], Array], X: Array) -> Array:
    """conj(f(conj(X))). torch conjugates lazily, and the product by 1 makes it do so at once."""
    Y = f(conj(X))
    return 1 * conj(Y) if is_complex(Y) else Y


def adjoint_product(A: Any, X: Array) -> Array:
    """Aᴴ X."""
    return conjugated(functools.partial(matmul, matrix_transpose(A)), X)


def rows_at(X: Array, places: Array) -> Array:
    """These rows of each matrix. The batch axes of X and of `places` broadcast."""
    extra = X.ndim - places.ndim - 1
    X = X[(None,) * -extra] if extra < 0 else X
    return base.take_along_axis(X, places[(None,) * extra][..., None], -2)


def marked(x: Array, sound: Array) -> Array:
    """x where it is `sound`, and elsewhere NaN, in its derivatives too."""
    marks = namespace(sound).where(sound, 1.0, np.nan)
    return x * like(marks, one_like(x))


def triangular_slogdet(d: Array) -> SlogdetResult:
    """`slogdet` of a triangular matrix that has the diagonal d."""
    sign, size = base.prod(base.sign(d), axis=-1), base.sum(base.log(base.abs(d)), axis=-1)
    return SlogdetResult(sign, size)


def logarithm(sign: Array, size: Array) -> Array:
    """log(det), from the result of `slogdet`."""
    if is_complex(sign):
        return size + base.log(base.where(untraced(sign) == 0, 1, sign))
    return marked(size, ~(untraced(sign) < 0))


def by_factors(f: Any, A: Any, *args: Any) -> Any:
    """`f(factorize(A), *args)`, for a structure that has no kernel of its own for f."""
    require_square(f.__name__, A)
    if type(F := factorize(A)) is type(A):
        raise no_method(f.__name__, A)
    return f(F, *args)


def for_type(cls: type, kernel: Callable[..., Any], *functions: Any) -> None:
    """Register `kernel(f, A, *args, **options)` for each function f."""
    for f in functions:

        def method(A: Any, *args: Any, _f: Any = f, **options: Any) -> Any:
            return kernel(_f, A, *args, **options)

        method.__annotations__["A"] = cls
        f.register(method)


for_type(Structure, by_factors, slogdet, det)


@solver
def _(A: Structure, B: Array) -> Array:
    return by_factors(solve, A, B)


@matmul.register
def _(x: Array, A: Structure) -> Array:
    if not x.ndim or x.shape[-1] != A.shape[-2]:
        raise ValueError(
            f"matmul: an array of shape {tuple(x.shape)} does not fit a {describe(A)} of shape "
            f"{tuple(A.shape)}"
        )
    require_batches("matmul", x.shape, A.shape)
    if x.ndim < 2:
        return matmul(matrix_transpose(A), x)
    return matrix_transpose(matmul(matrix_transpose(A), matrix_transpose(x)))


@logdet.register
def _(A: Structure, *, assume_a: str = "gen") -> Array:
    refuse_assumption("logdet", assume_a)
    require_square("logdet", A)
    return logarithm(*slogdet(A))


@trace.register
def _(A: Structure, offset: int, *, dtype: Any = None) -> Array:
    return base.sum(diagonal(A, offset), axis=-1, dtype=dtype)

"""`to_dense` and `factorize`, and helpers for the arrays inside a structure."""

import functools
from collections.abc import Callable
from typing import Any

from rules import base
from rules._internal import (
    LIBRARY,
    as_annotated,
    atoms,
    describe,
    is_floating,
    is_framework_array,
    map_leaves,
    routines,
)
from rules.authoring import (
    Array,
    composite,
    converted,
    floating,
    ignore_derivatives,
    is_complex,
    kind,
    namespace,
    real_dtype,
    untraced,
)
from rules.linalg.products.matrix_products import matmul


def is_array(x: Any) -> bool:
    return bool(LIBRARY[type(x)])


def floats(value: Any) -> list[Array]:
    """The floating arrays in a structure, unwrapped from NumPy's tracer."""
    leaves = [untraced(x) for x in atoms(value) if LIBRARY[type(x)]]
    return [x for x in leaves if LIBRARY[type(x)] and kind(x) in "fc"]


def one_like(*values: Any) -> Array:
    """1, in the library, on the device and in the promoted dtype of the arrays in these."""
    arrays = floats(values)
    if not arrays:
        arrays = [x for x in atoms(untraced(values)) if is_array(x)]
        arrays = [floating(max(arrays, key=is_framework_array, default=0))]
    dtype = arrays[0].dtype if _are_alike(arrays, arrays[0]) else routines.result_type(*arrays)
    return converted(1, dtype, *arrays)


def _are_alike(arrays: list[Array], x: Array) -> bool:
    """Whether these have the library and the dtype of x, which promotion would then keep."""
    library, dtype = LIBRARY[type(x)], x.dtype
    if library == "numpy" and not dtype.isnative:
        return False
    return all([LIBRARY[type(a)] == library and a.dtype == dtype for a in arrays])


def needs_no_conversion(A: Any, x: Array) -> bool:
    """Whether x has single or double precision, and A's floating arrays have its dtype and device.

    This usual case takes one walk through A, where promoting the two takes several.
    """
    if kind(x) not in "fc" or untraced(x) is not x or x.dtype.itemsize == 2:
        return False
    arrays = [a for a in atoms(A) if LIBRARY[type(a)] and kind(a) in "fc"]
    device = routines.device(x)
    return _are_alike(arrays, x) and all([routines.device(a) == device for a in arrays])


def in_dtype(x: Array, dtype: Any) -> Array:
    """A cast that NumPy's tracer follows too."""
    return x if x.dtype == dtype else base.astype(x, dtype)


def constants(*values: Any) -> Any:
    """The values without their derivatives, in any framework and in NumPy's tracer."""
    return untraced(ignore_derivatives(values))


def copied(value: Any, is_own: Callable[[Any], bool] = lambda part: False) -> Any:
    """A differentiable copy, with new arrays. What `is_own` accepts is shared."""

    def copy(x: Any) -> Any:
        return x * 1 if is_array(x) and kind(x) != "b" else x

    return map_leaves(copy, value, lambda x: is_array(x) or is_own(x))


def _require_matrix(name: str, A: Any) -> None:
    if len(getattr(A, "shape", ())) < 2:
        raise TypeError(f"{name}: expected a matrix or a structure, not this {describe(A)}")


@composite
def to_dense(A: Any, /) -> Array:
    """A structured matrix as an array. By default that is its product with the identity.

    Its derivative is in the structure's array fields.
    """
    _require_matrix("to_dense", A)
    if is_array(A):
        return A
    one = one_like(A)
    return matmul(A, namespace(one).eye(A.shape[-1], dtype=one.dtype, device=routines.device(one)))


@as_annotated
@composite
def factorize(A: Any, /) -> Any:
    """A with its factors, which every later `solve`, `logdet`, `slogdet`, `det` and `inv` shares.

    The result can be used wherever A can, and derivatives reach A through it. It has its own copy
    of A's arrays, so a later change to those does not reach it. A solve that needs a higher
    precision than the factors have computes them again.
    """
    _require_matrix("factorize", A)
    return copied(A)


@functools.singledispatch
def stored_factor(A: Any) -> Array | None:
    """One of the factors in A, if they would have to be computed again for a higher precision."""
    return None


def _is_below_double(x: Any) -> bool:
    return is_array(x) and is_floating(x := untraced(x)) and real_dtype(x).itemsize < 8


def in_double_beside(A: Any, one: Array) -> Any:
    """A in double precision if `one` is. A cast adds no digits to factors, so they are redone."""
    if _is_below_double(one) or not any(map(_is_below_double, floats(A))):
        return A

    def in_double(x: Any) -> Any:
        if not is_array(x):
            return factorize(in_double_beside(x.oriented(x.matrix), one))
        xp = namespace(untraced(x))
        return base.astype(x, xp.complex128 if is_complex(x) else xp.float64)

    return map_leaves(
        in_double, A, lambda x: _is_below_double(x) or _is_below_double(stored_factor(x))
    )

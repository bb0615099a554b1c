"""The backends, which supply what the array API lacks, and helpers that work in every library.

A library's backend is imported when its arrays first appear, so torch and JAX stay optional.
"""

import functools
import importlib
from collections.abc import Callable, Hashable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from rules.backends.arrays import LIBRARY, Array, Numeric
from rules.backends.silence import quiet as quiet


class _Backends(dict[str, ModuleType]):
    def __missing__(self, library: str) -> ModuleType:
        self[library] = importlib.import_module(f"rules.backends.{library}")
        return self[library]


BACKENDS = _Backends()


def library_of(*values: object) -> str:
    """The name of the library of the first framework array among the values, or else "numpy".

    Lists and tuples are searched too.
    """
    for value in values:
        library = LIBRARY[type(value)]
        if library is None and isinstance(value, (list, tuple)):
            library = library_of(*value)
        if library and library != "numpy":
            return library
    return "numpy"


def backend_of(*values: object) -> ModuleType:
    """The backend of the first framework array; NumPy's if there is none."""
    for value in values:
        library = LIBRARY[type(value)]
        if library and library != "numpy":
            return BACKENDS[library]
    return BACKENDS["numpy"]


def namespace(*values: object) -> Any:
    """The array API namespace for these values, which may be Python numbers alone."""
    for value in values:
        library = LIBRARY[type(value)]
        if library and library != "numpy":
            return BACKENDS[library].xp
    return np


def as_one_operation(
    f: Callable[..., Any], like: Callable[..., Any], *arrays: Array, **options: object
) -> Any:
    """`f(*arrays, **options)`, for an `f` whose loops or branches torch must not trace.

    `like` takes the same arguments and returns arrays of the same shapes and dtypes as `f`.
    Both take extra leading batch axes. A saved graph runs in another process if they are
    module-level functions and the options are literals. The caller is a primitive's kernel, where
    nothing differentiates.
    """
    return backend_of(*arrays).as_one_operation(f, like, arrays, options)


def require(flags: Array, error: Exception, *numbers: Numeric, result: Array = None) -> Array:
    """Raise `error` unless every flag is set. Compiled code raises its own, with that message.

    Any `numbers` fill the fields of the message, as for `str.format`. A compiler may remove the
    check, so pass the floating array that depends on it as `result`, and go on with the array that
    is returned. If the check fails, that array and its derivatives are NaN. `jax.export` always
    removes the check, so it refuses one that has no `result`.
    """
    nan = (backend := backend_of(flags)).require(flags, error, *numbers)
    if result is None:
        backend.keep_check(flags, error)
    # XLA would make the product alone 0 where the result is one-hot.
    return result if nan is None or result is None else result * (1 + nan) + nan


def filled(error: Exception, numbers: Sequence[Any]) -> Exception:
    """`error` with the `numbers` formatted into the fields of its message."""
    return type(error)(str(error).format(*map(float, numbers))) if numbers else error


def reusing(temporary: Array, operation: str, *others: Numeric) -> Array:
    """`xp.<operation>(temporary, *others)`, which may overwrite `temporary`.

    In eager torch a fresh array of a million entries costs as much as the arithmetic in it. The
    caller made `temporary` and is done with it. The operation does not change the dtype.
    """
    return backend_of(temporary, *others).reusing(temporary, operation, others)


def kind(x: Numeric) -> str:
    """One of "b", "i", "f" and "c": boolean, integer, real floating or complex."""
    if library := LIBRARY[type(x)]:
        return BACKENDS[library].kind(x.dtype)
    if isinstance(x, int):
        return "b" if isinstance(x, bool) else "i"
    return "c" if isinstance(x, complex) else "f"


def is_complex(x: Numeric) -> bool:
    """Whether an array or a number is complex."""
    return kind(x) == "c"


def conj(x: Numeric) -> Numeric:
    """The conjugate, at no cost for real input."""
    if library := LIBRARY[type(x)]:
        return x.conj() if BACKENDS[library].kind(x.dtype) == "c" else x
    return x.conjugate() if isinstance(x, complex) else x


def real_part(x: Numeric) -> Numeric:
    """The real part, at no cost for real input."""
    return x.real if kind(x) == "c" else x


def promote(*values: Numeric) -> list[Array]:
    """The values as arrays of one library and dtype. A Python number never widens the dtype."""
    backend, first = backend_of(*values), values[0]
    cls = type(first)
    if LIBRARY[cls] and all(type(v) is cls and v.dtype == first.dtype for v in values[1:]):
        return list(values)
    dtype, device = backend.result_type(*values), backend.device(*values)
    return [backend.convert(v, dtype, device) for v in values]


def as_array(x: Numeric) -> Array:
    """`x` itself, or a Python number as a NumPy scalar."""
    return x if LIBRARY[type(x)] else np.asarray(x)[()]


def scalar_if_0d(x: Array) -> Array:
    """A 0-d NumPy array as a NumPy scalar, and anything else as it is.

    NumPy's reductions and ufuncs return scalars, so ours must too, but its other functions give 0-d
    arrays.
    """
    return x[()] if type(x) is np.ndarray and not x.ndim else x


def floating(x: Numeric) -> Array:
    """`x` as an array, with integers and booleans cast to the library's default float."""
    library = LIBRARY[type(x)]
    if library and BACKENDS[library].kind(x.dtype) in "fc":
        return x
    x = as_array(x)
    if kind(x) in "fc":
        return x
    backend = backend_of(x)
    return backend.convert(x, backend.default_float(), backend.device(x))


def widened(x: Numeric) -> Array:
    """`floating(x)`, with half precision as float32, in which it is safe to accumulate."""
    x = floating(x)
    return x if x.dtype.itemsize > 2 else cast(x, namespace(x).float32)


def narrowed(y: Array, *inputs: Numeric) -> Array:
    """The reverse of `widened`: `y` in half precision if that is what its inputs promote to."""
    for x in inputs:
        if LIBRARY[type(x)] and x.dtype.itemsize == 2:
            break
    else:
        return y
    backend = backend_of(*inputs)
    dtype = backend.result_type(*inputs)
    return cast(y, dtype) if dtype.itemsize == 2 and backend.kind(dtype) == "f" else y


def cast(x: Array, dtype: Any) -> Array:
    """`x` in a dtype of its library, and `x` itself if it has that one."""
    return x if x.dtype == dtype else backend_of(x).convert(x, dtype, None)


def real_dtype(x: Array) -> Any:
    """The real dtype of floating x's precision."""
    return backend_of(x).real_dtype(x.dtype)


def complex_dtype(x: Array) -> Any:
    """The complex dtype of floating x's precision, and at least single."""
    return backend_of(x).complex_dtype(x.dtype)


def converted(value: Numeric, dtype: Any, *beside: Numeric) -> Array:
    """`value` as an array of this dtype, in the library and on the device of the others."""
    backend = backend_of(*beside, value)
    return backend.convert(value, dtype, backend.device(*beside, value))


def like(value: Numeric, x: Array) -> Array:
    """`value` as an array with the library, device and precision of the floating array `x`.

    The result is complex if `value` is, whether or not `x` is.
    """
    backend = backend_of(x, value)
    alike = type(value) is type(x) and value.dtype == x.dtype
    if alike and (not backend.PLACES_ARRAYS or value.device == x.device):
        return value
    dtype = backend.complex_dtype(x.dtype) if is_complex(value) else backend.real_dtype(x.dtype)
    return backend.convert(value, dtype, backend.device(x, value))


def tabulated(x: Array, table: Callable[..., Any], *options: Hashable) -> Array:
    """The constant NumPy array `table(*options)`, with the library, device and dtype of `x`.

    Eager torch keeps it, because a copy from the host waits for the device. So `table` is a
    module-level function, its options take only a few values, and nothing writes to the result.
    """
    backend = backend_of(x)
    return backend.cached(_converted_table, backend, x.dtype, backend.device(x), table, *options)


def _converted_table(backend: Any, dtype: Any, device: Any, table: Any, *options: Any) -> Array:
    return backend.convert(table(*options), dtype, device)


def detach(x: Array) -> Array:
    """`x` as a constant, which its framework does not differentiate."""
    return BACKENDS[LIBRARY[type(x)] or "numpy"].detach(x)


def matmul(*factors: Array) -> Array:
    """The product from left to right, in full precision whatever autocast or TF32 would do."""
    return functools.reduce(backend_of(*factors).linalg.matmul, factors)


def eye_like(A: Array, dtype: Any = None) -> Array:
    """The identity with A's last two axes, and its dtype unless another is given."""
    backend = backend_of(A)
    return backend.linalg.eye(*A.shape[-2:], dtype=dtype or A.dtype, device=backend.device(A))

"""The NumPy backend, which also serves Python numbers.

Its functions state the contracts that the other backends keep, and are the defaults of a backend
that is plugged in. Each module's `__all__` lists those that rules call through `routines`.
"""

import cmath
import functools
import math
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.backends import filled, quiet
from rules.backends.arrays import Array, Numeric
from rules.backends.loops import fold_true, in_blocks, iterates, repeat, while_loop
from rules.backends.numpy import (  # noqa: F401
    arithmetic,
    elementary,
    indexing,
    linalg,
    matrix_functions,
    reductions,
    solves,
    special,
)
from rules.backends.silence import ERROR_STATE, SILENT

__all__ = [
    "accurate_sum",
    "device",
    "fold_true",
    "has_values",
    "holds_data",
    "in_blocks",
    "is_pulled_back",
    "is_tracked",
    "iterates",
    "length",
    "new_zeros",
    "number",
    "repeat",
    "result_type",
    "scatter_add",
    "sum_of_squares",
    "unit",
    "while_loop",
    "zeroed",
]
"""The routines among the names here. Only the core calls the others."""

PLACES_ARRAYS = False
"""Whether the library needs to be told the device of each new array, as torch does."""

is_strict = None
"""None, or a function that says whether the library has checks on that our formulas would trip.

JAX has such checks, and its backend's `lenient` turns them off while a rule runs.
"""

xp = np
result_type = np.result_type
"""The dtype to which these promote. Python numbers do not widen."""

unit = np.sign
"""x / |x|, and 0 at 0. NaN may give 0."""


def device(*values: Numeric) -> Any:
    """The device for a new array that will be combined with these values."""
    return None


@functools.cache
def kind(dtype: Any) -> str:
    """One of "b", "i", "f" and "c"; anything else is not a number."""
    return "i" if dtype.kind == "u" else dtype.kind


def default_float() -> Any:
    return np.dtype(np.float64)


@functools.cache
def real_dtype(dtype: Any) -> Any:
    return np.finfo(dtype).dtype


@functools.cache
def complex_dtype(dtype: Any) -> Any:
    return np.promote_types(dtype, np.complex64)


def convert(value: Numeric, dtype: Any, device: None) -> Array:
    """A number or an array as an array of this library, keeping any derivative history."""
    return np.asarray(value, dtype)


def from_numpy(x: Array, device: None) -> Array:
    """A copy of a NumPy array in this library, with the nearest dtype that it has."""
    return x.copy()


def cached(make: Callable[..., Array], *key: Any) -> Array:
    """The constant array `make(*key)`, which a backend may keep for later calls."""
    return make(*key)


def to_numpy(x: Array) -> Array:
    return np.asarray(x)


def defect(x: Array) -> str | None:
    """A description of why rules cannot take this array, or None if they can.

    It covers what the array's type does not show, such as a dtype that is not numeric.
    """
    return None if x.dtype.kind in "fciub" else f"an array of dtype {x.dtype}"


def is_tracked(x: Array) -> bool:
    """Whether a derivative with respect to this array may be asked for."""
    return False


def is_pulled_back(x: Array) -> bool:
    """Whether a call on `x` is in reverse mode, although its frule may run for an outer derivative.

    This happens only under `torch.func`. Elsewhere an outer derivative differentiates the body of
    the rrule.
    """
    return False


def reads_tracked(run: Callable[[], Any]) -> bool:
    """Whether `run()` reads an array that is tracked, given that its result `is_tracked`.

    The two differ under `jax.jit`, where even a result made from constants is a tracer.
    """
    return True


def detach(x: Array) -> Array:
    return x


def zeroed(temporary: Array, flags: Array) -> Array:
    """`where(flags, 0, temporary)`, which may overwrite `temporary`.

    Use it only inside `as_one_operation`.
    """
    return np.where(flags, 0, temporary)


def new_zeros(x: Array, shape: tuple[int, ...]) -> Array:
    """Zeros of this shape, with the dtype and device of `x`.

    Values like `x` may be written into them, under `vmap` too.
    """
    return np.zeros(shape, x.dtype)


def scatter_add(target: Array, positions: Array, values: Array) -> Array:
    """Add `values[k]` to `target[positions[k]]`, repeats included. May change `target`."""
    np.add.at(target, positions, values)
    return target


def reusing(temporary: Array, operation: str, others: Sequence[Numeric]) -> Array:
    return getattr(np, operation)(temporary, *others)


def accurate_sum(x: Array, axes: tuple[int, ...]) -> Array:
    """A sum that keeps its axes, and whose error barely grows with their length."""
    # NumPy sums pairwise only along the axis that is contiguous in memory.
    wide = np.promote_types(x.dtype, np.float64)
    return np.add.reduce(x, axes, wide, keepdims=True).astype(x.dtype)


def sum_of_squares(x: Array, axes: tuple[int, ...]) -> Array:
    """`accurate_sum` of |x|²."""
    return accurate_sum(x.real**2 + x.imag**2 if x.dtype.kind == "c" else x * x, axes)


def number(x: Array) -> float | None:
    """A real scalar as a Python float, or None if reading it is slow or would lose a derivative.

    It is also None while a compiler traces.
    """
    return float(x)


def has_values(x: Array) -> bool:
    """Whether Python may branch on the values of `x`, and pick entries by them.

    On a GPU, reading them waits for the device. `are_plain` and `branches_cheaply` are similar
    tests that hold only on the CPU.
    """
    return True


def holds_data(x: Array) -> bool:
    """Whether the values of `x` exist at all. Those of an array that is being traced do not."""
    return True


def length(x: Array) -> Array | None:
    """The 2-norm of a few real entries, with no guard against overflow or underflow.

    It is None in a library whose `number` always is, since the caller could not check the range.
    """
    x = x.ravel()
    return x.dtype.type(math.sqrt(x.dot(x)))


def _is_finite(x: Array) -> bool:
    if type(x) is np.ndarray and x.ndim == 1 and len(x) <= 32:
        return cmath.isfinite(sum(x.tolist()))  # A NumPy reduction takes longer to start.
    return cmath.isfinite(np.add.reduce(x, None))


_WORTHWHILE = 1 << 14


def _is_spare(r: Array, t: Array, kept: Sequence[Any]) -> bool:
    """Whether `r` can be overwritten with t r, without changing `t` or any of `kept`."""
    fits = r.shape == t.shape and r.dtype == t.dtype and r.base is None
    return fits and not any(np.may_share_memory(r, x) for x in (t, *kept) if x is not None)


def eager_product(t: Array, r: Array, kept: Sequence[Any] | None) -> tuple[Array | None, bool]:
    """The product t r, and whether all of it is finite.

    This is the fast path of `strong_product`. It returns (None, False) if anything may
    differentiate or trace the product.

    With `kept`, `r` may be overwritten unless it shares memory with one of those values.
    """
    if ERROR_STATE.get(None) is not SILENT:
        return None, False
    in_place = r.size >= _WORTHWHILE and kept is not None and _is_spare(r, t, kept)
    product = np.multiply(t, r, out=r) if in_place else t * r
    if product.ndim == 1 and product.dtype.kind == "f" and product.size < _WORTHWHILE:
        # It starts faster than a sum. If the squares overflow, the caller only does more work.
        return product, math.isfinite(product.dot(product))
    return product, _is_finite(product)


@quiet
def with_repair(
    fast: Callable[..., Any],
    robust: Callable[..., Any],
    arrays: Sequence[Array],
    options: dict[str, Any],
    heavy: bool,
) -> Any:
    result = fast(*arrays, **options)
    return result if _is_finite(result) else robust(*arrays, **options)


@quiet
def as_one_operation(
    f: Callable[..., Any],
    like: Callable[..., Any],
    arrays: Sequence[Array],
    options: dict[str, Any],
) -> Any:
    return f(*arrays, **options)


def branch(
    flags: Array, if_all: Callable[[], Any], otherwise: Callable[..., Any], *arrays: Array
) -> Any:
    return if_all() if flags.all() else otherwise(*arrays)


def require(flags: Array, error: Exception, *numbers: Numeric) -> None:
    if not np.all(flags):
        raise filled(error, numbers)


def keep_check(flags: Array, error: Exception) -> None:
    """Refuse to export the check just made, if the exported program would not raise `error`."""


def call_on_host(
    f: Callable[..., Sequence[Array]], likes: Sequence[Any], arrays: Sequence[Array]
) -> Sequence[Array]:
    """`f(*arrays)` on NumPy copies. Its results take the shapes and dtypes of `likes`.

    Each `vmap` gives every array a leading axis, of length 1 where it is not mapped, and every
    result one of the full length.
    """
    return [np.asarray(y, like.dtype) for y, like in zip(f(*map(np.array, arrays)), likes)]


def tie(x: Array, value: list[Any]) -> bool:
    """Keep the contents of the list `value` for as long as the array `x` lives.

    It returns False, and does nothing, if `x` is only a placeholder for an array, as in a trace.
    """
    weakref.finalize(x, value.clear)
    return True


def is_in_memory(x: Array) -> bool:
    """Whether compiled code may read `x` directly, since nothing has to see the operation."""
    return type(x) is np.ndarray or isinstance(x, np.generic)


shared_with_numpy = np.asarray
"""A NumPy array with the same memory as an array that `is_in_memory`."""


def empty(shape: Sequence[int], dtype: Any, order: Sequence[int]) -> Array:
    """A new array in memory, of a NumPy dtype. `order` lists its axes from the outermost."""
    return np.empty([shape[a] for a in order], dtype).transpose(np.argsort(order))


def threads() -> int:
    """How many threads a compiled kernel may use. NumPy's BLAS follows the same variable."""
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or os.cpu_count() or 1)


def in_threads(function: Any, table: Array, count: int, kept: Any) -> None:
    """Call a C function on the address of `table`, in up to `count` threads at once.

    `kept` stays alive until they end, even if the caller is interrupted. They last for one call,
    so none is lost in a `fork`.
    """

    def work(kept: Any) -> None:
        function(table.ctypes.data)

    others = [threading.Thread(target=work, args=[kept]) for _ in range(count - 1)]
    for thread in others:
        thread.start()
    work(kept)
    for thread in others:
        thread.join()

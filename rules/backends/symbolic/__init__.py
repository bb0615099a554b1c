"""The backend for symbols, on which `fused` runs a formula once. NumPy's documents the contract.

It has the routines that keep the elements of a batch apart. They stand in this one module, which
also answers for the submodules of the other backends.
"""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from rules.backends.arrays import Array, Numeric
from rules.backends.numpy import kind, real_dtype  # noqa: F401
from rules.backends.symbolic import namespace as xp
from rules.backends.symbolic.batched import each, either, summation  # noqa: F401
from rules.backends.symbolic.control import branch, repeat, while_loop, with_repair  # noqa: F401
from rules.backends.symbolic.elementary import fma, frexp  # noqa: F401
from rules.backends.symbolic.symbols import (  # noqa: F401
    Symbol,
    convert,
    default_float,
    from_libm,
    refuse,
    result_type,
)

Symbol.xp = xp
PLACES_ARRAYS = False
is_strict = None
arithmetic = indexing = linalg = matrix_functions = sys.modules[__name__]
reductions = solves = special = elementary = sys.modules[__name__]

cosh, sinh, clip, unit, eye, matmul = xp.cosh, xp.sinh, xp.clip, xp.sign, xp.eye, xp.matmul
cbrt, erf, erfc, exp2, fmod = map(from_libm, ["cbrt", "erf", "erfc", "exp2", "fmod"])
detach = along_batch = contiguous = xp.positive


def __getattr__(name: str) -> NoReturn:
    if name.startswith("_") or name in ("runs", "codegen", "copies", "kernels"):
        raise AttributeError(name)
    refuse(f"`{name}` cannot be compiled")


def _no(*arrays: Numeric) -> bool:
    return False


are_plain = branches_cheaply = has_values = holds_data = is_tracked = _no


def device(*values: Numeric) -> None:
    return None


number = defect = device


def cached(make: Callable[..., Array], *key: Any) -> Array:
    return make(*key)


def eager_product(t: Array, r: Array, kept: Any) -> tuple[None, bool]:
    return None, False


def as_one_operation(f: Any, like: Any, arrays: Sequence[Array], options: Any) -> Any:
    return f(*arrays, **options)


def reusing(temporary: Array, operation: str, others: Sequence[Numeric]) -> Array:
    return getattr(xp, operation)(temporary, *others)


def zero_with(t: Array, y: Array) -> Array:
    return xp.where(t == 0, 0, y)


def gammaln(x: Array) -> Array:
    """C's version in single precision is less accurate than SciPy's."""
    return convert(from_libm("lgamma")(convert(x, xp.float64)), x.dtype)


def rsqrt(x: Array) -> Array:
    return 1 / xp.sqrt(x)


def add_product(y: Array, a: Array, b: Array, *, sign: int, overwrite: bool) -> Array:
    return fma(a if sign > 0 else -a, b, y)


def accurate_sum(x: Array, axes: tuple[int, ...]) -> Array:
    return xp.sum(x, axis=axes, keepdims=True)


def sum_of_squares(x: Array, axes: tuple[int, ...]) -> Array:
    return accurate_sum(x * x, axes)


def jit(f: Any) -> Any:
    return f


def largest_if_known(counts: Array) -> int:
    return 0


def entries(A: Array) -> list[list[Array]]:
    return [list(xp.unstack(row, -1)) for row in xp.unstack(A, -2)]


def from_entries(rows: list[list[Array]]) -> Array:
    return xp.stack([xp.stack(row, -1) for row in rows], -2)


packed = from_entries


def small_matmul(A: Array, B: Array) -> Array:
    C = A[..., :1] * B[..., :1, :]
    for k in range(1, A.shape[-1]):
        C = fma(A[..., k : k + 1], B[..., k : k + 1, :], C)
    return C


def stack_size(A: Array) -> float:
    return math.inf


def by_stack_size(least: int, many: Any, few: Any, *arrays: Array, **options: object) -> Any:
    return many(*arrays, **options)


def expit(x: Array) -> Array:
    return 1 / (1 + xp.exp(-x))


def sums_from_end(x: Array) -> Array:
    return xp.scan("add", x, -1, backwards=True)


def widest(x: Array) -> Any:
    return np.dtype(np.float64)


def with_nan_of(m: Array, x: Array, axes: tuple[int, ...]) -> Array:
    return m

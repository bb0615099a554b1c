"""What the kernels of the elementwise special functions share."""

import decimal
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules._internal import as_one_operation, compiles, routines
from rules.authoring import (
    Array,
    Numeric,
    common_shape,
    fused,
    is_complex,
    namespace,
    narrowed,
    promote,
    scalar_if_0d,
    widened,
)

LEAST = 1 << 14
"""From this many points on, the kernels that take microseconds a point on arrays are compiled."""


def evaluate(formula: Callable[..., Array], *args: Numeric, **options: Any) -> Array:
    """`formula` on arrays of one floating dtype, with half precision computed in float32."""
    y = formula(*[widened(x) for x in promote(*args)], **options)
    return scalar_if_0d(narrowed(y, *args))


def _like(*arrays: Array, **options: Any) -> Array:
    return sum(arrays)


def run_kernel(kernel: Callable[..., Array], *args: Numeric, **options: Any) -> Array:
    """`evaluate` on arrays of one shape, as one operation. Hundreds would compile slowly."""

    def run(*arrays: Array) -> Array:
        broadcast = namespace(*arrays).broadcast_arrays(*arrays)
        return as_one_operation(kernel, _like, *broadcast, **options)

    return evaluate(run, *args)


def require_real(name: str, *args: Numeric) -> None:
    """Raise unless the arguments are real and their shapes broadcast."""
    if any(is_complex(x) for x in args):
        raise TypeError(f"{name}: complex input is not supported")
    if len(args) > 1:
        common_shape(name, *[getattr(x, "shape", ()) for x in args])


def library_kernel(name: str, x: Numeric, if_complex: Callable[..., Array] | None = None) -> Array:
    """The backend's routine of this name for real x, and `if_complex` for complex x."""
    if if_complex and is_complex(x):
        return evaluate(if_complex, x)
    require_real(name, x)
    return evaluate(getattr(routines, name), x)


def fused_up_to_slopes(f: Callable[..., Array], order: int, ndim: int = 0) -> Callable[..., Array]:
    """`f`, fused unless it is a higher derivative, whose formula grows too long to compile."""
    return fused(ndim=ndim, least=LEAST)(f) if order < 2 else f


def on_columns(
    f: Callable[..., Array], arrays: Sequence[Array], size: int, is_fused: bool, **options: Any
) -> Array:
    """`f` of arrays of one shape. It gets them as columns, and lays its terms along the rows.

    Compiled code stores no such rows. Otherwise they are bounded by taking `size` at a time.
    """
    xp, shape, f = namespace(*arrays), arrays[0].shape, functools.partial(f, **options)
    columns = [xp.reshape(x, (math.prod(shape), 1)) for x in arrays]
    whole = is_fused and compiles(*columns, least=LEAST)
    return xp.reshape(f(*columns) if whole else routines.in_blocks(f, columns, size), shape)


def is_single(x: Array) -> bool:
    """Whether x is in single precision, for which a shorter series is enough."""
    return x.dtype.itemsize == (8 if is_complex(x) else 4)


def horner(coefficients: Sequence[Any], x: Array) -> Array:
    """A polynomial of degree 1 or more, lowest power first."""
    total = coefficients[-1]
    for c in coefficients[-2::-1]:
        total = total * x + c
    return total


@functools.cache
def gauss_legendre(count: int) -> np.ndarray:
    """Nodes and weights on (0, 1). NumPy's lose two digits near the ends, so they are refined."""
    rows = []
    with decimal.localcontext(decimal.Context(prec=40)):
        for t in map(decimal.Decimal, np.polynomial.legendre.leggauss(count)[0]):
            for _ in range(2):
                before, p = decimal.Decimal(1), t
                for k in range(2, count + 1):
                    before, p = p, ((2 * k - 1) * t * p - (k - 1) * before) / k
                slope = count * (before - t * p) / (1 - t * t)
                t -= p / slope
            rows.append([float((1 + t) / 2), float(1 / ((1 - t * t) * slope * slope))])
    return np.array(rows).T

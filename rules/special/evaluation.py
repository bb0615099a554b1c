"""What the kernels of the elementwise special functions share."""

from collections.abc import Callable, Sequence
from typing import Any

from rules.authoring import (
    Array,
    Numeric,
    common_shape,
    is_complex,
    narrowed,
    promote,
    routines,
    scalar_if_0d,
    widened,
)


def evaluate(formula: Callable[..., Array], *args: Numeric, **options: Any) -> Array:
    """`formula` on arrays of one floating dtype, with half precision computed in float32."""
    y = formula(*[widened(x) for x in promote(*args)], **options)
    return scalar_if_0d(narrowed(y, *args))


def require_real(name: str, *args: Numeric) -> None:
    """Raises unless the arguments are real, and broadcast."""
    if any(is_complex(x) for x in args):
        raise TypeError(f"{name}: complex input is not supported")
    if len(args) > 1:
        common_shape(name, *[getattr(x, "shape", ()) for x in args])


def library_kernel(name: str, x: Numeric, if_complex: Callable[..., Array] | None = None) -> Array:
    """The routine of this name, which is for real input."""
    if if_complex and is_complex(x):
        return evaluate(if_complex, x)
    require_real(name, x)
    return evaluate(getattr(routines, name), x)


def is_single(x: Array) -> bool:
    """Whether a short series is enough."""
    return x.dtype.itemsize == (8 if is_complex(x) else 4)


def horner(coefficients: Sequence[Any], x: Array) -> Array:
    """A polynomial of degree 1 or more, lowest power first."""
    total = coefficients[-1]
    for c in coefficients[-2::-1]:
        total = total * x + c
    return total

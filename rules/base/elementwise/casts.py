"""Changing the dtype of an array."""

from typing import Any

from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Numeric,
    Option,
    Reverse,
    ZeroTangent,
    as_array,
    frule,
    is_complex,
    kind,
    namespace,
    primitive,
    rrule,
    scalar_if_0d,
)


@primitive
def astype(x: Numeric, dtype: Option, /, *, copy: bool = True, device: Any = None) -> Numeric:
    """x in another dtype of its library, which may be given by name.

    A tangent is cast as x is, and a cotangent is cast back. A real dtype takes the real part.
    Rounding to an integer dtype has derivative 0.
    """
    x = as_array(x)
    if isinstance(dtype, str):
        dtype = getattr(namespace(x), dtype, dtype)
    if is_complex(x) and not _is_complex_or_boolean(x, dtype):
        x = x.real
    return scalar_if_0d(namespace(x).astype(x, dtype, copy=copy, device=device))


def _is_complex_or_boolean(x: Array, dtype: Any) -> bool:
    return kind(namespace(x).empty((), dtype=dtype)) in "cb"


def _keeps_values(x: Numeric, y: Numeric) -> bool:
    return kind(y) in "fc" or kind(x) == kind(y)


@rrule.register(astype)
def _(x: Numeric, dtype: Any, **options: Any) -> Reverse:
    y = astype(x, dtype, **options)
    smooth = _keeps_values(x, y)
    return y, lambda y_bar: (NoTangent(), y_bar if smooth else ZeroTangent(), NoTangent())


@frule.register(astype)
def _(dots: Dots, x: Numeric, dtype: Any, **options: Any) -> Forward:
    y = astype(x, dtype, **options)
    if not _keeps_values(x, y):
        return y, ZeroTangent()
    return y, astype(dots[1], dtype, **options) if kind(y) in "fc" else dots[1]

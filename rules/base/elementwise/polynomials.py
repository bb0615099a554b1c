"""Polynomials in the power basis."""

import operator
from collections.abc import Callable
from typing import Any

from rules._internal import LIBRARY, ProjectTo, atoms, reusing, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Numeric,
    Option,
    Reverse,
    Thunk,
    ZeroTangent,
    conj,
    frule,
    is_zero,
    like,
    namespace,
    narrowed,
    primitive,
    promote,
    real_dtype,
    rrule,
    scalar_if_0d,
    strong_product,
    widened,
)


def _stacked(c: Any, x: Array) -> Array:
    """Nested sequences as one array in x's precision. Their entries are broadcast together."""
    if not isinstance(c, list | tuple):
        return like(c, x)
    if not c:
        raise ValueError("polyval: there must be at least one coefficient")
    xp = namespace(x)
    return xp.stack(xp.broadcast_arrays(*promote(*[_stacked(entry, x) for entry in c])))


def _unstacked(C_bar: Array, c: Any) -> Any:
    """Split the cotangent of `_stacked` into the nesting of `c`.

    The core then sums each part over the axes that were broadcast.
    """
    if not isinstance(c, list | tuple):
        return C_bar
    rows = [C_bar[k] for k in range(len(c))]
    return [_unstacked(row, entry) for row, entry in zip(rows, c)]


def _operands(x: Numeric, c: Any) -> tuple[Array, Array]:
    """x and the coefficients as floating arrays of one precision, at least single."""
    leaves = atoms([c])
    if not all(LIBRARY[type(v)] or isinstance(v, int | float | complex) for v in leaves):
        raise TypeError("polyval: the coefficients must be numbers or arrays")
    x = like(x, widened(promote(x, *leaves)[0]))
    C = _stacked(c, x)
    C = C if C.ndim else C[None]
    if not C.shape[0]:
        raise ValueError("polyval: there must be at least one coefficient")
    return x, C


def _aligned(C: Array, x: Array, tensor: bool) -> Array:
    """Coefficients whose rows broadcast against x."""
    return C[(..., *[None] * x.ndim)] if tensor else C


def _horner(x: Array, C: Array, times: Callable[..., Array] = operator.mul) -> Array:
    y = C[-1] * namespace(x).ones_like(x) if C.shape[0] == 1 else C[-1]
    for k in reversed(range(C.shape[0] - 1)):
        y = reusing(times(y, x), "add", C[k])
    return y


@primitive
def polyval(x: Numeric, c: Any, tensor: Option = True) -> Numeric:
    """c[0] + c[1] x + c[2] x² + ..., for an array, a list or a tuple of coefficients.

    Further axes of c hold further polynomials. With `tensor` each is evaluated at every x, and the
    shape is `c.shape[1:] + x.shape`. Without it they are broadcast against x.

    The slope in x is c[1] + 2 c[2] x + ..., and that in c[k] is x^k.
    """
    wide, C = _operands(x, c)
    return scalar_if_0d(narrowed(_horner(wide, _aligned(C, wide, tensor)), x, *atoms([c])))


def _times_slope(t: Array, x: Array, C: Array, tensor: bool) -> Any:
    degree = C.shape[0] - 1
    if not degree:
        return ZeroTangent()
    powers = namespace(x).arange(1, degree + 1, dtype=real_dtype(x), device=routines.device(x))
    return strong_product(t, polyval(x, C[1:] * powers[(..., *[None] * (C.ndim - 1))], tensor))


def _moments(y_bar: Array, x: Array, C: Array, tensor: bool) -> Array:
    """The cotangent of the coefficients: the sum of y_bar x^k for each k.

    Multiplying y_bar by x repeatedly avoids forming x^k, which might overflow when the product does
    not.
    """
    xp, row = namespace(x), _aligned(C, x, tensor)[0]
    project, term = ProjectTo(row), y_bar
    sums = [project(term)]
    for _ in range(1, C.shape[0]):
        term = strong_product(term, x)
        sums.append(project(term))
    return xp.reshape(xp.stack(sums), C.shape)


@rrule.register(polyval)
def _(x: Numeric, c: Any, tensor: Any) -> Reverse:
    def pullback(y_bar: Array) -> tuple:
        wide, C = map(conj, _operands(x, c))
        y_bar = like(y_bar, wide)
        x_bar = Thunk(lambda: _times_slope(y_bar, wide, C, tensor))
        c_bar = Thunk(lambda: _unstacked(_moments(y_bar, wide, C, tensor), c))
        return NoTangent(), x_bar, c_bar, NoTangent()

    return polyval(x, c, tensor), pullback


def _dense(c_dot: Any, c: Any, x: Array) -> Any:
    """A tangent of the coefficients, with its symbolic zeros spelled out."""
    if isinstance(c, list | tuple):
        return [_dense(dot, entry, x) for dot, entry in zip(c_dot, c)]
    return namespace(x).zeros_like(like(c, x)) if is_zero(c_dot) else c_dot


@frule.register(polyval)
def _(dots: Dots, x: Numeric, c: Any, tensor: Any) -> Forward:
    _, x_dot, c_dot, _ = dots
    wide, C = _operands(x, c)
    y_dot = x_dot if is_zero(x_dot) else _times_slope(like(x_dot, wide), wide, C, tensor)
    if not is_zero(c_dot):
        C_dot = namespace(C).reshape(_stacked(_dense(c_dot, c, wide), wide), C.shape)
        y_dot = y_dot + _horner(wide, _aligned(C_dot, wide, tensor), strong_product)
    return polyval(x, c, tensor), y_dot

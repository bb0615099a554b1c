"""Moving frequency 0 to the middle of a spectrum, and back."""

from typing import Any

from rules._internal import ordered_axes
from rules.authoring import Array, Option, linear_rule, primitive
from rules.base.manipulation.shapes import roll


def _roll_by_half(name: str, x: Array, axes: Any, sign: int) -> Array:
    axes = ordered_axes(name, axes, x.ndim)
    return roll(x, [sign * (x.shape[a] // 2) for a in axes], axes)


@primitive
def fftshift(x: Array, /, axes: Option = None) -> Array:
    """A spectrum with frequency 0 moved to the middle of these axes; by default, of all.

    It is linear, and its adjoint is `ifftshift`.
    """
    return _roll_by_half("fftshift", x, axes, 1)


@primitive
def ifftshift(x: Array, /, axes: Option = None) -> Array:
    """The inverse of `fftshift`, from which it differs along an axis of odd length.

    It is linear, and its adjoint is `fftshift`.
    """
    return _roll_by_half("ifftshift", x, axes, -1)


linear_rule(fftshift, lambda y_bar, x, axes: ifftshift(y_bar, axes))
linear_rule(ifftshift, lambda y_bar, x, axes: fftshift(y_bar, axes))

"""The methods of an array that a tracer has by way of NumPy's functions and of assignment."""

import math
import operator
from typing import Any

import numpy as np

from rules.core.dispatch.tables import NoRuleError
from rules.core.tracing.aliases import transposed
from rules.core.tracing.assignments import assign, write_as
from rules.core.tracing.layouts import guide, laid_out, order_of
from rules.core.tracing.views import change_shape


class Flat:
    """The attribute `flat` of a tracer."""

    def __init__(self, x: Any) -> None:
        self.x = x

    def __len__(self) -> int:
        return self.x.size

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int and self.x.ndim:
            return self.x[np.unravel_index(range(len(self))[index], self.x.shape)]
        return self.x.flatten()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if type(index) is int and self.x.ndim:
            self.x[np.unravel_index(range(len(self))[index], self.x.shape)] = value
        else:
            write_as(lambda a, v: operator.setitem(a.flat, index, v), self.x, value)


def _set_flat(x: Any, value: Any) -> None:
    Flat(x)[:] = value


def _set_real(z: Any, value: Any) -> None:
    assign(z.real, ..., value)


def _set_imag(z: Any, value: Any) -> None:
    if z.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    assign(z.imag, ..., value)


class Methods:
    """A base class of `Tracer`."""

    __slots__ = ()

    @property
    def shape(self: Any) -> tuple[int, ...]:
        return self.viewed.shape if self.viewed else getattr(self.value, "shape", ())

    @shape.setter
    def shape(self, shape: Any) -> None:
        change_shape(self, shape)

    @property
    def dtype(self: Any) -> Any:
        if view := self.viewed:
            return np.finfo(view.memory.dtype).dtype if view.part else view.memory.dtype
        # A Python number is not converted to an array, which would widen float32 operands.
        return getattr(self.value, "dtype", None) or np.result_type(self.value)

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    device = property(lambda self: "cpu" if self.viewed else getattr(self.value, "device", "cpu"))
    T, mT = property(transposed), property(np.matrix_transpose)
    flat = property(Flat, _set_flat)
    real, imag = property(np.real, _set_real), property(np.imag, _set_imag)

    def reshape(self: Any, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self: Any, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def view(self: Any) -> Any:
        return self[...]

    def astype(
        self: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", *, copy: bool = True
    ) -> Any:
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"astype: {self.dtype} is not cast to {dtype} by the rule {casting!r}")
        if (order := order.upper()) != "K" and not copy:
            raise NoRuleError("astype: no rule covers an `order` together with copy=False")
        y = np.astype(self, np.dtype(dtype), copy=copy)
        return y if order == "K" else laid_out(y, order_of(guide(self)) if order == "A" else order)

    def copy(self, order: str | None = "C") -> Any:
        return self.astype(self.dtype, order or "C")

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    def flatten(self: Any, order: Any = "C") -> Any:
        return np.ravel(self, order.upper()).copy()

    def conj(self: Any) -> Any:
        return np.conj(self) if "complex" in str(self.dtype) else self  # As NumPy's method does.

    conjugate = conj

    def clip(self: Any, min: Any = None, max: Any = None, *args: Any, **options: Any) -> Any:
        return np.clip(self, min, max, *args, **options)

    def compress(self: Any, condition: Any, *args: Any, **options: Any) -> Any:
        return np.compress(condition, self, *args, **options)

    def fill(self, value: Any) -> None:
        assign(self, ..., value)

    def put(self: Any, indices: Any, values: Any, mode: Any = "raise") -> None:
        np.put(self, indices, values, mode)

    def sort(self: Any, axis: int = -1, **options: Any) -> None:
        assign(self, ..., np.sort(self, axis, **options))

    def partition(self: Any, kth: Any, axis: int = -1, **options: Any) -> None:
        assign(self, ..., np.partition(self, kth, axis, **options))

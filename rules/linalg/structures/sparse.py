"""Sparse matrices, by their coordinates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rules import base
from rules._internal import library_of, routines
from rules.authoring import (
    Array,
    Option,
    converted,
    kind,
    linear_rule,
    namespace,
    narrowed,
    primitive,
    require,
    untraced,
    widened,
)
from rules.linalg.products.diagonals import diagonal, matrix_transpose
from rules.linalg.structures.conversions import to_dense
from rules.linalg.structures.methods import product
from rules.linalg.structures.structure import (
    Shape,
    Structure,
    array_shape,
    changed,
    declared_shape,
    is_size,
)


class Declared:
    """A shape with the batch axes that the values have now, which `vmap` may have changed."""

    def __get__(self, A: Any, cls: type) -> Shape:
        if A is None:
            raise AttributeError("shape")  # So the field has no default.
        given = getattr(A.values, "shape", None)  # A pytree's leaf may be anything.
        return *(given[:-1] if isinstance(given, tuple) else ()), *vars(A)["shape"][-2:]

    def __set__(self, A: Any, shape: Any) -> None:
        if isinstance(shape, (list, tuple)):
            shape = tuple(int(n) if is_size(n) else n for n in shape)
        vars(A)["shape"] = shape


def _wide(indices: Array) -> Array:
    """The indices in a dtype that every library indexes by, and that has room for their sums."""
    xp = namespace(indices)
    return (
        indices
        if indices.dtype in (xp.int32, xp.int64)
        else xp.astype(indices, _default_integer(xp))
    )


def _default_integer(xp: Any) -> Any:
    return xp.arange(1).dtype


@dataclass(frozen=True, eq=False)
class Sparse(Structure):
    """The matrix with `values[..., k]` at `(rows[k], columns[k])`. Duplicates add.

    A batch shares one pattern. `shape` is given as `(m, n)`, and gains the batch axes. The
    cotangent of `values` is the dense one at those places. It is factorized on the host. If it is
    exactly singular, the gradient of `det` is NaN.
    """

    values: Array
    rows: Array
    columns: Array
    shape: Shape = Declared()  # type: ignore[assignment]
    _has_pattern = True

    def __post_init__(self) -> None:
        for name in "rows", "columns":
            if isinstance(indices := getattr(self, name), (list, tuple)):
                object.__setattr__(self, name, np.array(indices, None if indices else int))
        super().__post_init__()

    def _check(self) -> None:
        count = array_shape(self, "values", 1)[-1]
        for name, size in zip(("rows", "columns"), declared_shape(self, vars(self)["shape"])[-2:]):
            shape, indices = array_shape(self, name, 1), untraced(getattr(self, name))
            if shape != (count,) or kind(indices) != "i":
                raise ValueError(
                    f"Sparse: {name} must be {count} integers, for values of shape "
                    f"{tuple(self.values.shape)}, but has shape {shape} and dtype {indices.dtype}"
                )
            error = IndexError(f"Sparse: an index in {name} is out of range for size {size}")
            indices = _wide(indices)
            is_inside = (indices >= 0) & (indices < size)
            vars(self)["values"] = require(is_inside, error, result=self.values)


@dataclass(frozen=True, eq=False)
class PaddedSparse(Sparse):
    """A `Sparse` with padding, as JAX's matrices have, at the places where `is_entry` is false.

    A product skips the padding, since its zeros would turn an infinity into NaN.
    """

    is_entry: Array = None


@primitive
def summed_at(x: Array, positions: Option, size: Option) -> Array:
    """`size` rows of zeros, with row k of x added to row `positions[k]`."""
    x, given = widened(x), x
    if library_of(x) != library_of(x, positions):
        x = converted(x, None, positions)
    zeros = routines.new_zeros(x, (*x.shape[:-2], size, x.shape[-1]))
    return narrowed(routines.scatter(zeros, (*[slice(None)] * (x.ndim - 2), positions), x), given)


linear_rule(summed_at, lambda y_bar, x, positions, size: base.take(y_bar, positions, -2))


def pattern(A: Sparse) -> tuple[Array, Array]:
    """The rows and the columns, in one library."""
    rows, columns = map(_wide, untraced((A.rows, A.columns)))
    if library_of(rows) == library_of(columns):
        return rows, columns
    return converted(rows, None, columns), converted(columns, None, rows)


def together(first: Array, second: Array) -> Array:
    return namespace(first, second).concat([first, second])


@product
def _(A: Sparse, X: Array) -> Array:
    rows, columns = pattern(A)
    X = base.take(X, columns, -2)
    if isinstance(A, PaddedSparse):
        X = base.where(untraced(A.is_entry)[:, None], X, 0)
    return summed_at(A.values[..., None] * X, rows, A.shape[-2])


@to_dense.register
def _(A: Sparse) -> Array:
    (rows, columns), (m, n) = pattern(A), A.shape[-2:]
    xp = namespace(rows)
    places = xp.astype(rows, _default_integer(xp)) * n + columns
    return base.reshape(summed_at(A.values[..., None], places, m * n), A.shape)


@matrix_transpose.register
def _(A: Sparse) -> Sparse:
    return changed(A, rows=A.columns, columns=A.rows, shape=A.shape[:-3:-1])


@diagonal.register
def _(A: Sparse, offset: int) -> Array:
    (rows, columns), (m, n) = pattern(A), A.shape[-2:]
    xp, size = namespace(rows), max(0, min(m + min(offset, 0), n - max(offset, 0)))
    is_on = rows + max(offset, 0) == columns + max(-offset, 0)
    places = xp.where(is_on, rows if offset >= 0 else columns, size)
    return summed_at(A.values[..., None], places, size + 1)[..., :-1, 0]

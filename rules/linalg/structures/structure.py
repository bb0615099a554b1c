"""The base class of the structures, and the checks of their fields."""

import dataclasses
import sys
from typing import Any, ClassVar

import numpy as np

from rules import base
from rules._internal import (
    conversion_of,
    declining,
    describe,
    fields_of,
    hide_from_dynamo,
    holds_proxies,
    is_atom,
    new_record,
    register_pytrees,
)
from rules.linalg.products.diagonals import matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.structures.conversions import is_array, one_like
from rules.linalg.structures.solving import give_rules

Shape = tuple[int, ...]

_CLASSES: list[type] = []


class _Transpose:
    """`T`. Unlike a property, it lets a subclass have a field of that name."""

    def __get__(self, A: Any, cls: type) -> Any:
        if A is None:
            raise AttributeError("T")  # So the field has no default.
        if len(A.shape) != 2:
            raise ValueError(f"T: a {describe(A)} of shape {tuple(A.shape)} is a stack. Use `mT`.")
        return matrix_transpose(A)


def _operand(x: Any) -> Any:
    """x, or a `Sparse` if it is a library's sparse matrix."""
    if isinstance(x, (Structure, int, float, complex)):
        return x
    return other.value if (other := conversion_of(x)) else x


def _holds_a_pattern(A: Any) -> bool:
    parts = [getattr(A, name, None) for name in ("matrix", "left", "right")]
    inner = [_holds_a_pattern(M) for M in parts if isinstance(M, Structure)]
    return hasattr(A, "_has_pattern") or any(inner)


class Structure:
    """A matrix, or a stack of them, as a dataclass that has a `shape`.

    A subclass is a pytree. Once it has kernels for `matmul`, `matrix_transpose` and `solve`, it has
    the derivatives of `solve`, even if that kernel cannot be differentiated.

    `A + B`, `A - B`, `-A`, `c * A`, `A / c`, `A @ B`, `A.mT` and `A.T` give the narrowest structure
    that holds the result, or else an `Operator`. A sum or a product with an array is an array.

    `A[index]` has NumPy's meaning. Whole rows and columns are a structure, and single entries, rows
    or columns are an array.
    """

    __array_ufunc__ = None
    __iter__ = None  # Python would iterate by `__getitem__`, and so make it dense.
    advice: ClassVar[str] = "It has no method for this structure: `to_dense` gives an array."
    has_fields_as_tangent: ClassVar[bool] = True
    _is_factorized = False
    shape: Any
    T = _Transpose()

    def __init_subclass__(cls) -> None:
        _CLASSES.append(cls)
        give_rules(cls)

    def __post_init__(self) -> None:
        _admit(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        register_structures()

    def _check(self) -> None:
        """Raise unless the fields fit."""

    def _plans(self, name: str, others: tuple[Any, ...]) -> bool:
        """Whether this call reads sparse patterns, which a graph of `torch.compile` would hide."""
        if name != "matmul" or not (others and isinstance(B := others[0], Structure)):
            return False
        only_scales = hasattr(self, "_is_diagonal") or hasattr(B, "_is_diagonal")
        return not only_scales and (_holds_a_pattern(self) or _holds_a_pattern(B))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return one_like(self).dtype

    @property
    def mT(self) -> Any:
        return matrix_transpose(self)

    def __add__(self, other: Any) -> Any:
        return base.add(self, _operand(other))

    def __radd__(self, other: Any) -> Any:
        return base.add(_operand(other), self)

    def __sub__(self, other: Any) -> Any:
        return base.subtract(self, _operand(other))

    def __rsub__(self, other: Any) -> Any:
        return base.subtract(_operand(other), self)

    def __mul__(self, other: Any) -> Any:
        return base.multiply(self, _operand(other))

    def __rmul__(self, other: Any) -> Any:
        return base.multiply(_operand(other), self)

    def __truediv__(self, other: Any) -> Any:
        return base.divide(self, _operand(other))

    def __rtruediv__(self, other: Any) -> Any:
        return base.divide(_operand(other), self)

    def __neg__(self) -> Any:
        return base.negative(self)

    def __pos__(self) -> Any:
        return self

    def __matmul__(self, other: Any) -> Any:
        return matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return matmul(other, self)

    def __getitem__(self, index: Any) -> Any:
        for entry in index if isinstance(index, tuple) else (index,):
            if not (entry is None or entry is ... or isinstance(entry, (int, slice))):
                return _select(self, index)
        return base.getitem(self, index)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        if (reply := declining(sys._getframe(1))) is not None:
            return reply
        raise TypeError(f"a {describe(self)} becomes an array only through `to_dense`")


def _is_static(field: dataclasses.Field, value: Any) -> bool:
    is_setting = field.type in (bool, int, str, "bool", "int", "str") or field.name == "shape"
    return is_setting or "static" in field.metadata or (callable(value) and is_atom(value))


def register_structures() -> None:
    """Make every structure so far a pytree of the frameworks that are loaded."""
    register_pytrees(_CLASSES, _is_static)


def _admitted(args: tuple[Any], kwargs: Any) -> None:
    """Convert the libraries' sparse matrices among the fields of a new structure, and check it."""
    if holds_proxies(A := args[0]):
        return
    register_structures()
    for name, value in fields_of(A).items():
        is_matrix = name in ("matrix", "left", "right", "preconditioner")
        if is_matrix and not isinstance(value, Structure) and (other := conversion_of(value)):
            vars(A)[name] = other.value
    A._check()


_admit = hide_from_dynamo(_admitted, "Structure")
_select = hide_from_dynamo(
    lambda args, _: base.getitem(*args),
    "getitem",
    traceable=False,
    reason="of a structure needs the values of an index array or a mask",
)


def changed(A: Any, **fields: Any) -> Any:
    """A copy of A with these fields replaced. They are not checked."""
    return new_record(type(A), {**fields_of(A), **fields}.items())


def array_shape(A: Structure, field: str, ndim: int) -> Shape:
    """The shape of a field, which must be an array of at least `ndim` axes."""
    if not is_array(x := getattr(A, field)):
        raise TypeError(f"{describe(A)}: {field} must be an array, not a {describe(x)}")
    return _at_least(A, field, ndim)


def matrix_shape(A: Structure, field: str, square: bool = True) -> Shape:
    """The shape of a field, which must be a matrix or a structure."""
    if not hasattr(x := getattr(A, field), "shape"):
        raise TypeError(
            f"{describe(A)}: {field} must be an array, or a structure with a `shape`, not a "
            f"{describe(x)}"
        )
    shape = _at_least(A, field, 2)
    if square and shape[-1] != shape[-2]:
        raise ValueError(f"{describe(A)}: {field} must be square, but has shape {shape}")
    return shape


def _at_least(A: Structure, field: str, ndim: int) -> Shape:
    if len(shape := tuple(getattr(A, field).shape)) < ndim:
        raise ValueError(f"{describe(A)}: {field} needs {ndim} or more axes, not shape {shape}")
    return shape


def batch_of(name: str, *batches: Any) -> Shape:
    if not any(map(len, batches)):
        return ()
    try:
        return np.broadcast_shapes(*map(tuple, batches))
    except ValueError:
        shapes = " and ".join(str(tuple(batch)) for batch in batches)
        raise ValueError(f"{name}: the batch shapes {shapes} do not broadcast") from None


def require_batches(name: str, *shapes: Any, rank: int = 2) -> None:
    """Raise unless these shapes broadcast, apart from their last `rank` axes."""
    if all([len(shape) <= rank for shape in shapes]):
        return
    try:
        np.broadcast_shapes(*[tuple(shape[:-rank]) for shape in shapes])
    except ValueError:
        given = " and ".join(str(tuple(shape)) for shape in shapes)
        raise ValueError(f"{name}: the batch axes of the shapes {given} do not broadcast") from None


def is_size(n: Any) -> bool:
    return isinstance(n, (int, np.integer)) and not isinstance(n, bool) and bool(n >= 0)


def declared_shape(A: Structure, shape: Any) -> Shape:
    if not (isinstance(shape, tuple) and len(shape) >= 2 and all(map(is_size, shape))):
        raise ValueError(f"{describe(A)}: shape must be (rows, columns), not {shape!r}")
    return shape

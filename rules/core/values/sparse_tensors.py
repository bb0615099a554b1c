"""torch's sparse tensors as arguments of a user's primitive.

An adapter takes only dense arrays, so such a tensor is unpacked as a container of its values. Its
layout builds the tensor again for the user's code, or a SciPy array if the values are on the host.
"""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules.backends import BACKENDS
from rules.backends.arrays import LIBRARY, Array
from rules.backends.coordinates import Coordinates, coordinates
from rules.core.values.copies import is_scipy_sparse
from rules.core.values.tangents import AbstractZero, MissingTangent, Thunk, ZeroTangent, unthunk
from rules.core.values.trees import Layout, Unpacked, map_leaves


def is_sparse_tensor(value: Any) -> bool:
    return LIBRARY[type(value)] == "torch" and BACKENDS["torch"].is_sparse(value)


def stored_values(x: Array) -> Array:
    return (x.coalesce() if x.is_sparse else x).values()


def _module(library: str) -> Any:
    return importlib.import_module(f"rules.backends.{library}.sparse")


def _format(x: Array) -> str:
    """SciPy's name for the layout of `x`."""
    return str(x.layout).removeprefix("torch.sparse_")


def scipy_example(x: Array) -> Any:
    """An empty array of the class as which `x` reaches the host."""
    return _module("numpy").from_coordinates([], [], [], (1, 1), _format(x))


class SparseLayout(Layout):
    """The pattern of a sparse matrix, whose one child is its values."""

    __slots__ = ("format", "name", "pattern")

    def __init__(self, name: str, x: Array, pattern: Coordinates) -> None:
        super().__init__(type(x), range(1))
        self.name, self.format, self.pattern = name, _format(x), pattern._replace(values=None)

    def _indices_on_host(self) -> list[Array]:
        return [_module("torch").on_host(k) for k in (self.pattern.rows, self.pattern.columns)]

    def build(self, children: Sequence[Any]) -> Any:
        (values,), shape = children, self.pattern.shape
        if values.ndim != 1:
            raise TypeError(f"{self.name}: vectorized=True cannot give a sparse matrix batch axes")
        if LIBRARY[type(values)] == "torch":
            return self.pattern.refill(values)
        indices = self._indices_on_host()
        return _module("numpy").from_coordinates(values, *indices, shape, self.format)

    def build_tangent(self, tangents: Sequence[Any]) -> Any:
        if type(tangents[0]) is Thunk:
            return Thunk(lambda: self.build_tangent([unthunk(tangents[0])]))
        is_symbolic = isinstance(tangents[0], (AbstractZero, MissingTangent))
        return tangents[0] if is_symbolic else self.build(tangents)

    def split_tangent(self, tangent: Any) -> Sequence[Any]:
        """The entries of a sparse or dense matrix that lie in the pattern."""
        p = self.pattern
        if not (LIBRARY[type(tangent)] or is_scipy_sparse(tangent)):
            raise TypeError(f"expected a sparse or dense matrix, not a {type(tangent).__name__}")
        if (shape := tuple(tangent.shape)) != p.shape:
            raise ValueError(f"shape {shape} does not fit a sparse matrix of shape {p.shape}")
        if LIBRARY[type(tangent)] == "torch":
            return [_module("torch").entries_at(tangent, (p.rows, p.columns))]
        if not len(p.rows):
            return [np.zeros(0, tangent.dtype)]
        matrix = tangent.tocsr() if is_scipy_sparse(tangent) else tangent
        return [np.ravel(matrix[*self._indices_on_host()])]


class ScipyLayout(SparseLayout):
    """The same for one of SciPy's matrices, which only the checker takes apart."""

    __slots__ = ()

    def __init__(self, x: Any, pattern: Coordinates) -> None:
        Layout.__init__(self, type(x), range(1))
        self.pattern = pattern

    def _indices_on_host(self) -> list[Array]:
        return [self.pattern.rows, self.pattern.columns]

    def build(self, children: Sequence[Any]) -> Any:
        return self.pattern.refill(*children)


class _ConstantLayout(Layout):
    """A tensor that is not differentiated, and so may have any layout and number of axes."""

    __slots__ = ("tensor",)

    def __init__(self, x: Array) -> None:
        super().__init__(type(x), ())
        self.tensor = x

    def build(self, children: Sequence[Any]) -> Any:
        return self.tensor

    def build_tangent(self, tangents: Sequence[Any]) -> Any:
        return ZeroTangent()


def opened(name: str, x: Array) -> Unpacked:
    if (pattern := coordinates(x)) is None:
        raise TypeError(
            f"{name}: a sparse tensor that is differentiated or goes to the host must be a matrix "
            f"of scalars in the COO, CSR or CSC layout, not {x.layout} of shape {tuple(x.shape)}"
        )
    return Unpacked(SparseLayout(name, x, pattern), [pattern.values])


def unpacked(name: str, value: Any, *, constants: bool = True) -> Any:
    """`value`, with an `Unpacked` for each sparse tensor.

    Without `constants`, the values of one that is not differentiated stay inside it.
    """

    def unpack(x: Array) -> Unpacked:
        if _module("torch").is_recording():
            raise TypeError(
                f"{name}: a traced graph would keep this sparse tensor's pattern for all inputs. "
                "Pass its values and indices."
            )
        is_opened = constants or BACKENDS["torch"].is_tracked(x)
        return opened(name, x) if is_opened else Unpacked(_ConstantLayout(x), [])

    return map_leaves(unpack, value, is_sparse_tensor)

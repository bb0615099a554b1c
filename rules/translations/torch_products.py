"""Translations of torch's products and diagonals."""

from typing import Any

import torch

from rules import base, linalg
from rules.authoring import Array, Option, common_shape
from rules.core.shorthands.axes import axis_of
from rules.linalg.products.diagonals import on_diagonal
from rules.translations import Translations, matrices, uncovered
from rules.translations.matrices import over_axes


def _matmul(input: Array, other: Array) -> Array:
    return linalg.matmul(input, other)


def _fixed_product(name: str, left: Array, right: Array, ndims: tuple[int, int]) -> Array:
    """`matmul` without broadcasting."""
    if (left.ndim, right.ndim) != ndims or left.shape[:-2] != right.shape[:-2]:
        shapes = f"{tuple(left.shape)} and {tuple(right.shape)}"
        raise ValueError(f"torch.{name}: expected {ndims} dims and no broadcasting, not {shapes}")
    return linalg.matmul(left, right)


def _mm(input: Array, mat2: Array) -> Array:
    return _fixed_product("mm", input, mat2, (2, 2))


def _bmm(input: Array, mat2: Array) -> Array:
    return _fixed_product("bmm", input, mat2, (3, 3))


def _mv(input: Array, vec: Array) -> Array:
    return _fixed_product("mv", input, vec, (2, 1))


def _dot(input: Array, tensor: Array) -> Array:
    return _fixed_product("dot", input, tensor, (1, 1))


def _vdot(input: Array, other: Array) -> Array:
    return _fixed_product("vdot", base.conj(input), other, (1, 1))


def _inner(input: Array, other: Array) -> Array:
    return matrices.inner(input, other)


def _outer(input: Array, vec2: Array) -> Array:
    return linalg.outer(input, vec2)


def _kron(input: Array, other: Array) -> Array:
    return linalg.kron(input, other)


def _stretched(name: str, x: Array, y: Array, dim: int) -> tuple[Array, Array, int]:
    """Both with the broadcast length along a dim of the broadcast shape, and that dim."""
    shape = common_shape(name, x.shape, y.shape) or (1,)
    axis = axis_of(name, dim, len(shape))
    line = (shape[axis], *[1] * (-1 - axis))
    shapes = [common_shape(name, z.shape, line) for z in (x, y)]
    x, y = (z if z.shape == s else base.broadcast_to(z, s) for z, s in zip((x, y), shapes))
    return x, y, axis


def _vecdot(x: Array, y: Array, *, dim: int = -1) -> Array:
    x, y, axis = _stretched("torch.linalg.vecdot", x, y, dim)
    return linalg.vecdot(x, y, axis=axis)


def _cross(input: Array, other: Array, dim: int | None = None) -> Array:
    """By default, along the first dim of length 3."""
    if dim is None:
        dim = list(input.shape).index(3) if 3 in input.shape else -1
    return linalg.cross(input, other, axis=dim)


def _linalg_cross(input: Array, other: Array, *, dim: int = -1) -> Array:
    return linalg.cross(input, other, axis=dim)


def _summed(x: Array, dim: int) -> Array:
    return base.astype(base.sum(x, axis=dim, keepdims=True), x.dtype)


def _tensordot(a: Array, b: Array, dims: Option = 2) -> Array:
    """A dim of length 1 broadcasts against its partner, which is then summed by itself."""
    if hasattr(dims, "numel"):
        dims = dims.tolist() if dims.numel() > 1 else int(dims)
    pairs = zip(range(-dims, 0), range(dims)) if isinstance(dims, int) else zip(*dims)
    for i, j in pairs:
        if -a.ndim <= i < a.ndim and -b.ndim <= j < b.ndim:
            a = _summed(a, i) if b.shape[j] == 1 != a.shape[i] else a
            b = _summed(b, j) if a.shape[i] == 1 != b.shape[j] else b
    return linalg.tensordot(a, b, dims)


def _einsum(equation: Any, /, *operands: Any) -> Array:
    """After an equation, the operands may come in one list."""
    if isinstance(equation, str) and len(operands) == 1 and isinstance(operands[0], (tuple, list)):
        operands = tuple(operands[0])
    dtypes = {x.dtype for x in (equation, *operands) if hasattr(x, "dtype")}
    if dtypes and dtypes <= {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32}:
        # Whether torch widens these depends on the order in which it contracts.
        uncovered("torch.einsum", dtypes=dtypes)
    return linalg.einsum(equation, *operands)


def _trace(input: Array) -> Array:
    return linalg.trace(input) if input.ndim == 2 else uncovered("torch.trace", ndim=input.ndim)


def _diagonal(input: Array, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Array:
    return over_axes("torch.diagonal", linalg.diagonal, input, (dim1, dim2), offset=offset)


def _diag_embed(input: Array, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Array:
    y = on_diagonal(input, (input.shape[-1] + abs(offset),) * 2, offset)
    return base.moveaxis(y, (-2, -1), (dim1, dim2))


METHODS: Translations = {
    "matmul": _matmul,
    "mm": _mm,
    "bmm": _bmm,
    "mv": _mv,
    "dot": _dot,
    "vdot": _vdot,
    "inner": _inner,
    "outer ger": _outer,
    "kron": _kron,
    "cross": _cross,
    "trace": _trace,
    "diag": lambda input, diagonal=0: linalg.diag(input, diagonal),
    "diagonal": _diagonal,
    "diag_embed": _diag_embed,
    "adjoint": lambda input: matrices.adjoint(input),
    "matrix_power": lambda input, n: linalg.matrix_power(input, n),
}
"""Those that are methods of a tensor too."""

OPERATORS: Translations = {"__matmul__": _matmul}

FUNCTIONS: Translations = {"tensordot": _tensordot, "einsum": _einsum}

LINALG: Translations = {
    "matmul": _matmul,
    "vecdot": _vecdot,
    "cross": _linalg_cross,
    "multi_dot": lambda tensors: matrices.multi_dot(tensors),
    "diagonal": lambda A, *, offset=0, dim1=-2, dim2=-1: _diagonal(A, offset, dim1, dim2),
    "matrix_power": METHODS["matrix_power"],
}

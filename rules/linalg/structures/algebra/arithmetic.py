"""The kernels of `+ - * / @` for structures. They check the operands for `narrowest.py`."""

import functools
from collections.abc import Callable
from typing import Any

from rules import base
from rules._internal import conversion_of, describe, is_floating
from rules.authoring import like, untraced
from rules.linalg.products.matrix_products import matmul
from rules.linalg.structures.algebra.narrowest import added, multiplied, scaled
from rules.linalg.structures.banded import Banded, Tridiagonal
from rules.linalg.structures.conversions import is_array, one_like
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.hermitian import (
    Hermitian,
)
from rules.linalg.structures.kronecker import Kronecker
from rules.linalg.structures.low_rank import LowRankUpdate
from rules.linalg.structures.methods import in_one_library
from rules.linalg.structures.shifted import Shifted
from rules.linalg.structures.sparse import Sparse
from rules.linalg.structures.structure import Structure, batch_of, changed
from rules.linalg.structures.triangular import Triangular

_ENTRIES = {
    Diagonal: ("diagonal",),
    Tridiagonal: ("lower", "diagonal", "upper"),
    Banded: ("bands",),
    Sparse: ("values",),
    Triangular: ("matrix",),
    Hermitian: ("matrix",),
    Shifted: ("matrix",),
    Kronecker: ("left", "right"),
    LowRankUpdate: ("matrix", "left", "right"),
}


def _floating(A: Any, *operands: Any) -> Any:
    """A with integer or boolean entries, as a mask has, in the precision of the operands."""
    if is_array(A):
        return A if is_floating(x := untraced(A)) else like(x, one_like(*operands))
    names = next((names for cls, names in _ENTRIES.items() if isinstance(A, cls)), ())
    fields = {name: _floating(getattr(A, name), *operands) for name in names}
    return A if all(x is getattr(A, name) for name, x in fields.items()) else changed(A, **fields)


def _alike(A: Any, B: Any) -> tuple[Any, Any]:
    """The operands in one library, with floating entries."""
    return in_one_library(_floating(A, A, B), _floating(B, A, B))


def _operand(x: Any) -> Any:
    return other.value if (other := conversion_of(x)) else x


def _described(x: Any) -> str:
    shape = f" of shape {tuple(x.shape)}" if hasattr(x, "shape") else ""
    return f"a {describe(x)}{shape}"


def _require_fit(name: str, A: Any, B: Any, fit: bool) -> None:
    try:
        batch_of(name, A.shape[:-2], B.shape[:-2])
    except ValueError:
        fit = False
    if not fit:
        raise ValueError(f"{name}: {_described(A)} does not fit {_described(B)}")


def _sum(name: str, A: Any, B: Any) -> Any:
    A, B = _operand(A), _operand(B)
    for x in A, B:
        is_matrix = isinstance(x, Structure) or (is_array(x) and x.ndim)
        if not is_matrix and not (type(x) is int and x == 0):  # `sum` starts from 0.
            raise TypeError(
                f"{name}: expected two matrices, not {_described(A)} and {_described(B)}. To "
                "change the diagonal, add a `Diagonal` or use `Shifted`."
            )
    if not (type(A) is int or type(B) is int):
        _require_fit(name, A, B, tuple(A.shape[-2:]) == tuple(B.shape[-2:]))
    if type(B) is int:
        return A
    A, B = _alike(A, B)
    if name == "subtract":
        B = scaled(B, -1, base.multiply)
    return B if type(A) is int else added(A, B)


def _multiple(f: Any, A: Any, c: Any) -> Any:
    is_number = is_array(c) or isinstance(c, int | float | complex)
    shape = tuple(getattr(c, "shape", ()))
    if not is_number or any(n != 1 for n in shape[-2:]):
        raise TypeError(
            f"{f.__name__}: {_described(A)} is scaled by a number, or an array of shape () or "
            f"(..., 1, 1), and not by {_described(c)}. `@` is the matrix product, and `to_dense` "
            "gives an array."
        )
    if shape:
        _require_fit(f.__name__, A, c, True)
    A = in_one_library(_floating(A, A, c), c)[0]
    return scaled(A, c[0] if len(shape) == 1 else c, f)


def _divided(A: Any, c: Any) -> Any:
    if isinstance(c, Structure):
        raise TypeError(f"divide: nothing is divided by {_described(c)}. Use `solve`.")
    return _multiple(base.divide, A, c)


def _times(A: Any, B: Any) -> Any:
    return _multiple(base.multiply, *((A, B) if isinstance(A, Structure) else (B, A)))


def _register(f: Any, kernel: Callable[[Any, Any], Any]) -> None:
    for first, second in (Structure, Any), (Any, Structure), (Structure, Structure):

        def method(A: Any, B: Any) -> Any:
            return kernel(A, B)

        method.__annotations__.update(A=first, B=second)
        f.register(method)


_register(base.add, functools.partial(_sum, "add"))
_register(base.subtract, functools.partial(_sum, "subtract"))
_register(base.multiply, _times)
_register(base.divide, _divided)


@base.negative.register
def _(A: Structure) -> Any:
    return scaled(_floating(A, A), -1, base.multiply)


@matmul.register
def _(A: Structure, B: Structure) -> Any:
    _require_fit("matmul", A, B, A.shape[-1] == B.shape[-2])
    return multiplied(*_alike(A, B))

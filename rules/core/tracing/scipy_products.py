"""Products of SciPy's sparse matrices with a tracer.

SciPy does not look at `__array_ufunc__`. Its operators call `np.asanyarray` on an operand that they
do not know, and leave the product to that operand only if they get a 0-d array of objects. So a
tracer gives such an array to those operators, and to nothing else.
"""

import sys
from types import FrameType
from typing import Any

import numpy as np

from rules.core.dispatch.conversions import conversion_of


def _name_in_scipy(frame: FrameType | None) -> str | None:
    is_scipys = frame and frame.f_globals.get("__name__", "").startswith("scipy.sparse._")
    return frame.f_code.co_name if frame and is_scipys else None


def declining(frame: FrameType) -> Any:
    """What `__array__` must return for the product in `frame` to reach the operand, or None."""
    name = _name_in_scipy(frame)
    if name == "_matmul_dispatch" and _name_in_scipy(frame.f_back) in ("__matmul__", "__mul__"):
        return np.empty((), object)
    # `dot` of the COO format refuses objects. It discards any other array, and then uses `@`.
    return np.full((), np.nan) if name == "dot" else None


def declining_to_scale(frame: FrameType) -> Any:
    """The same for `S * c` and `S / c`, where c is a traced number."""
    caller: Any = frame
    name = _name_in_scipy(caller)
    while name not in (None, "__mul__", "__truediv__"):
        name = _name_in_scipy(caller := caller.f_back)
    return np.empty((), object) if name else None


def is_scipy_matrix(x: Any) -> bool:
    """Whether x is of SciPy's older sparse classes, for which `*` is the matrix product."""
    return isinstance(x, getattr(sys.modules.get("scipy.sparse"), "spmatrix", ()))


def _is_sparse(x: Any) -> bool:
    return (sparse := sys.modules.get("scipy.sparse")) is not None and sparse.issparse(x)


def is_scipy_vector(x: Any) -> bool:
    """Whether x is a sparse array of one axis, as a row of a `csr_array` is."""
    return _is_sparse(x) and x.ndim == 1


def promoted_as_in_scipy(A: Any, x: Any) -> Any:
    """A, in the dtype of its product with x if it is a SciPy matrix of integers or flags.

    A rule would read those as float64, and so widen a float32 x.
    """
    if _is_sparse(A) and A.dtype.kind in "biu":
        return A.astype(np.result_type(A.dtype, x.dtype))
    return A


def scalable(A: Any, c: Any) -> Any:
    """A, as a `Sparse` if it is a SciPy matrix and c a traced number, which it cannot hold."""
    is_scaled = _is_sparse(A) and A.ndim == 2 and not c.ndim
    return other.value if is_scaled and (other := conversion_of(promoted_as_in_scipy(A, c))) else A

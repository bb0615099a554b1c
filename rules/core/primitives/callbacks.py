"""Running a NumPy function on a framework's arrays, with a result whose shape is declared."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rules.backends import backend_of, is_complex
from rules.backends.arrays import Array
from rules.core.values.arguments import is_floating, is_framework_array, is_numeric
from rules.core.values.nesting import spread
from rules.core.values.trees import flatten, rebuild


class Spec:
    def __init__(self, shape: Any, dtype: Any) -> None:
        self.shape, self.dtype = tuple(shape), dtype


def has_shape(value: Any) -> bool:
    return is_numeric(value) or hasattr(value, "shape")


def _spec(like: Any, arrays: list[Array]) -> Spec:
    """A Python number stands for a scalar in the precision of the arrays."""
    if hasattr(like, "shape"):
        return Spec(like.shape, like.dtype)
    backend = backend_of(*arrays)
    dtype = next((x.dtype for x in arrays if is_floating(x)), backend.default_float())
    dtypes = {float: backend.real_dtype(dtype), complex: backend.complex_dtype(dtype)}
    return Spec((), dtypes.get(type(like), np.dtype(int)))


def on_host(name: str, f: Callable[..., Any], args: Any, like: Any) -> Any:
    """`f(*args)` with NumPy copies of the framework's arrays. The result is shaped as `like`."""
    arrays, likes = list[Array](), list[Any]()
    given, result = flatten(args, arrays, is_framework_array), flatten(like, likes, has_shape)
    specs = [_spec(y, arrays) for y in likes]

    def mismatch(problem: object) -> ValueError:
        return ValueError(
            f"{name}: the result is not as declared: {problem}. Unless it is one array with the "
            "broadcast shape and dtype of the arguments, `result_like=` must describe it."
        )

    def run(*copies: Array) -> list[Array]:
        value = f(*rebuild(given, copies))
        try:
            ys = spread([result], [value], [True] * len(specs))
        except ValueError as error:
            raise mismatch(error) from None
        for y, spec in zip(ys, specs):
            if not is_numeric(y):
                raise mismatch(f"a {type(y).__name__}, where an array was expected")
            if np.shape(y) != spec.shape:
                raise mismatch(f"shape {np.shape(y)}, where {spec.shape} was expected")
            dtype = str(spec.dtype)
            if (
                is_floating(y)
                and "complex" not in dtype
                and (is_complex(y) or "float" not in dtype)
            ):
                raise mismatch(f"dtype {np.result_type(y)}, where {dtype} was expected")
        return ys

    if not specs:
        raise mismatch("the arguments do not broadcast, or nothing is declared")
    return rebuild(result, backend_of(*arrays).call_on_host(run, specs, arrays))

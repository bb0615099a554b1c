"""Checks on what a function reads besides its array arguments.

It must not read a differentiated array from elsewhere, since no rule could give that array a
derivative. And what it reads must not change, since a rule may run it again later.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.backends import as_array, backend_of, detach, namespace, require
from rules.backends.arrays import LIBRARY, TRACED, Array
from rules.core.values.arguments import describe, is_floating, is_framework_array
from rules.core.values.copies import is_scipy_sparse, shared_copy
from rules.core.values.trees import Node, Slot, atoms, opener


def hidden_error(name: str, where: str = "what the function reads from outside") -> TypeError:
    """The error to raise when the function `name` reads an array that no rule can reach."""
    return TypeError(
        f"{name}: an array that may be differentiated is hidden in {where}, where no rule can give "
        "it a derivative. Pass it as an argument, or in a tuple, a list, a dict or a dataclass, or "
        "else detach it."
    )


def changed_error(name: str) -> RuntimeError:
    """The error to raise when a second run of the function `name` gives another result."""
    return RuntimeError(
        f"{name}: a derivative had to run the function again, and it gave another result. "
        "Something that it reads has changed since the call, or it is random. Pass that as an "
        "argument."
    )


def attributes(value: object) -> list[Array]:
    """The floating framework arrays that an object of an unknown class holds directly."""
    held = () if callable(value) else getattr(value, "__dict__", {}).values()
    return [x for x in held if is_framework_array(x) and is_floating(x)]


def refuse_hidden_attributes(name: str, value: object) -> None:
    """Raise if an object of an unknown class has an attribute that is being differentiated.

    This is checked beforehand because a kernel that detaches the attribute, as one written in C
    must, would leave no sign of it in the result.
    """
    if any(backend_of(x).is_tracked(x) for x in attributes(value)):
        raise hidden_error(name, f"an object of type {describe(value)}")


def run_on_constants(name: str, kernel: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Run a kernel on arguments that are not differentiated, and return its result.

    It raises if the kernel read a differentiated array from elsewhere, such as a closure.
    """
    run = functools.partial(kernel, *args, **kwargs)
    y = run()
    for x in filter(is_framework_array, atoms(y)):
        if backend_of(x).is_tracked(x):
            if backend_of(x).reads_tracked(run):
                raise hidden_error(name)
            break
    return y


def snapshot(value: Any, arrays: list[Array], library: str) -> Any:
    """Move the arrays of `library` in `value` to `arrays`, and return the skeleton that is left.

    Unlike `flatten`, it copies containers, NumPy arrays and SciPy's sparse matrices, since the
    caller could change them before the rule runs.
    """
    cls = type(value)
    if LIBRARY[cls] == library:
        arrays.append(value)
        return Slot(len(arrays) - 1)
    if (open_ := opener(cls)) is None:
        if isinstance(value, np.ndarray):
            return shared_copy(value) if library == TRACED else value.copy("K")
        return value.copy() if is_scipy_sparse(value) else value
    count, (layout, children) = len(arrays), open_(value)
    children = [snapshot(child, arrays, library) for child in children]
    return Node(layout, children) if len(arrays) > count else layout.build(children)


def recorded(outputs: Sequence[Array]) -> list[Array | None]:
    """Copies of the floating outputs, for `require_same`."""
    return [1 * detach(as_array(y)) if is_floating(y) else None for y in outputs]


def require_same(
    name: str, again: Sequence[Any], before: Sequence[Any], result: Array = None
) -> Array:
    """Raise unless a second run gave what the first did, as nearly as an iterative solver would.

    `result` is returned as by `require`.
    """
    for a, b in zip(again, before):
        if a is None or b is None or 0 in b.shape:
            continue
        xp, a, b = namespace(b), detach(as_array(a)), detach(b)
        tolerance = max(1e-4, float(xp.finfo(b.dtype).eps) ** 0.5)
        size = xp.max(xp.where(xp.isfinite(b), xp.abs(b), 0))
        same = (xp.abs(a - b) <= tolerance * size) | ~(xp.isfinite(b) | (abs(a) < xp.inf))
        result = require(same, changed_error(name), result=result)
    return result

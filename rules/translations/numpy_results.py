"""Letting NumPy do the part of a translation that has no derivative.

Its own function checks the arguments, and decides the shapes, the dtypes and the order of entries.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from rules import base
from rules.authoring import Array, Numeric, elementwise, is_complex, untraced
from rules.core.tracing.tracers import is_tracer
from rules.core.values.arguments import is_framework_array
from rules.core.values.trees import atoms, map_leaves
from rules.translations import Translation, uncovered
from rules.translations.numpy_like import inexact, is_whole, ravel


def is_traced(value: Any) -> bool:
    """Whether `value` has a derivative, or holds something that has."""
    return any(map(is_tracer, atoms(value)))


def array(a: Any) -> Array:
    """`np.asarray`, for a value that may have a derivative, or a list of such values."""
    if is_tracer(a):
        is_number = not hasattr(untraced(a), "dtype")  # Alone, it would stay a Python number.
        return base.where(np.True_, a, np.zeros((), a.dtype)) if is_number else a
    return base.stack([*map(array, a)]) if is_traced(a) else np.asarray(a)


def floats(a: Any) -> Array:
    """`array`, with integers and booleans as real numbers."""
    return inexact(array(a))


def at_least(ndim: int, a: Any) -> Array:
    a = array(a)
    return a if a.ndim >= ndim else base.reshape(a, (1,) * (ndim - a.ndim) + a.shape)


def require_numpy(name: str, values: Any) -> None:
    for x in atoms(untraced(values)):
        if is_framework_array(x) or isinstance(x, (np.poly1d, np.ma.MaskedArray)):
            uncovered(name, type=type(x).__name__)


@elementwise(None, lambda y, value, formula: 1)
def _valued(value: Numeric, formula: Numeric, /) -> Numeric:
    """`value`, with the derivatives of `formula`, which equals it but for rounding."""
    return np.array(value)[()]


def _with_derivatives(value: Any, formula: Any) -> Any:
    if not is_traced(formula):
        return value
    if isinstance(value, (tuple, list)):
        pairs = zip(value, (*formula, *[None] * len(value)))
        parts = [_with_derivatives(*pair) for pair in pairs]
        return getattr(value, "_make", type(value))(parts)
    formula = array(formula)
    if formula.shape != np.shape(value):
        formula = base.reshape(formula, np.shape(value))
    if is_complex(untraced(formula)) and not is_complex(value):
        formula = base.real(formula)
    if formula.dtype != (dtype := np.result_type(value)) and not is_whole(value):
        formula = base.astype(formula, dtype)
    return _valued(value, formula)


def derivative_of(f: Callable[..., Any]) -> Callable[[Translation], Translation]:
    """Make a translation of NumPy's `f` from a formula that only has to get the derivatives right.

    The formula is given f's own result and then the arguments, which f has checked by then. It
    returns the same entries in the same order, in any shape and dtype. Of several results it may
    leave out the last ones, or give None, if they have no derivative.
    """

    def decorate(formula: Translation) -> Translation:
        @functools.wraps(formula)
        def translation(*args: Any, **kwargs: Any) -> Any:
            require_numpy(f"np.{f.__name__}", given := (args, kwargs))
            # Some write into an argument: `quantile` if it is allowed to, and `cov` unasked.
            copies = map_leaves(np.copy, untraced(given), lambda x: isinstance(x, np.ndarray))
            y = f(*copies[0], **copies[1])
            return _with_derivatives(y, formula(y, *args, **kwargs)) if is_traced(given) else y

        signature = inspect.signature(formula)
        parameters = [*signature.parameters.values()][1:]
        translation.__dict__["__signature__"] = signature.replace(parameters=parameters)
        return translation

    return decorate


def rearranged(f: Callable[..., Any], *arrays: Any) -> Array:
    """`f(*arrays)`, for an f that only moves, copies and drops entries.

    It is run on the entries' numbers, which shows where each entry of the result comes from.
    """
    parts = [*map(array, arrays)]
    ends = np.cumsum([a.size for a in parts])
    numbers = [np.arange(end - a.size, end).reshape(a.shape) for a, end in zip(parts, ends)]
    entries = base.concat([*map(ravel, parts)]) if len(parts) > 1 else ravel(parts[0])
    return base.take(entries, f(*numbers))

"""`Tracer`, which wraps a value being differentiated and sends NumPy's functions to our rules."""

import inspect
import operator
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from rules.core.dispatch.tables import TABLES, NoRuleError, lookup
from rules.core.frameworks.adapters import ADAPTERS, TRACED
from rules.core.primitives.wrapping import wrap
from rules.core.tracing.aliases import Family, Stale, adopt, as_in_numpy, overwritten
from rules.core.tracing.scipy_products import (
    declining,
    declining_to_scale,
    is_scipy_matrix,
    is_scipy_vector,
    promoted_as_in_scipy,
    scalable,
)
from rules.core.values.tangents import AbstractZero
from rules.core.values.trees import map_leaves

_INSPECTORS = {
    *(np.result_type, np.iscomplexobj, np.isrealobj, np.can_cast, np.common_type),
    *(np.may_share_memory, np.shares_memory, np.array2string, np.array_repr, np.array_str),
}
_LIBRARIES = ("numpy.", "scipy.")
_WAYS_ROUND = (
    "Write it with functions that have rules, give it one with `rules.primitive`, or make its "
    "argument a constant with `rules.ignore_derivatives`."
)


def is_tracer(x: object) -> bool:
    return type(x) is Tracer


def concrete(x: Any) -> Any:
    """The plain value inside `x`, with the tracers of every trace removed."""
    while type(x) is Tracer:
        if x.owner is Stale:
            raise ValueError(Stale.complaint)
        x = x.value
    return x


def _call(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a library function on tracers by its rules, or raise `NoRuleError` if it has none."""
    table = TABLES.get(f) or lookup(f)
    if f in _INSPECTORS or (table and table.is_constant):
        args, kwargs = map_leaves(concrete, (args, kwargs), is_tracer)
        return f(*args, **kwargs)
    if table is None:
        owner = getattr(f, "__self__", None)
        name = f"{owner.__name__}.{f.__name__}" if type(owner) is np.ufunc else f.__name__
        raise NoRuleError(
            f"{name} has no rule, and is given a value with a derivative. {_WAYS_ROUND}"
        )
    if kwargs:
        args, kwargs = table.respelled(args, kwargs)
    return as_in_numpy(f, args, kwargs, (table.wrapped or wrap(f))(*args, **kwargs))


def _quickly(f: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """`_call` for an operator or a ufunc, which tries the adapter's fast path first."""
    if table := TABLES.get(f):
        y = ADAPTERS[TRACED].follow(table, args, {})
        if y is not NotImplemented:
            is_new = y.family is None and (type(y.value) is not np.ndarray or y.value.ndim)
            return y if is_new and f is not operator.getitem else as_in_numpy(f, args, {}, y)
    # A symbolic zero has operators of its own.
    return NotImplemented if isinstance(args[-1], AbstractZero) else _call(f, *args)


def _method(f: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: _call(f, *args, **kwargs)


def _operators(f: Callable[..., Any]) -> tuple[Any, Any, Any]:
    return (
        lambda self, other: _quickly(f, (self, other)),
        lambda self, other: _quickly(f, (other, self)),
        lambda self, other: overwritten(self, _quickly(f, (self, other)), sys._getframe()),
    )


def _leaving(what: str) -> NoRuleError:
    """The error for turning a tracer into a plain value, which would drop its derivative.

    If that happened inside Python code of NumPy or SciPy, it names the function that the program
    called, in place of `what`.
    """
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        if not module.startswith(_LIBRARIES):
            break
        # A decorator's frame has the function that it stands for in its closure.
        closure = filter(inspect.isfunction, map(frame.f_locals.get, code.co_freevars))
        for names, name in [
            *[(f.__globals__, f.__name__) for f in closure],
            (frame.f_globals, code.co_name),
        ]:
            home = names.get("__name__", "")
            if home.startswith(_LIBRARIES) and name in names and not name.startswith("_"):
                what = f"{home.partition('._')[0]}.{name}, as it was called,"
    return NoRuleError(
        f"{what} has no rule, and would drop the derivative. Write `np.stack([x, y])` for "
        "`np.array([x, y])`, `np.sin` for `math.sin`, and `rules.wrap(f)` for a function of SciPy. "
        "`rules.ignore_derivatives(x)` is the plain value."
    )


class Tracer:
    """A value in the trace `owner`. `tag` is its tangent, or in reverse mode its number.

    `family` has the tracers that share its memory, once there are any.
    """

    __slots__ = ("__weakref__", "family", "owner", "tag", "value")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, owner: Any, value: Any, tag: Any) -> None:
        self.owner, self.value, self.tag = owner, value, tag
        self.family: Family | None = None

    adopt = adopt

    # A Python number is not converted to an array, which would widen float32 operands.
    shape = property(lambda self: getattr(self.value, "shape", ()))
    dtype = property(lambda self: getattr(self.value, "dtype", None) or np.result_type(self.value))
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: int(np.prod(self.shape)))
    device = property(lambda self: getattr(self.value, "device", "cpu"))
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))
    real, imag = property(_method(np.real)), property(_method(np.imag))

    __add__, __radd__, __iadd__ = _operators(operator.add)
    __sub__, __rsub__, __isub__ = _operators(operator.sub)
    __imul__ = _operators(operator.mul)[2]
    __truediv__, __itruediv__ = _operators(operator.truediv)[::2]
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__, __imod__ = _operators(operator.mod)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __imatmul__ = _operators(operator.matmul)[2]
    __getitem__ = _operators(operator.getitem)[0]
    __neg__, __pos__, __abs__ = map(_method, (operator.neg, operator.pos, operator.abs))
    __lt__, __le__, __eq__ = map(_method, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(_method, (operator.gt, operator.ge, operator.ne))

    def __matmul__(self, other: Any) -> Any:
        if is_scipy_vector(other):
            return (self @ other.reshape(-1, 1))[..., 0]
        return _quickly(operator.matmul, (self, promoted_as_in_scipy(other, self)))

    def __rmatmul__(self, other: Any) -> Any:
        if is_scipy_vector(other):
            y = self.__rmatmul__(other.reshape(1, -1))
            return y[0] if self.ndim == 1 else y[..., 0, :]
        return _quickly(operator.matmul, (promoted_as_in_scipy(other, self), self))

    def __mul__(self, other: Any) -> Any:
        if is_scipy_matrix(other) and self.ndim:
            return self @ other
        return _quickly(operator.mul, (self, scalable(other, self)))

    def __rmul__(self, other: Any) -> Any:
        if is_scipy_matrix(other) and self.ndim:
            return self.__rmatmul__(other)
        return _quickly(operator.mul, (scalable(other, self), self))

    def __rtruediv__(self, other: Any) -> Any:
        return _quickly(operator.truediv, (scalable(other, self), self))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return _call(np.astype, self, np.dtype(dtype), copy=copy)

    def copy(self, order: Any = None) -> Any:
        return self.astype(self.dtype)

    __copy__ = __deepcopy__ = copy

    def flatten(self) -> Any:
        return np.ravel(self).copy()

    def conj(self) -> Any:
        return np.conj(self) if "complex" in str(self.dtype) else self  # As NumPy's method does.

    conjugate = conj

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return np.clip(self, min, max)

    def __getattr__(self, name: str) -> Any:
        """The methods that NumPy also has as functions."""
        if name in _METHODS:
            return lambda *args, **kwargs: _call(getattr(np, name), self, *args, **kwargs)
        if name in ("item", "tolist", "tobytes"):
            raise _leaving(f"`.{name}()`")
        raise AttributeError(f"a value that is being differentiated has no attribute {name!r}")

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        return iter(np.unstack(self))

    def __bool__(self) -> bool:
        return bool(concrete(self))

    def __repr__(self) -> str:
        return f"traced({self.value!r})"

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise NoRuleError(
            "assigning to entries cannot be differentiated. Build the array with `np.where`, "
            "`np.stack` or `np.concatenate`."
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        f = ufunc if method == "__call__" else getattr(ufunc, method)
        if not kwargs:
            return _quickly(f, args)
        if (out := kwargs.pop("out", None)) is None:
            return _call(f, *args, **kwargs)
        y = _call(f, *args, **kwargs)
        if is_tracer(y):
            return overwritten(out[0], y, sys._getframe(1))
        out[0][...] = y
        return out[0]

    def __array_function__(self, f: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return _call(f, *args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        if (
            reply := (declining if self.ndim else declining_to_scale)(sys._getframe(1))
        ) is not None:
            return reply
        raise _leaving("a conversion by `np.asarray` or `np.array`")

    def __float__(self) -> NoReturn:
        raise _leaving("a conversion by `float`, `math` or `a[i] = x`")

    __complex__ = __int__ = __float__


_METHODS = """all any argmax argmin argsort cumprod cumsum diagonal dot max mean min nonzero
    prod ravel repeat round squeeze std sum swapaxes take trace var""".split()  # noqa: SIM905

"""The arrays on which a fused formula runs once, to be compiled."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from rules.backends.symbolic.graph import BOOL, INT32, Node, constant


class _AnyLength:
    """The length of the batch or of a long row, which compiled code does not depend on."""

    def __mul__(self, other: object) -> "_AnyLength":
        return NotImplemented if isinstance(other, Symbol) else self

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return "any length"


ANY_LENGTH = _AnyLength()


def refuse(what: str) -> NoReturn:
    raise TypeError(what)


def binary(op: str, swapped: bool = False) -> Callable[[Any, Any], "Symbol"]:
    return (lambda x, y: apply(op, y, x)) if swapped else (lambda x, y: apply(op, x, y))


def _function(name: str, swapped: bool = False) -> Callable[..., Any]:
    """A method that calls the namespace's function of this name."""

    def method(*args: Any, **kwargs: Any) -> Any:
        return getattr(Symbol.xp, name)(*(args[::-1] if swapped else args), **kwargs)

    return method


class Symbol:
    """An array of shape (batch, *nodes.shape), or of `nodes.shape` if it is not `batched`.

    If it is `long`, its last axis is a row of any length, which one node stands for.
    """

    __slots__ = ("batched", "dtype", "long", "nodes")
    device = None
    xp: Any

    def __init__(self, nodes: Any, dtype: Any, batched: bool = True, long: bool = False) -> None:
        self.nodes, self.dtype = np.asarray(nodes, object), dtype
        self.batched, self.long = batched, long

    @property
    def shape(self) -> tuple[Any, ...]:
        return (ANY_LENGTH,) * self.batched + ((ANY_LENGTH,) if self.long else self.nodes.shape)

    @property
    def ndim(self) -> int:
        return self.batched + self.nodes.ndim

    def with_nodes(self, nodes: Any, dtype: Any = None) -> "Symbol":
        return Symbol(nodes, self.dtype if dtype is None else dtype, self.batched, self.long)

    def entries(self) -> Any:
        """The nodes, for a caller that picks or rearranges them."""
        return refuse("a long row can only be reduced or scanned") if self.long else self.nodes

    def axis(self, axis: int, extra: int = 0) -> int:
        """An axis as counted from the end, in this array or in one with `extra` more axes."""
        if self.batched and not -self.nodes.ndim - extra <= axis < 0:
            refuse(f"axis {axis} may be one of the batch; count axes from the end")
        return axis

    def __getitem__(self, index: Any) -> "Symbol":
        index = index if isinstance(index, tuple) else (index,)
        if isinstance(position := index[0], Symbol):
            return self._row_at(position)[index[1:] or ...]
        if self.batched and (position is not ... or any(isinstance(i, Symbol) for i in index)):
            refuse("an index must start with `...`, and go on with constants")
        return self.with_nodes(self.entries()[index])

    def _row_at(self, k: "Symbol") -> "Symbol":
        """A row of a table of constants, chosen by the counter of a loop."""
        if self.batched or k.ndim or any(x.op != "constant" for x in self.nodes.flat):
            refuse("a computed index must be a loop's counter, in a table of constants")
        rows = np.empty(self.nodes.shape[1:], object)
        for at in np.ndindex(rows.shape):
            column = [x.data for x in self.nodes[:, *at]]
            rows[at] = Node("lookup", self.dtype, [k.nodes.item()], column)
        return self.with_nodes(rows)

    def __iter__(self) -> Any:
        return iter(Symbol.xp.unstack(self))

    def __bool__(self) -> NoReturn:
        refuse("Python cannot branch on its values; use `where`")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse("its arrays have no values; use the functions of `namespace(x)`")

    __float__ = __int__ = __array__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *xs: Any, **options: Any) -> "Symbol":
        if method != "__call__" or options:
            refuse(f"NumPy's `{ufunc.__name__}` can only be called, with no options")
        name = ufunc.__name__.replace("arc", "a")
        name = {"absolute": "abs", "power": "pow"}.get(name, name)
        return getattr(Symbol.xp, name)(*xs)

    __add__, __radd__ = binary("add"), binary("add", True)
    __sub__, __rsub__ = binary("sub"), binary("sub", True)
    __mul__, __rmul__ = binary("mul"), binary("mul", True)
    __truediv__, __rtruediv__ = binary("div"), binary("div", True)
    __and__ = __rand__ = binary("and")
    __or__ = __ror__ = binary("or")
    __xor__ = __rxor__ = binary("xor")
    __lshift__, __rshift__ = binary("shl"), binary("ashr")
    __lt__, __le__, __gt__, __ge__ = map(binary, ["lt", "le", "gt", "ge"])
    __eq__, __ne__ = binary("eq"), binary("ne")  # type: ignore[assignment]
    __pow__, __rpow__ = _function("pow"), _function("pow", True)
    __mod__, __rmod__ = _function("remainder"), _function("remainder", True)
    __matmul__, __rmatmul__ = _function("matmul"), _function("matmul", True)
    __neg__, __pos__, __abs__ = map(_function, ["negative", "positive", "abs"])
    __invert__, conj = _function("bitwise_invert"), _function("conj")
    sum, all, any = map(_function, ["sum", "all", "any"])
    real, mT = property(_function("real")), property(_function("matrix_transpose"))


class Stack(Symbol):
    """An array of shape (*nodes.shape, batch), which `stack` makes of numbers along a first axis.

    On arrays, arithmetic on a stack runs along the batch, which makes short vectors fast. It has
    elementwise operations and indexing, and `moveaxis` brings its batch back to the front.
    """

    __slots__ = ()

    @property
    def shape(self) -> tuple[Any, ...]:
        return (*self.nodes.shape, ANY_LENGTH)

    @property
    def ndim(self) -> int:
        return self.nodes.ndim + 1

    def with_nodes(self, nodes: Any, dtype: Any = None) -> "Symbol":
        return Stack(nodes, self.dtype if dtype is None else dtype, batched=False)

    def entries(self, *axes: int) -> NoReturn:
        refuse("axis 0 may be one of the batch; count axes from the end")

    axis = entries  # type: ignore[assignment]

    def __getitem__(self, index: Any) -> "Symbol":
        if not isinstance(index, int | slice):
            self.entries()
        nodes = self.nodes[index]
        return self.with_nodes(nodes) if np.ndim(nodes) else Symbol(nodes, self.dtype)


class Moved(Symbol):
    """A `Stack` with its batch moved to the front. In memory it stays innermost, as on arrays."""

    __slots__ = ()


_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_OF_BOOLEANS = {"add": "or", "mul": "and"}


TORCH_FLOAT: ContextVar[Any] = ContextVar("TORCH_FLOAT", default=None)
"""torch's default dtype if the formula is compiled for tensors, which promote unlike NumPy's."""


def default_float() -> Any:
    return TORCH_FLOAT.get() or np.dtype(np.float64)


def _is_counter(x: Any) -> bool:
    return isinstance(x, Symbol) and not x.ndim and x.dtype == INT32


def result_type(*values: Any) -> Any:
    """The dtype that the same operation has on the arrays for which the symbols stand."""
    if any(isinstance(x, Symbol) and x.dtype.kind == "f" for x in values):
        # On arrays, a loop's counter is a Python number.
        values = tuple(x for x in values if not _is_counter(x))
    dtypes = [x.dtype for x in values if isinstance(x, Symbol | np.ndarray)]
    numbers = [x for x in values if isinstance(x, int | float | np.generic)]
    if TORCH_FLOAT.get() is None:
        return np.result_type(*dtypes, *numbers)
    if floats := [dtype for dtype in dtypes if dtype.kind == "f"]:
        return np.result_type(*floats)
    dtype = np.result_type(*dtypes, *numbers)
    return default_float() if dtype.kind == "f" else dtype


def convert(value: Any, dtype: Any, device: None = None) -> Symbol:
    dtype = np.dtype(dtype)
    if dtype.name not in ("float32", "float64", "int32", "int64", "bool"):
        refuse(f"the dtype {dtype} cannot be compiled")
    if isinstance(value, Symbol):
        if value.dtype == dtype:
            return value
        return value.with_nodes(_each(lambda x: Node("cast", dtype, [x]), value.nodes), dtype)
    if not isinstance(value, int | float | np.generic | np.ndarray | list | tuple):
        refuse(f"it computes with {value!r}; pass arrays as arguments")
    if np.iscomplexobj(value):
        refuse("complex numbers cannot be compiled")
    return Symbol(_each(lambda x: constant(x, dtype), np.asarray(value)), dtype, batched=False)


def _each(f: Callable[..., Node], *arrays: Any) -> Any:
    if all(not x.ndim for x in arrays):
        return f(*[x.item() for x in arrays])
    return np.frompyfunc(f, len(arrays), 1)(*arrays)


def aligned(*xs: Symbol) -> tuple[bool, bool]:
    """Whether a result of these is batched, and whether it is long, if they can be broadcast."""
    ndim, long = max(x.nodes.ndim for x in xs), any(x.long for x in xs)
    if any(type(x) is Stack or (x.batched and x.nodes.ndim != ndim) for x in xs):
        refuse(f"the shapes {[x.shape for x in xs]} would broadcast the batch against entries")
    if long and any(x.nodes.size != 1 or ndim != 1 for x in xs):
        refuse("a long row can only be combined with rows, and with one number for each row")
    return any(x.batched for x in xs), long


def record(op: str, dtype: Any, *xs: Symbol, data: Any = None) -> Symbol:
    """One node for each entry of the broadcast operands, which have the dtypes that `op` needs."""
    is_stack = Stack in map(type, xs) and all(type(x) is Stack or not x.nodes.ndim for x in xs)
    cls, flags = (Stack, (False, False)) if is_stack else (Symbol, aligned(*xs))
    return cls(_each(lambda *a: Node(op, dtype, a, data), *[x.nodes for x in xs]), dtype, *flags)


def apply(op: str, *operands: Any, data: Any = None, floating: bool = False) -> Symbol:
    """`record`, after promoting the operands to one dtype."""
    dtype = result_type(*operands)
    if (floating or op == "div") and dtype.kind != "f":
        dtype = default_float()
    if dtype == BOOL:
        op = _OF_BOOLEANS.get(op, op)
    xs = [convert(x, dtype) for x in operands]
    return record(op, BOOL if op in _COMPARISONS else dtype, *xs, data=data)


def where(flags: Any, x: Any, y: Any) -> Symbol:
    dtype = result_type(x, y)
    return record("select", dtype, convert(flags, BOOL), convert(x, dtype), convert(y, dtype))


def intrinsic(name: str) -> Callable[..., Symbol]:
    """The LLVM intrinsic of this name, for floating operands."""
    return lambda *xs: apply("intrinsic", *xs, data=name, floating=True)


def from_libm(name: str) -> Callable[..., Symbol]:
    """The C library's function of this name, which is called for one entry at a time."""
    return lambda *xs: apply("libm", *xs, data=name, floating=True)

"""Updates in place, and which of the program's arrays they reach.

No array under a tracer is ever written into, since pullbacks read it. An update gives the tracer a
new value. Any other tracer that would have changed with it in NumPy becomes stale, and raises when
it is used. So tracers must share memory where NumPy's arrays would, whatever our kernels do.
"""

import operator
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from rules.backends import detach, quiet
from rules.backends.arrays import LIBRARY, TRACED
from rules.core.values.trees import atoms, map_leaves


class Stale:
    """Replaces the `owner` of a tracer that, in NumPy, an update of another would have changed.

    It acts as a trace that has ended, so using the tracer raises.
    """

    level, is_open = sys.maxsize, False
    complaint = (
        "an array was used after a view of it, or the array that it is a view of, had been changed "
        "in place. Write `x = x + y` for `x += y`, or take a `.copy()`."
    )


class Family:
    """The tracers that are views of one array, whose value is `memory`."""

    __slots__ = ("members", "memory")

    def __init__(self, first: Any) -> None:
        self.memory, self.members = detach(first), [weakref.ref(first)]


def adopt(x: Any, view: Any) -> None:
    """Record that the tracer `view` shares memory with the tracer `x`."""
    family = x.family = view.family = x.family or Family(x)
    family.members.append(weakref.ref(view))


def _is_traced(x: Any) -> bool:
    return LIBRARY[type(x)] == TRACED


def _holding(y: Any, value: Any) -> Any:
    """A new tracer with the derivatives of `y`, around another array of the same numbers."""
    return type(y)(y.owner, _holding(y.value, value), y.tag) if _is_traced(y) else value


def _always(*args: Any, **kwargs: Any) -> bool:
    return True


def _has_one_operand(*args: Any, **kwargs: Any) -> bool:
    return sum(bool(LIBRARY[type(x)]) for x in args) == 1


def _is_basic(x: Any, index: Any) -> bool:
    parts = index if type(index) is tuple else (index,)
    return all(type(i) in (slice, int) or not np.ndim(i) for i in parts)


_VIEWS: dict[Any, Callable[..., bool]] = {
    **dict.fromkeys(
        [
            getattr(np, name)
            for name in """array_split atleast_1d atleast_2d broadcast_arrays broadcast_to diagonal
            expand_dims flip fliplr flipud imag matrix_transpose moveaxis ravel real reshape split
            squeeze swapaxes transpose unstack""".split()  # noqa: SIM905
        ],
        _always,
    ),
    np.linalg.diagonal: _always,
    np.linalg.matrix_transpose: _always,
    np.linalg.matrix_power: lambda a, n: n == 1,
    np.astype: lambda *args, **kwargs: not kwargs.get("copy", True),
    np.diag: lambda v, *args, **kwargs: v.ndim == 2,
    np.diff: lambda a, *args, **kwargs: (*args, kwargs.get("n"))[0] == 0,
    np.einsum: _has_one_operand,
    operator.getitem: _is_basic,
}
"""NumPy's functions that may return their argument or a view of it, and when."""

_MAY_GIVE_0D = {
    *(np.astype, np.block, np.copy, np.einsum, np.full_like, np.pad, np.roll, np.tensordot),
    *(np.tile, np.where, np.linalg.tensordot, np.fft.fftshift, np.fft.ifftshift),
}
"""Other functions that may return a 0-d array, which `*=` changes in place, and not a scalar."""


def _separate(y: Any) -> Any:
    """A new tracer for `y` that is no view of another, and holds a scalar if `y` is 0-d."""
    if type(y.value) is np.float64 or (type(y.value) is np.ndarray and y.value.ndim):
        return type(y)(y.owner, y.value, y.tag)
    value = detach(y)
    return _holding(y, value[()] if type(value) is np.ndarray and not value.ndim else value)


def as_in_numpy(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], y: Any) -> Any:
    """`y`, which our rules gave for NumPy's `f`, sharing memory as NumPy's own result would."""
    is_view = f in _VIEWS and _VIEWS[f](*args, **kwargs)
    if is_view and args and _is_proper_view(y, args[0]):
        return y
    results = [x for x in (y if isinstance(y, (tuple, list)) else [y]) if _is_traced(x)]
    if not results or results[0].owner.chains:
        return y
    if f is np.astype and type(detach(args[0])) is not np.ndarray:
        return _separate(y)  # NumPy's own takes no Python number.
    if not (is_view or (f in _MAY_GIVE_0D and not y.ndim)):
        return _separate(y) if results[0] is y else map_leaves(_separate, y, _is_traced)
    sources = [x for x in atoms((args, kwargs)) if _is_traced(x)]
    args, kwargs = map_leaves(detach, (args, kwargs), _is_traced)
    plain = quiet(f)(*args, **kwargs)
    if results[0] is y:
        # Whether these two copy depends on the layout, which our kernels need not give as NumPy's.
        return _like(y, plain, sources, f in (np.reshape, np.ravel))
    return type(y)(_like(a, b, sources, False) if _is_traced(a) else b for a, b in zip(y, plain))


def _is_proper_view(y: Any, x: Any) -> bool:
    family = getattr(y, "family", None)
    return family is not None and y is not x and family is getattr(x, "family", None) and y.ndim


def _like(y: Any, plain: Any, sources: list[Any], may_be_view: bool) -> Any:
    y = _holding(y, plain)
    for x in sources:
        if type(value := detach(x)) is np.ndarray and type(plain) is np.ndarray:
            if plain is value:
                return x
            if may_be_view or np.may_share_memory(plain, value):
                adopt(x, y)
    return y


def overwritten(target: Any, y: Any, frame: FrameType) -> Any:
    """`target` after `y` has been written into it by the statement that `frame` is running."""
    old = detach(target)
    if type(old) is not np.ndarray or y is NotImplemented:
        return y
    if np.shape(y) != old.shape or not np.can_cast(y.dtype, old.dtype, "same_kind"):
        raise ValueError(
            f"a result of shape {np.shape(y)} and dtype {y.dtype} cannot be written in place into "
            f"an array of shape {old.shape} and dtype {old.dtype}"
        )
    y = y if y.dtype == old.dtype else np.astype(y, old.dtype)
    # In forward mode a result that does not move is a plain array.
    y = _holding(y, np.asarray(detach(y))) if _is_traced(y) else _still(target, np.asarray(y))
    if not _is_traced(target):
        refuse_lost_writes(y.owner)
        _expect_rebinding(target, y.owner, frame)
        return y
    _make_relatives_stale(target)
    target.owner, target.value, target.tag, target.family = y.owner, y.value, y.tag, None
    return target


def _still(x: Any, value: np.ndarray) -> Any:
    """`value`, in the forward trace of `x`, with a tangent of zero."""
    return type(x)(x.owner, value, np.zeros_like(value))


def _make_relatives_stale(target: Any) -> None:
    """Make stale the other tracers in the family of `target`, which is about to be updated.

    Those that are known to lie in another part of the same memory are spared.
    """
    if (family := target.family) is None:
        return
    old, spared = detach(target), []
    is_placed = np.may_share_memory(old, family.memory)
    for reference in family.members:
        other = reference()
        if other is None or other is target or other.family is not family:
            continue
        value = detach(other)
        # Interleaved views, such as columns, take a little work to tell apart.
        overlaps = np.may_share_memory(old, value, max_work=64)  # type: ignore[arg-type]
        if is_placed and not overlaps and np.may_share_memory(value, family.memory):
            spared.append(reference)
        else:
            other.owner = Stale
    family.members = spared


_LOST_WRITES: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
"""For each trace, the place where a tracer was last written into a plain array.

Beside it is the weak reference that clears the entry if that statement frees the array.
"""


def _expect_rebinding(target: np.ndarray, trace: Any, frame: FrameType) -> None:
    """Note that a tracer was written into a plain array, for `refuse_lost_writes` to check.

    A plain array cannot hold a derivative, so `a += x` can only bind the name to the result. That
    is right if the old array had no other name and no view, and so is freed by that statement.
    """
    place, write = (id(frame), frame.f_lineno), list[Any]()

    def freed(reference: Any) -> None:
        running = sys._getframe().f_back
        if running and (id(running), running.f_lineno) == place:
            write.clear()

    owner = target.base if isinstance(target.base, np.ndarray) else target
    write.append(f"{frame.f_code.co_filename}, line {frame.f_lineno}")
    if owner.base is None:  # Else the memory is another library's.
        write.append(weakref.ref(owner, freed))
    _LOST_WRITES[trace] = write


def refuse_lost_writes(trace: Any) -> None:
    """Raise if a tracer was written into a plain array that the program could still reach."""
    if write := _LOST_WRITES.get(trace):
        raise ValueError(
            f"at {write[0]}, a value with a derivative was written into a plain array that has "
            "another name. Write `a = a + x` for `a += x`, and leave out `out=`."
        )

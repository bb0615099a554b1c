"""Item assignment, updates in place, `out=`, `ufunc.at`, and NumPy's functions that write."""

import dis
import functools
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from rules.backends import detach, quiet
from rules.core.dispatch.tables import NoRuleError
from rules.core.tracing.aliases import is_basic
from rules.core.tracing.entries import (
    holding,
    is_traced,
    placed,
    require_open,
    without_constant,
)
from rules.core.tracing.layouts import guide, laid_out, order_of
from rules.core.tracing.sequences import as_array
from rules.core.tracing.stores import numbered
from rules.core.tracing.swaps import SWAPPING, swapped
from rules.core.tracing.views import hold, is_alone, store_for_writing, view_of
from rules.core.values.trees import atoms

PLAIN_TARGET = (
    "A plain array cannot hold a derivative: make it inside the function, with "
    "`np.zeros_like(x)`, where x has one, or with `adapters.numpy.zeros`."
)


def _places(target: Any) -> np.ndarray:
    """Where the entries of `target` lie in its memory, or an error if it cannot be written to."""
    if not is_traced(target):
        raise NoRuleError(f"a value with a derivative was written into an array. {PLAIN_TARGET}")
    if target.viewed is None:
        if target.owner.chains:
            raise NoRuleError("a direct `rrule` or `frule` cannot follow an assignment to entries")
        if type(value := detach(target)) is not np.ndarray:
            raise TypeError(f"{type(value).__name__!r} object does not support item assignment")
    places = view_of(target).places
    if not places.flags.writeable:
        raise ValueError("assignment destination is read-only")
    return places


def _piece(value: Any, dtype: Any) -> Any:
    """`value` in this dtype, as an array or a tracer that the program cannot change."""
    value = as_array(value)
    if SWAPPING and (others := swapped([value])):
        value = others[0]
    if not is_traced(value := without_constant(value)):
        return np.array(value, dtype)
    require_open(value.owner)
    if value.owner.chains:
        raise NoRuleError("a direct `rrule` or `frule` cannot follow an assignment to entries")
    if value.dtype != dtype or not hasattr(detach(value), "dtype"):
        if value.dtype.kind == "c" and dtype.kind != "c":
            raise TypeError("a complex value cannot be written in place into a real array")
        value = value.astype(dtype)
        value = holding(value, np.asarray(detach(value), dtype))  # It may be a Python number.
    return type(value)(value.owner, value.value, value.tag) if is_traced(value) else value


def _offsets(piece: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Which entry of `piece` goes to each place, by NumPy's broadcasting for an assignment."""
    offsets = np.empty(shape, np.intp)
    offsets[...] = numbered(piece.shape)
    return offsets


def _overlap() -> ValueError:
    return ValueError(
        "an array was written in place from entries that the same write changes, where NumPy's "
        "result depends on the order of the writes. Take a `.copy()` of what is read."
    )


def _write_in_turn(target: Any, places: Any, value: Any, piece: Any, offsets: Any) -> None:
    """A write for which NumPy does not copy `value` first, and so may read what it has written."""
    view = value.viewed if is_traced(value) else None
    store = store_for_writing(target)
    if view and value.viewed is None:  # It has just become stale.
        raise _overlap()
    if view and view.memory is target.viewed.memory:
        sources = view.places.reshape(-1)[offsets]
        moves = sources != places
        if np.isin(sources[moves], places[moves]).any():
            raise _overlap()
    store.write(places, piece, offsets)


def _is_read_first(target: Any, index: Any, places: np.ndarray, value: Any) -> bool:
    """Whether NumPy's assignment acts as if it had copied a `value` that overlaps its target."""
    if not (is_traced(value) and value.viewed):
        return True
    parts = index if type(index) is tuple else (index,)
    if len(parts) == 1 and np.asarray(parts[0]).dtype == bool:
        return False
    if places.ndim != 1 or not value.ndim or not is_basic(index):
        return True
    is_same = value.viewed.memory is target.viewed.memory
    return is_same and abs(places.strides[0]) == abs(value.viewed.places.strides[-1])


def _refuse_shuffling(target: Any, row: Any, frame: FrameType) -> None:
    """Raise if compiled code assigns one row of an array to another, as NumPy's `shuffle` does.

    It takes a tracer for a list, and so its swap of two views would lose one of the rows.
    """
    is_statement = frame.f_code.co_code[frame.f_lasti] == dis.opmap["STORE_SUBSCR"]
    if not is_statement and row.viewed.memory is target.viewed.memory:
        raise NoRuleError(
            "the rows of this array cannot be shuffled in place. Write "
            "`a = a[rng.permutation(len(a))]`."
        )


def assign(target: Any, index: Any, value: Any) -> None:
    """`target[index] = value`."""
    places, piece = _places(target)[index], _piece(value, target.dtype)
    if not (places.ndim or piece.shape):
        return store_for_writing(target).write(places, piece, 0)
    if type(index) is int and is_traced(value) and value.viewed:
        _refuse_shuffling(target, value, sys._getframe(1))
    flat, offsets = places.reshape(-1), _offsets(piece, places.shape).reshape(-1)
    if _is_read_first(target, index, places, value):
        return store_for_writing(target).write(flat, piece, offsets)
    return _write_in_turn(target, flat, value, piece, offsets)


_READ_FIRST = {np.clip, np.cumprod, np.cumsum, np.dot, np.prod, np.round, np.sum}
"""Functions other than ufuncs whose `out` may overlap an argument."""


def refuse_overlap(f: Any, out: Any, arguments: Any) -> None:
    """Raise if NumPy's `f` might read from its `arguments` what it has written to `out`."""
    if f in _READ_FIRST or type(getattr(f, "__self__", None)) is np.ufunc:
        return
    for x in filter(is_traced, atoms(arguments)):
        if x is out:
            raise _overlap()
        ours, theirs = out.viewed, x.viewed
        is_related = ours and theirs and ours.memory.family is theirs.memory.family
        if is_related and (
            ours.memory is not theirs.memory or np.isin(ours.places, theirs.places).any()
        ):
            raise _overlap()


def apply_at(ufunc: Any, target: Any, index: Any, *operands: Any) -> None:
    """`ufunc.at(target, index, *operands)`."""
    if not is_traced(target) and not any(is_traced(without_constant(x)) for x in operands):
        return ufunc.at(target, index, *map(without_constant, operands))
    places = _places(target)[index]
    shape, places = places.shape, places.reshape(-1)
    operands = tuple(np.broadcast_to(as_array(x), shape).flatten() for x in operands)
    if ufunc in (np.add, np.subtract):
        piece = _piece(operands[0], target.dtype)
        distinct, index = np.unique(places, return_inverse=True)
        store = store_for_writing(target)
        parts = [store.read(distinct), piece if ufunc is np.add else -piece]
        total = quiet(placed)(distinct.shape, store.dtype, [..., index], parts, is_exact=True)
        return store.write(distinct, total, np.arange(len(distinct)))
    waiting = np.arange(len(places))
    while len(waiting):  # Each round updates a place at most once.
        distinct, first = np.unique(places[waiting], return_index=True)
        old = store_for_writing(target).read(distinct)
        new = _piece(ufunc(old, *[x[waiting[first]] for x in operands]), target.dtype)
        store_for_writing(target).write(distinct, new, np.arange(len(distinct)))
        waiting = np.delete(waiting, first)
    return None


def write_as(write: Callable[[Any, Any], Any], target: Any, value: Any) -> None:
    """`write(target, value)`, for a function that only copies entries from one to the other."""
    places, piece = _places(target), _piece(value, target.dtype)
    write(offsets := np.full(places.shape, -1), numbered(piece.shape))
    is_written = offsets >= 0
    _write_in_turn(target, places[is_written], value, piece, offsets[is_written])


def _copy_to(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if where is True:
        return assign(dst, ..., src)
    return write_as(functools.partial(np.copyto, where=where), dst, src)


def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    write_as(functools.partial(np.fill_diagonal, wrap=wrap), a, val)


def _put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    write_as(lambda a, v: np.put(a, ind, v, mode), a, v)


def _put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    write_as(lambda a, v: np.put_along_axis(a, indices, v, axis), arr, values)


def _put_mask(a: Any, mask: Any, values: Any) -> None:
    write_as(lambda a, v: np.putmask(a, mask, v), a, values)


def _place(arr: Any, mask: Any, vals: Any) -> None:
    write_as(lambda a, v: np.place(a, mask, v), arr, vals)


WRITERS: dict[Any, Callable[..., None]] = {
    np.copyto: _copy_to,
    np.fill_diagonal: _fill_diagonal,
    np.put: _put,
    np.put_along_axis: _put_along_axis,
    np.putmask: _put_mask,
    np.place: _place,
}
"""NumPy's functions that write into their first argument."""


def overwritten(target: Any, y: Any, frame: FrameType) -> Any:
    """`target` after `y` has been written into it by the statement that `frame` is running."""
    if y is NotImplemented:
        return y
    if not getattr(target, "viewed", None) and type(detach(target)) is not np.ndarray:
        return y
    shape, dtype = target.shape, target.dtype
    if np.shape(y) != shape or not np.can_cast(y.dtype, dtype, "same_kind"):
        raise ValueError(
            f"a result of shape {np.shape(y)} and dtype {y.dtype} cannot be written in place into "
            f"an array of shape {shape} and dtype {dtype}"
        )
    if is_traced(target) and not is_alone(target):
        assign(target, ..., y)
        return target
    y = without_constant(y if y.dtype == dtype else np.astype(y, dtype))
    # In forward mode a result that does not move is a plain array.
    y = holding(y, np.asarray(detach(y))) if is_traced(y) else np.array(y)
    if not is_traced(target):
        if not is_traced(y):
            target[...] = y
            return target
        refuse_lost_writes(y.owner)
        _expect_rebinding(target, y.owner, frame)
        return laid_out(y, order_of(target))
    if not is_traced(y) and target.viewed is None and target.owner.chains:
        y = type(target)(target.owner, y, np.zeros_like(y))
    order = order_of(guide(target))
    hold(target, y)
    target.viewed = None
    return laid_out(target, order)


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
            f"another name. {PLAIN_TARGET}"
        )

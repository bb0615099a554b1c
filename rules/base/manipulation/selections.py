"""NumPy's indexing on any library, taken apart into a slice, a flip, a reshape and a gather."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules._internal import LIBRARY, ArrayFree, is_framework_array, routines
from rules.authoring import Array, common_shape, kind, namespace

ALL = slice(None)


def index_array(name: str, index: Any, kinds: str) -> Array:
    """An array or a nested list, as an array whose kind is one of these."""
    if not LIBRARY[type(index)]:
        empty = isinstance(index, (list, tuple, range)) and not np.size(index)
        index = np.asarray(index, np.intp if empty else None)
    if kind(index) not in kinds:
        allowed = "integers or booleans" if "b" in kinds else "integers"
        raise IndexError(f"{name}: indices must be {allowed}, not {index.dtype}")
    return index if is_framework_array(index) else np.asarray(index)


def require_in_range(name: str, index: Any, n: int) -> None:
    """Raise if an integer or a NumPy index is out of range for an axis of length n.

    A framework's index array is not read, and raises here only if the axis is empty.
    """
    if isinstance(index, np.ndarray):
        for extreme in (index.min(), index.max()) if index.size else ():
            require_in_range(name, int(extreme), n)
    elif type(index) is int and not -n <= index < n:
        raise IndexError(f"{name}: index {index} is out of range for an axis of length {n}")
    elif n == 0 and LIBRARY[type(index)] and 0 not in index.shape:
        raise IndexError(f"{name}: every index is out of range for an axis of length 0")


def entry_of(name: str, entry: Any) -> Any:
    if entry is None or entry is ... or type(entry) in (int, slice):
        return entry
    if not (LIBRARY[type(entry)] or isinstance(entry, bool)) and hasattr(entry, "__index__"):
        return operator.index(entry)
    entry = index_array(name, entry, "ib")
    on_host = isinstance(entry, np.ndarray)
    return int(entry) if on_host and not entry.ndim and kind(entry) == "i" else entry


def is_mask(entry: Any) -> bool:
    return bool(LIBRARY[type(entry)]) and kind(entry) == "b"


def axes_consumed(entry: Any) -> int:
    return 0 if entry is None or entry is ... else entry.ndim if is_mask(entry) else 1


def _positions(name: str, mask: Array, shape: Sequence[int]) -> Sequence[Array]:
    if tuple(mask.shape) != tuple(shape):
        raise IndexError(f"{name}: a mask of shape {tuple(mask.shape)} does not fit {tuple(shape)}")
    mask = routines.concrete(mask)
    if mask is None:
        raise TypeError(
            f"{name}: a traced mask leaves the shape of the result unknown; use `where`"
        )
    return namespace(mask).nonzero(mask if mask.ndim else mask[None])


class Selection(ArrayFree):
    """An index, apart from its integer arrays, as steps that every library can perform.

    Take `slices`, whose steps are positive, to get the shape `sliced`. Reverse the axes `flips`.
    Reshape to `view`. Gather along the axes `picked` to get the shape `gathered`. Reshape to
    `shape`.
    """

    slices: tuple[slice, ...] = ()
    sliced: tuple[int, ...] = ()
    flips: tuple[int, ...] = ()
    view: tuple[int, ...] = ()
    picked: tuple[int, ...] = ()
    gathered: tuple[int, ...] = ()
    shape: tuple[int, ...] = ()

    def picks(self, arrays: Sequence[Array]) -> tuple[Any, ...]:
        """The index of the gather: the arrays on the `picked` axes, and `:` on the others."""
        by_axis = dict(zip(self.picked, arrays))
        return tuple(by_axis.get(a, ALL) for a in range(self.picked[-1] + 1))

    def cut(self, entry: slice, n: int) -> int:
        """Slice the next axis of the input, and return the length that is left."""
        if entry is ALL:
            kept, count = slice(0, n, 1), n
        else:
            span = range(*entry.indices(n))
            if span.step < 0 and len(span) > 1:
                self.flips += (len(self.slices),)
                span = span[::-1]
            count, step = len(span), span.step if len(span) > 1 else 1
            kept = slice(span[0], span[-1] + 1, step) if count else slice(0, 0, 1)
        self.slices += (kept,)
        self.sliced += (count,)
        return count

    def fix(self, name: str, i: int, n: int) -> None:
        """Keep one entry of the next axis of the input."""
        require_in_range(name, i, n)
        start = i + n if i < 0 else i
        self.slices += (slice(start, start + 1, 1),)
        self.sliced += (1,)

    def pick(self, length: int) -> None:
        """Add an axis of this length to `view`, which an integer array will index."""
        self.picked += (len(self.view),)
        self.view += (length,)


def parse(name: str, shape: Sequence[int], index: Any) -> tuple[Any, ...]:
    """The `Selection` that `index` makes from an array of this shape, then its integer arrays."""
    entries = index if isinstance(index, tuple) else (index,)
    if len(entries) > len(shape) or not {int, slice}.issuperset(map(type, entries)):
        return _parse_any(name, shape, [entry_of(name, e) for e in entries])
    s = Selection()
    for entry, n in zip(entries + (ALL,) * (len(shape) - len(entries)), shape):
        if type(entry) is slice:
            s.view += (s.cut(entry, n),)
        else:
            s.fix(name, entry, n)
    return (s,)


def _parse_any(name: str, shape: Sequence[int], entries: list[Any]) -> tuple[Any, ...]:
    ellipses, spare = sum(e is ... for e in entries), len(shape) - sum(map(axes_consumed, entries))
    if ellipses > 1:
        raise IndexError(f"{name}: an index can have only one ellipsis")
    if spare < 0:
        raise IndexError(f"{name}: too many indices for shape {tuple(shape)}")
    advanced = any(LIBRARY[type(e)] for e in entries)
    s, arrays, others = Selection(), list[Array](), list[int]()
    for entry in entries if ellipses else [*entries, ...]:
        rest = shape[len(s.slices) :]
        if entry is None or entry is ... or type(entry) is slice:
            cuts = [ALL] * spare if entry is ... else [] if entry is None else [entry]
            lengths = [1] if entry is None else [s.cut(c, n) for c, n in zip(cuts, rest)]
            if not arrays:
                s.shape += tuple(lengths)
            others += lengths
            # Even an ellipsis that stands for no axis separates the arrays on its two sides.
            s.view += tuple(lengths or [1] * bool(arrays and ellipses))
        elif is_mask(entry):
            arrays += _positions(name, entry, rest[: entry.ndim])
            for length in [s.cut(ALL, n) for n in rest[: entry.ndim]] or [1]:
                s.pick(length)
        elif advanced:
            require_in_range(name, entry, rest[0])
            arrays.append(np.asarray(entry) if type(entry) is int else entry)
            s.pick(s.cut(ALL, rest[0]))
        else:
            s.fix(name, entry, rest[0])
    if arrays:
        _place(s, common_shape(name, *[a.shape for a in arrays]), others)
    # torch would read a 0-d array as a plain integer, which it places differently from NumPy.
    return s, *[a if a.ndim else a[None] for a in arrays]


def _place(s: Selection, common: tuple[int, ...], others: Sequence[int]) -> None:
    """Set the shapes after the gather, given the `common` shape of the index arrays.

    As in NumPy, those axes replace the indexed ones if these are adjacent, and otherwise come
    first.
    """
    adjacent = s.picked[-1] - s.picked[0] < len(s.picked)
    at, shown = (s.picked[0], len(s.shape)) if adjacent else (0, 0)
    rest = [n for a, n in enumerate(s.view) if a not in s.picked]
    s.gathered = (*rest[:at], *(common or (1,)), *rest[at:])
    s.shape = (*others[:shown], *common, *others[shown:])

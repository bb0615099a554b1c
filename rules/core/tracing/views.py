"""Which tracers share memory, so that a write to one of them reaches the others.

No array under a tracer is ever written into, since pullbacks read it. A write goes to a `Store`,
and empties the tracers that show that store. Each is filled again when it is next used.

A view is exact if it is known which entries it shows. Whether `reshape` copies depends on the
layout. If that is not known, its result gets a `Memory` of its own, in the same `Family`. A write
makes stale the tracers of the family's other memories.
"""

import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from rules.backends import detach
from rules.core.tracing.entries import Constant, Stale, holding, is_traced
from rules.core.tracing.stores import Part, Store, numbered

Recipe = Callable[[np.ndarray], np.ndarray]


class Family:
    """Memories that may overlap, and that all came from the array `origin`.

    `members` has, by each memory's `key`, weak references to its tracers. `exports` has those to
    the plain arrays that the program has been given in place of a view.
    """

    __slots__ = ("exports", "members", "origin")

    def __init__(self, origin: np.ndarray) -> None:
        self.origin = origin
        self.members: dict[Any, list[Any]] = {}
        self.exports: list[Any] = []


class Memory:
    """One array, which is `first` until it has a `store`.

    `filled` has weak references to those of its tracers that hold a value. It `has_moved` if their
    values no longer show where in the family's origin they lie. If it `has_layout`, its views'
    places lie in memory as the entries of NumPy's views would.
    """

    __slots__ = ("dtype", "family", "filled", "first", "has_layout", "has_moved", "key", "store")

    def __init__(self, x: Any, family: Family, has_moved: bool) -> None:
        self.first, self.dtype = type(x)(x.owner, x.value, x.tag), x.value.dtype
        self.family, self.has_moved, self.has_layout = family, has_moved, x.has_layout
        self.key = object()
        self.filled: list[Any] = []
        self.store: Any = None


class View:
    """The part of a memory that a tracer shows, which lies within `extent` in the family's origin.

    Its `places` in that memory are found only when they are needed, by applying `recipe` to those
    of its `parent`, or without one to the places of the whole memory in C order. Its `part` is
    `np.real` or `np.imag` if it shows only that of the entries.
    """

    __slots__ = ("extent", "known", "memory", "parent", "part", "recipe", "shape")

    def __init__(
        self, memory: Memory, shape: Any, extent: Any, parent: Any = None, recipe: Any = None
    ) -> None:
        self.memory, self.shape, self.extent = memory, shape, extent
        self.parent, self.recipe = parent, recipe
        self.part: Any = parent and parent.part
        self.known: Any = None

    @property
    def store(self) -> Any:
        return Part(self.memory.store, self.part) if self.part else self.memory.store

    @property
    def places(self) -> np.ndarray:
        if self.known is None:
            line = [self]
            while line[-1].known is None and line[-1].parent:
                line.append(line[-1].parent)
            for view in reversed(line):
                if view.known is None:
                    whole = view.parent.known if view.parent else numbered(view.shape)
                    view.known = view.recipe(whole) if view.recipe else whole
                    view.parent = view.recipe = None
        return self.known


def _join(x: Any, view: View, is_filled: bool = True) -> None:
    x.viewed, memory, reference = view, view.memory, weakref.ref(x)
    memory.family.members.setdefault(memory.key, []).append(reference)
    if is_filled:
        memory.filled.append(reference)


def view_of(x: Any) -> View:
    """The view that the tracer `x` is. If it shares no memory yet, it starts a family."""
    if x.viewed is None:
        value = x.value if type(x.value) is np.ndarray else detach(x)
        _join(x, view := View(Memory(x, Family(value), False), value.shape, value))
        if x.has_layout and not value.flags.c_contiguous:
            view.recipe = np.asfortranarray
    return x.viewed


def adopt(x: Any, y: Any, recipe: Recipe | None = None) -> None:
    """Record that the new tracer `y` is a view of `x`, or without a `recipe` that it may be one."""
    parent, value = x.viewed or view_of(x), y.value if type(y.value) is np.ndarray else detach(y)
    memory = parent.memory
    extent = parent.extent if memory.has_moved else value
    if recipe:
        _join(y, View(memory, value.shape, extent, parent, recipe))
    else:
        _join(y, View(Memory(y, memory.family, memory.has_moved), value.shape, extent))


def is_stored(x: Any) -> bool:
    return x.viewed is not None and x.viewed.memory.store is not None


def empty_view(x: Any, places: np.ndarray) -> Any:
    """A view of the entries at `places` in the store of `x`, which is filled only if it is used."""
    y, view = object.__new__(type(x)), View(x.viewed.memory, places.shape, x.viewed.extent)
    view.known, view.part, y.has_layout = places, x.viewed.part, False
    _join(y, view, is_filled=False)
    return y


def hold(x: Any, y: Any) -> None:
    """Give the tracer `x` the value and the derivatives of `y`, which may be a plain array."""
    x.owner, x.value, x.tag = (y.owner, y.value, y.tag) if is_traced(y) else (Constant, y, None)


def fill(x: Any) -> None:
    """Give an emptied tracer its present value."""
    hold(x, x.viewed.store.read(x.viewed.places))
    x.viewed.memory.filled.append(weakref.ref(x))


def change_shape(x: Any, shape: Any) -> None:
    """`x.shape = shape`, which leaves `x` a view of the same entries."""
    if type(value := detach(x)) is not np.ndarray:
        raise AttributeError("the shape of a scalar cannot be changed")
    old, y = view_of(x), np.reshape(type(x)(x.owner, x.value, x.tag), shape)
    hold(x, holding(y, value := value.reshape(shape)))
    x.viewed = View(
        old.memory, value.shape, old.extent, old, operator.methodcaller("reshape", y.shape)
    )


def exported(x: Any) -> np.ndarray:
    """A plain array for a tracer with no derivative. While it lives, `x` cannot be changed."""
    y = x.value.copy("K")
    y.flags.writeable = False
    family = view_of(x).memory.family
    family.exports = [*_live(family.exports), weakref.ref(y)]
    return y


def _live(references: list[Any]) -> list[Any]:
    return [reference for reference in references if reference() is not None]


def shares_memory(f: Any, a: Any, b: Any) -> bool:
    """NumPy's test `f`, where `a` or `b` has been written to, so that its value is no guide."""
    ours, theirs = (x.viewed if is_traced(x) else None for x in (a, b))
    if not (ours and theirs) or ours.memory.family is not theirs.memory.family:
        return False
    if ours.memory is theirs.memory:
        are_apart = f is np.shares_memory and {ours.part, theirs.part} == {np.real, np.imag}
        return not are_apart and f(ours.places, theirs.places)
    return f(ours.extent, theirs.extent)


def is_alone(x: Any) -> bool:
    """Whether `x` is sure to share its memory with nothing that the program can reach."""
    if x.viewed is None:
        return True
    family = x.viewed.memory.family
    for references in family.members.values():
        while references and references[-1]() is None:
            references.pop()
        if references and (len(references) > 1 or references[0]() is not x):
            return False
    return not _live(family.exports)


def store_for_writing(x: Any) -> Store | Part:
    """The store of `x`, once every tracer that a write to `x` may change is empty or stale."""
    view = view_of(x)
    memory, family = view.memory, view.memory.family
    if family.exports and _live(family.exports):
        raise ValueError(
            "an array was changed in place while the plain array that `np.asarray` gave for it was "
            "still in use. Take a copy with `np.array`, or use `adapters.numpy.asarray`."
        )
    if memory.store is None:
        memory.store, memory.first, memory.has_moved = Store(memory.first), None, True
    if len(family.members) > 1:
        _make_others_stale(view)
    for reference in memory.filled:
        if (other := reference()) is not None and other.viewed and other.viewed.memory is memory:
            del other.owner, other.value, other.tag
    memory.filled = []
    return view.store


def _make_others_stale(view: View) -> None:
    """Make stale the tracers of the other memories, but for those known to lie elsewhere."""
    family = view.memory.family
    is_placed = np.may_share_memory(view.extent, family.origin)
    for key in [key for key in family.members if key is not view.memory.key]:
        spared = []
        for reference in family.members.pop(key):
            if (x := reference()) is None or x.viewed is None or x.viewed.memory.key is not key:
                continue
            # Interleaved views, such as columns, take a little work to tell apart.
            overlaps = np.may_share_memory(view.extent, x.viewed.extent, max_work=64)  # type: ignore[arg-type]
            if is_placed and not overlaps and np.may_share_memory(x.viewed.extent, family.origin):
                spared.append(reference)
            else:
                outline = np.broadcast_to(np.zeros((), x.dtype), x.shape)
                x.owner, x.value, x.tag, x.viewed = Stale, outline, None, None
        if spared:
            family.members[key] = spared

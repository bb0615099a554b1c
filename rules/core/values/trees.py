"""Taking nested containers apart, and putting them together around other leaves.

`flatten` splits a value into a list of leaves and a skeleton, and `rebuild` reverses that. In a
skeleton, a `Slot` stands for a leaf and a `Node` for a container that held leaves. Everything else
stays as it was.
"""

import dataclasses
import functools
import inspect
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from types import NoneType
from typing import Any, TypeVar

from rules.backends import BACKENDS
from rules.backends.arrays import LIBRARY
from rules.core.values.registry_version import RegistryVersion
from rules.core.values.tangents import Tangent, ZeroTangent

T = TypeVar("T")

MAX_DEPTH = 64


class NestingError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"an argument is cyclic, or nested more than {MAX_DEPTH} levels deep")


class ArrayFree:
    """Marks objects that hold no array, so that a pullback may keep one without being searched."""

    __slots__ = ()


class Layout:
    """A container's type and keys, from which to build it or its tangent around new contents.

    This base class serves sequences.
    """

    __slots__ = ("cls", "keys")

    def __init__(self, cls: type, keys: Sequence[Any]) -> None:
        self.cls = cls
        self.keys = keys

    def build(self, children: Sequence[Any]) -> Any:
        return getattr(self.cls, "_make", self.cls)(children)

    def build_tangent(self, tangents: Sequence[Any]) -> Any:
        return self.build(tangents)

    def split_tangent(self, tangent: Any) -> Sequence[Any]:
        """The part of `tangent` that belongs to each child."""
        if type(tangent) is Tangent and hasattr(self.cls, "_fields"):
            return _by_name(self.cls, self.cls._fields, vars(tangent))
        if not isinstance(tangent, (tuple, list)) or len(tangent) != len(self.keys):
            raise ValueError(f"expected the shape of a sequence of {len(self.keys)} tangents")
        return tangent


class _SizeLayout(Layout):
    """A `torch.Size` holds only integers, so its tangent is a plain tuple."""

    __slots__ = ()

    def build_tangent(self, tangents: Sequence[Any]) -> Any:
        return tuple(tangents)


class _MappingLayout(Layout):
    __slots__ = ()

    def build(self, children: Sequence[Any]) -> Any:
        return self.cls(zip(self.keys, children))

    def split_tangent(self, tangent: Any) -> Sequence[Any]:
        if not isinstance(tangent, dict) or tangent.keys() != set(self.keys):
            raise ValueError(f"expected the shape of a dict with the keys {list(self.keys)}")
        return [tangent[key] for key in self.keys]


class _RecordLayout(Layout):
    __slots__ = ()

    def build(self, children: Sequence[Any]) -> Any:
        return new_record(self.cls, zip(self.keys, children))

    def build_tangent(self, tangents: Sequence[Any]) -> Any:
        return Tangent(**dict(zip(self.keys, tangents)))

    def split_tangent(self, tangent: Any) -> Sequence[Any]:
        if not isinstance(tangent, (Tangent, self.cls)):
            raise ValueError(f"expected the shape of a Tangent with the fields {list(self.keys)}")
        return _by_name(self.cls, self.keys, fields_of(tangent))


def new_record(cls: type, fields: Iterable[tuple[str, Any]]) -> Any:
    """An instance of `cls` with these attributes, made without calling `__init__`."""
    # `__init__` might validate or transform the fields again, and the class may be frozen.
    record: Any = object.__new__(cls)
    for name, value in fields:
        object.__setattr__(record, name, value)
    return record


def slots_of(cls: type) -> tuple[str, ...]:
    return tuple(name for name, _ in inspect.getmembers(cls, inspect.ismemberdescriptor))


def _by_name(cls: type, names: Sequence[str], parts: dict[str, Any]) -> list[Any]:
    if unknown := parts.keys() - set(names):
        raise ValueError(f"{cls.__name__} has no field {min(unknown)!r}, only {list(names)}")
    return [parts.get(name, ZeroTangent()) for name in names]


def fields_of(record: Any) -> dict[str, Any]:
    """Every attribute of an object, whether it is in a slot or in `__dict__`."""
    state: Any = object.__getstate__(record)
    return {**(state[0] or {}), **state[1]} if type(state) is tuple else state or {}


Opened = tuple[Layout, Sequence[Any]]


class Unpacked:
    """A value that has been opened beforehand, since its type does not show it to be a container.

    Its layout builds the value itself, and not another `Unpacked`.
    """

    __slots__ = ("children", "layout")

    def __init__(self, layout: Layout, children: Sequence[Any]) -> None:
        self.layout, self.children = layout, children

    def open(self) -> Opened:
        return self.layout, self.children


def _open_sequence(value: Sequence[Any]) -> Opened:
    return Layout(type(value), range(len(value))), value


def _open_size(value: Sequence[Any]) -> Opened:
    return _SizeLayout(type(value), range(len(value))), value


def _open_mapping(value: dict[Any, Any]) -> Opened:
    return _MappingLayout(type(value), tuple(value)), tuple(value.values())


def _open_record(value: Any) -> Opened:
    fields = fields_of(value)
    return _RecordLayout(type(value), tuple(fields)), tuple(fields.values())


class _RegisteredLayout(Layout):
    __slots__ = ("flatten", "static", "unflatten")
    flatten: Any
    static: Any
    unflatten: Any

    def build(self, children: Sequence[Any]) -> Any:
        return self.unflatten(self.static, list(children))

    def split_tangent(self, tangent: Any) -> Sequence[Any]:
        is_alike = isinstance(tangent, self.cls)
        return super().split_tangent(list(self.flatten(tangent)[0]) if is_alike else tangent)


def _open_registered(flatten: Any, unflatten: Any, value: Any) -> Opened:
    children, static = flatten(value)
    layout = _RegisteredLayout(type(value), range(len(children := list(children))))
    layout.flatten, layout.unflatten, layout.static = flatten, unflatten, static
    return layout, children


_CONTAINERS: dict[type, tuple[Any, Any]] = {}


def _as_pytree(cls: type) -> Callable[[Any], Opened] | None:
    """The opener for a class that is registered with a framework that the program has loaded."""
    if cls is not NoneType and not LIBRARY[cls]:
        for library in filter(sys.modules.get, ("jax", "torch")):
            if pair := BACKENDS[library].pytree_functions(cls):
                return functools.partial(_open_registered, *pair)
    return None


_MODULE_STORES = ("_parameters", "_buffers", "_modules")
"""Private to torch. They stand here because a module may be opened inside `torch.compile` before
torch's backend is loaded, and Dynamo cannot trace an import."""


class _ModuleLayout(_RecordLayout):
    """A torch module keeps the attributes that matter in dicts of its own."""

    __slots__ = ("state",)
    state: dict[str, Any]

    def build(self, children: Sequence[Any]) -> Any:
        given, state = dict(zip(self.keys, children)), self.state
        stores = {store: {name: given[name] for name in state[store]} for store in _MODULE_STORES}
        return new_record(
            self.cls, {**{k: given.get(k, v) for k, v in state.items()}, **stores}.items()
        )


def _open_module(module: Any) -> Opened:
    state = vars(module)
    # Any attribute other than the hooks may hold a tensor.
    fields = {k: v for k, v in state.items() if not ("_hook" in k or k in _MODULE_STORES)}
    fields.update(item for store in _MODULE_STORES for item in state[store].items())
    layout = _ModuleLayout(type(module), tuple(fields))
    layout.state = {k: tuple(v) if k in _MODULE_STORES else v for k, v in state.items()}
    return layout, tuple(fields.values())


_RECORDS: list[type] = [Tangent]


def is_record(cls: type) -> bool:
    """Whether instances are taken apart by their attributes, as those of a dataclass are."""
    return dataclasses.is_dataclass(cls) or issubclass(cls, tuple(_RECORDS))


def is_registered(cls: type) -> bool:
    """Whether a class is a container by `register_container`, or as a framework's pytree."""
    return isinstance(opener(cls), functools.partial)


def see_into(cls: type) -> None:
    """Make instances of `cls` containers of their attributes, as those of a dataclass are."""
    _RECORDS.append(cls)
    _forget_openers()


def register_container(
    cls: type, flatten: Callable[[Any], Any], unflatten: Callable[[Any, Any], Any]
) -> None:
    """Let arrays be differentiated inside instances of `cls`, whose tangents are instances too.

    `flatten(x)` returns `(children, static)`, and `unflatten(static, children)` reverses it.
    Dataclasses, and pytrees that are registered with JAX or torch, need no such call.
    """
    if not (isinstance(cls, type) and callable(flatten) and callable(unflatten)):
        raise TypeError("register_container: expected a class and two functions")
    if LIBRARY[cls] or cls in (tuple, list, dict, int, float, complex):
        raise ValueError(f"register_container: the layout of {cls.__name__} is built in")
    _CONTAINERS[cls] = flatten, unflatten
    _forget_openers()


def _forget_openers() -> None:
    for cached in opener, pytree_first:
        cached.cache_clear()  # type: ignore[attr-defined]
    RegistryVersion.advance()


def cached_by_type(f: Callable[[type], T]) -> Callable[[type], T]:
    """`functools.cache`, whose own annotations do not admit a class as a key."""
    return functools.cache(f)


@cached_by_type
def opener(cls: type) -> Callable[[Any], Opened] | None:
    """The function that gives a container's layout and children; None for a leaf."""
    if cls in _CONTAINERS:
        return functools.partial(_open_registered, *_CONTAINERS[cls])
    if cls is list or issubclass(cls, tuple):
        is_size = (cls.__module__, cls.__name__) == ("torch", "Size")
        return _open_size if is_size else _open_sequence
    if cls is Unpacked:
        return Unpacked.open
    if cls in (dict, OrderedDict):
        return _open_mapping
    if not is_record(cls):
        return None if cls.__module__ == "builtins" else _as_pytree(cls)
    return _open_module if hasattr(cls, "named_parameters") else _open_record


@cached_by_type
def pytree_first(cls: type) -> Callable[[Any], Opened] | None:
    """As `opener`, but a dataclass that is a framework's pytree is opened as a pytree."""
    is_own = cls in _CONTAINERS or hasattr(cls, "has_fields_as_tangent")
    return (is_record(cls) and not is_own and _as_pytree(cls)) or opener(cls)


class Slot:
    """Stands in a skeleton for the leaf that is at `index` in the list of leaves."""

    __slots__ = ("index",)

    def __init__(self, index: int) -> None:
        self.index = index


class Node:
    """Stands in a skeleton for a container, with the skeletons of its children."""

    __slots__ = ("children", "layout")

    def __init__(self, layout: Any, children: list[Any]) -> None:
        self.layout = layout
        self.children = children


def flatten(
    value: Any,
    leaves: list[Any],
    is_leaf: Callable[[Any], Any],
    depth: int = 0,
    open_: Callable[[type], Any] = opener,
) -> Any:
    """Move what `is_leaf` accepts to `leaves`, and return the skeleton that is left."""
    if is_leaf(value):
        leaves.append(value)
        return Slot(len(leaves) - 1)
    if (opened := open_(type(value))) is None:
        return value
    if depth > MAX_DEPTH:
        raise NestingError
    count = len(leaves)
    layout, children = opened(value)
    children = [flatten(child, leaves, is_leaf, depth + 1, open_) for child in children]
    return Node(layout, children) if len(leaves) > count else value


def rebuild(skeleton: Any, leaves: Sequence[Any]) -> Any:
    """The reverse of `flatten`: the value that `skeleton` describes, with these leaves in it."""
    cls = type(skeleton)
    if cls is Slot:
        return leaves[skeleton.index]
    if cls is Node:
        children = skeleton.children.copy()
        for i, child in enumerate(children):
            if type(child) is Slot:
                children[i] = leaves[child.index]
            elif type(child) is Node:
                children[i] = rebuild(child, leaves)
        return skeleton.layout.build(children)
    return skeleton


def map_leaves(f: Callable[[Any], Any], value: Any, is_leaf: Callable[[Any], Any]) -> Any:
    leaves: list[Any] = []
    skeleton = flatten(value, leaves, is_leaf)
    return rebuild(skeleton, [f(leaf) for leaf in leaves])


def is_atom(value: object) -> bool:
    return opener(type(value)) is None


def atoms(value: Any, depth: int = 0) -> list[Any]:
    """Everything inside `value` that is not a container."""
    if (open_ := opener(cls := type(value))) is None:
        return [value]
    if depth > MAX_DEPTH:
        raise NestingError
    leaves = []
    if open_ is _open_record:
        cls, value = dict, fields_of(value)
    for child in value if cls is tuple else value.values() if cls is dict else open_(value)[1]:
        if opener(type(child)) is None:
            leaves.append(child)
        else:
            leaves += atoms(child, depth + 1)
    return leaves

"""The Python state that a user's function reads, as far as the names in its code show it."""

import functools
import gc
import math
import operator
import sys
import zlib
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from rules.backends.arrays import LIBRARY
from rules.core.values.arguments import PRIMITIVES
from rules.core.values.trees import ArrayFree, cached_by_type

_LIBRARIES = {"adapters", "jax", "numpy", "rules", "scipy", "torch", *sys.stdlib_module_names}
_MOST = 2000
"""The number of values at which a search stops, so that a large table does not slow each call."""
LITERALS = (int, float, complex, str, np.generic, type(None))
_IMPLICIT = frozenset({"__call__", "forward", "data"})
"""Attributes that are read without being named. A sparse matrix's operators read its `data`."""
_COPIED_UP_TO = 1 << 14
"""The size in bytes up to which a copy of an array is quicker to make than its checksum."""

Names = frozenset[str]
Parts = tuple[Sequence[Any], Names]
"""What code that uses some names can reach in a value, and the names in use from there on."""


@functools.lru_cache(1024)
def _names(code: CodeType) -> frozenset[str]:
    """The globals and attributes that `code` names, and its strings, which may be dict keys."""
    inner = [_names(c) for c in code.co_consts if type(c) is CodeType]
    return frozenset(code.co_names).union([c for c in code.co_consts if type(c) is str], *inner)


@functools.lru_cache(1024)
def _is_users(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _LIBRARIES


_sorted = functools.lru_cache(1024)(sorted)
_union = functools.lru_cache(1024)(frozenset.union)


def _named(space: Any, names: frozenset[str]) -> list[Any]:
    return [*map(space.__getitem__, filter(space.__contains__, _sorted(names)))]


def _in_function(f: Any, names: Names) -> Parts:
    if f.__dict__ and f in PRIMITIVES:
        return users_functions(PRIMITIVES[f]()), names
    # This reads the cells, and passes over those of variables that have not been assigned yet.
    parts = gc.get_referents(*f.__closure__) if f.__closure__ else []
    parts += f.__defaults__ or ()
    if f.__kwdefaults__:
        parts += f.__kwdefaults__.values()
    names, own = _names(f.__code__), f.__globals__
    if _is_users(own.get("__name__")):
        parts += _named(own, names)
    return parts, names


def _in_method(f: Any, names: Names) -> Parts:
    return [f.__func__, f.__self__], names | {f.__name__}


def _in_partial(f: Any, names: Names) -> Parts:
    parts = [f.func, *f.args, *f.keywords.values()]
    return parts, _union(names, _names(f.func.__code__)) if type(f.func) is FunctionType else names


def _in_sequence(value: Any, names: Names) -> Parts:
    return value[:_MOST], names


def _in_dict(value: Any, names: Names) -> Parts:
    return [v for k, v in zip(value, value.values()) if type(k) is not str or k in names], names


def _in_module(module: Any, names: Names) -> Parts:
    return _named(vars(module), names), names


def _in_object(value: Any, names: Names) -> Parts:
    classes = (value if isinstance(value, type) else type(value)).__mro__
    spaces = [vars(c) for c in classes if _is_users(c.__module__)]
    names, before, shared = _union(names, _IMPLICIT), None, []
    while spaces and names != before:
        shared = [
            getattr(v, "fget", v) if type(v) is property else v
            for s in spaces
            for v in _named(s, names)
        ]
        methods = [_names(f.__code__) for f in shared if type(f) is FunctionType]
        names, before = _union(names, *methods), names
    return [*shared, *_named(getattr(value, "__dict__", {}), names)], names


@cached_by_type
def _reader(cls: type) -> Callable[[Any, Names], Parts] | None:
    """How to look into an instance of `cls`, or None if it holds nothing to follow."""
    if cls in _CALLABLES:
        return _CALLABLES[cls]
    for base, reader in (tuple | list, _in_sequence), (dict, _in_dict), (ModuleType, _in_module):
        if issubclass(cls, base):
            return reader
    is_leaf = issubclass(cls, (np.ndarray, ArrayFree, *LITERALS)) or LIBRARY[cls]
    return None if is_leaf else _in_object


_CALLABLES = {FunctionType: _in_function, MethodType: _in_method, functools.partial: _in_partial}


def users_functions(table: Any) -> list[Any]:
    """The kernels and rules of a primitive that are not ours."""
    if table is None:
        return []
    written = [*table.kernels.sources, *table.rrules.sources, *table.frules.sources]
    written.append(getattr(table.function, "__wrapped__", None))
    return [f for f in written if f and _is_users(getattr(f, "__module__", None))]


def reached(*functions: Any) -> list[Any]:
    """Every value that these functions may read, as far as the search goes.

    It follows their closures and globals, what those hold, and the functions that they call.
    """
    return _search(functions)[0]


def _search(functions: Sequence[Any]) -> tuple[list[Any], list[tuple[Any, ...]]]:
    """What is `reached`, and `(reader, value, names, parts)` for each value that can change."""
    values, in_use, steps, seen = [*functions], [Names()] * len(functions), [], set()
    for value, names in zip(values, in_use):
        reader = _reader(cls := type(value))
        if reader is None or (reader is _in_module and not _is_users(value.__name__)):
            continue
        key = id(value) if reader is _in_function else (id(value), names)
        if key not in seen and len(values) < _MOST:
            seen.add(key)
            parts, inner = reader(value, names)
            values += parts
            in_use += [inner] * len(parts)
            if cls is not tuple:
                steps.append((reader, value, names, parts))
    return values, steps


def checksum(x: np.ndarray) -> tuple[int, int]:
    """A cheap fingerprint of an array's contents: the sum of its words, and a sample's CRC.

    The sum detects a change anywhere, at the speed of memory. The sample detects a reordering.
    """
    if x.dtype.hasobject or not x.nbytes or (x.flags.owndata and not x.flags.writeable):
        return 0, 0
    words = np.asarray(x).ravel("K").view(f"u{math.gcd(x.itemsize, 8)}")
    sample = words[:: words.size >> 12 | 1]
    return int(np.add.reduce(words, dtype=words.dtype)), zlib.crc32(sample.tobytes())


def _fingerprint(x: np.ndarray) -> Any:
    return np.ndarray.tobytes(x, "A") if x.nbytes <= _COPIED_UP_TO else checksum(x)


def _is_watched(value: Any) -> bool:
    return isinstance(value, (float, complex, np.inexact)) or not isinstance(value, LITERALS)


def watch(f: Any) -> Callable[[], bool]:
    """A test of whether something that `f` reads now has since been replaced or overwritten.

    Whole numbers are left out, since they are usually counters.
    """
    values, steps = _search([f])
    arrays = {id(x): x for x in values if isinstance(x, np.ndarray)}.values()
    before = [*map(_fingerprint, arrays)]

    def has_changed() -> bool:
        for reader, value, names, parts in steps:
            now = reader(value, names)[0]
            if len(now) != len(parts) or not all(map(operator.is_, now, parts)):
                held = set(map(id, reached(f)))
                if any(id(x) not in held for x in values if _is_watched(x)):
                    return True
                break
        return [*map(_fingerprint, arrays)] != before

    return has_changed

"""The Python state that a user's function reads, as far as the names in its code show it."""

import functools
import math
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from rules.backends.arrays import LIBRARY
from rules.core.values.arguments import PRIMITIVES
from rules.core.values.trees import ArrayFree

_LIBRARIES = {"adapters", "jax", "numpy", "rules", "scipy", "torch", *sys.stdlib_module_names}
_MOST = 2000
"""The number of values at which a search stops, so that a large table does not slow each call."""
LITERALS = (int, float, complex, str, np.generic, type(None))


@functools.lru_cache(1024)
def _names(code: CodeType) -> frozenset[str]:
    """The globals and attributes that `code` names, and its strings, which may be dict keys."""
    inner = [_names(c) for c in code.co_consts if type(c) is CodeType]
    return frozenset(code.co_names).union([c for c in code.co_consts if type(c) is str], *inner)


def _is_users(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _LIBRARIES


def _named(space: Any, names: frozenset[str]) -> list[Any]:
    return [space[name] for name in sorted(names) if name in space]


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has not been assigned yet.
        return None


def _parts(value: Any, names: frozenset[str]) -> tuple[Sequence[Any], frozenset[str]]:
    """What code that uses `names` can reach in `value`, and the names in use from there on."""
    cls = type(value)
    if cls is FunctionType:
        if value in PRIMITIVES:
            return users_functions(PRIMITIVES[value]()), names
        names, own = _names(value.__code__), value.__globals__
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        read = _named(own, names) if _is_users(own.get("__name__")) else []
        return [*map(_contents, value.__closure__ or ()), *defaults, *read], names
    if cls is MethodType:
        return [value.__func__, value.__self__], names | {value.__name__}
    if cls is functools.partial:
        parts = [value.func, *value.args, *value.keywords.values()]
        return parts, names | (
            _names(value.func.__code__) if type(value.func) is FunctionType else set()
        )
    if isinstance(value, (tuple, list)):
        return value[:_MOST], names
    if isinstance(value, dict):
        return [v for k, v in zip(value, value.values()) if type(k) is not str or k in names], names
    if isinstance(value, ModuleType):
        return _named(vars(value), names) if _is_users(value.__name__) else [], names
    if isinstance(value, (np.ndarray, ArrayFree, *LITERALS)) or LIBRARY[cls]:
        return [], names
    classes = (value if isinstance(value, type) else cls).__mro__
    spaces = [vars(c) for c in classes if _is_users(c.__module__)]
    # A sparse matrix's operators read its `data`.
    names, before = names | {"__call__", "forward", "data"}, None
    while names != before:
        shared = [
            getattr(v, "fget", v) if type(v) is property else v
            for s in spaces
            for v in _named(s, names)
        ]
        methods = [_names(f.__code__) for f in shared if type(f) is FunctionType]
        names, before = names.union(*methods), names
    return [*shared, *_named(getattr(value, "__dict__", {}), names)], names


def users_functions(table: Any) -> list[Any]:
    """The kernels and rules of a primitive that are not ours."""
    if table is None:
        return []
    written = [*table.kernels.sources, *table.rrules.sources, *table.frules.sources]
    written.append(getattr(table.function, "__wrapped__", None))
    return [f for f in written if f and _is_users(getattr(f, "__module__", None))]


def reached(*functions: Any) -> Iterator[Any]:
    """Every value that these functions may read, as far as the search goes.

    It follows their closures and globals, what those hold, and the functions that they call.
    """
    queue, seen = [(f, frozenset[str]()) for f in functions], set()
    for value, names in queue:
        key = id(value), None if type(value) is FunctionType else names
        yield value
        if key not in seen and len(queue) < _MOST:
            seen.add(key)
            parts, names = _parts(value, names)
            queue += [(part, names) for part in parts]


def checksum(x: np.ndarray) -> tuple[int, int]:
    """A cheap fingerprint of an array's contents: the sum of its words, and a sample's CRC.

    The sum detects a change anywhere, at the speed of memory. The sample detects a reordering.
    """
    if x.dtype.hasobject or not x.nbytes or (x.flags.owndata and not x.flags.writeable):
        return 0, 0
    words = np.asarray(x).ravel("K").view(f"u{math.gcd(x.itemsize, 8)}")
    sample = words[:: words.size >> 12 | 1]
    return int(np.add.reduce(words, dtype=words.dtype)), zlib.crc32(sample.tobytes())


def watch(f: Any) -> Callable[[], bool]:
    """A test of whether something that `f` reads now has since been replaced or overwritten.

    Whole numbers are left out, since they are usually counters.
    """

    def state() -> dict[int, tuple[Any, Any]]:
        return {
            id(x): (x, checksum(x) if isinstance(x, np.ndarray) else None)
            for x in reached(f)
            if isinstance(x, (float, complex, np.inexact)) or not isinstance(x, LITERALS)
        }

    def has_changed() -> bool:
        now = state()
        return any(k not in now or now[k][1] != sums for k, (_, sums) in before.items())

    before = state()
    return has_changed

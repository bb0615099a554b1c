"""`fused`, which decides for each call whether a formula runs compiled or on arrays."""

import functools
import importlib
import importlib.util
import math
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from rules.backends import BACKENDS, kind, library_of, like
from rules.backends.arrays import LIBRARY, F

LEAST: float | None = None
"""If set, it replaces every formula's `least`. The tests use 0 and inf, to run both forms."""

_UNROLLED = 16
"""Rows up to this length are compiled entry by entry, with the batch along the lanes."""

_MOST_ENTRIES = 256
_DTYPES = tuple(map(np.dtype, [np.float32, np.float64, bool, np.int32, np.int64]))


@functools.cache
def _has_compiler() -> bool:
    return importlib.util.find_spec("llvmlite") is not None


def compiles(*arrays: Any, least: float = 0) -> bool:
    """Whether a fused formula may be compiled for these arrays, if one has `least` entries.

    They must be real, in one library, on the CPU, and neither traced nor differentiated.
    """
    arrays = tuple(x for x in arrays if LIBRARY[type(x)])
    least = least if LEAST is None else LEAST
    # The sizes of an array that is being traced may be symbolic, and must not be compared.
    if not any(type(n := math.prod(x.shape)) is int and n >= least for x in arrays):
        return False
    library = library_of(*arrays)
    if library not in ("numpy", "torch") or any(LIBRARY[type(x)] != library for x in arrays):
        return False
    sizes = {x.dtype.itemsize * (kind(x) == "f") for x in arrays if kind(x) in "fc"}
    return (
        sizes in ({4}, {8}) and all(map(BACKENDS[library].is_in_memory, arrays)) and _has_compiler()
    )


def _as_arrays(args: Sequence[Any]) -> Sequence[Any]:
    """Python numbers become arrays like the first floating one, so that `xp` takes them."""
    if not any(isinstance(x, int | float) for x in args):
        return args
    first = next((x for x in args if LIBRARY[type(x)] and kind(x) in "fc" and x.ndim), None)
    if first is None:
        first = next((x for x in args if LIBRARY[type(x)] and kind(x) in "fc"), None)
    if first is None:
        return args
    return [like(x, first) if isinstance(x, int | float) else x for x in args]


def _compiled(
    f: Any, operands: Sequence[Any], given: Sequence[bool], options: Any, default: Any
) -> Any:
    from rules.backends.symbolic.runs import Program
    from rules.backends.symbolic.symbols import TORCH_FLOAT

    def formula(*symbols: Any) -> Any:
        remaining = iter(symbols)
        return f(*[next(remaining) if flag else None for flag in given], **dict(options))

    is_torch = not isinstance(default, np.dtype)
    token = TORCH_FLOAT.set(np.dtype(f"f{default.itemsize}") if is_torch else None)
    try:
        return Program(formula, operands)
    except (TypeError, AttributeError, IndexError) as error:
        raise TypeError(f"fused: cannot compile {f.__qualname__}: {error}") from error
    finally:
        TORCH_FLOAT.reset(token)


_compiled_once = functools.lru_cache(1024)(_compiled)


@overload
def fused(f: F, /) -> F: ...
@overload
def fused(
    *, ndim: int | tuple[int, ...] = 0, rows: bool = False, least: int = ...
) -> Callable[[F], F]: ...
def fused(f: Any = None, /, *, ndim: Any = 0, rows: bool = False, least: int = 1 << 16) -> Any:
    """Decorate a formula, to run it on large arrays as one vectorized, threaded loop.

    The formula uses operators and `namespace(x)`, and treats the elements of a batch separately.
    It returns an array, or a tuple, list or dict of them. Positional arguments are arrays, numbers
    or None. Keyword arguments are hashable settings, and each value is compiled apart.

    `ndim` says how many trailing axes make up one element, for all arguments or for each: 0 for
    numbers, 1 for short vectors, 2 for small matrices. The leading axes broadcast. With `rows`,
    an element is a row of any length, which the formula may reduce along `axis=-1`.

    It is compiled for NumPy arrays and for tensors on the CPU, in float32 or float64, when the
    broadcast arguments have `least` entries and llvmlite is installed. Otherwise, and whenever a
    framework differentiates or traces it, it runs as the ordinary function that it is.
    """
    if f is None:
        return functools.partial(fused, ndim=ndim, rows=rows, least=least)
    # A user's formula may read a global that has changed. So it is traced at each call, and only
    # the machine code is reused.
    compiled = _compiled_once if f.__module__.startswith("rules.") else _compiled

    @functools.wraps(f)
    def run(*args: Any, **options: Any) -> Any:
        args = tuple(_as_arrays(args))
        counts = (ndim or int(rows),) * len(args) if isinstance(ndim, int) else ndim
        if len(counts) != len(args):
            raise TypeError(f"{f.__qualname__}: expected {len(counts)} arrays, not {len(args)}")
        given = [(x, n) for x, n in zip(args, counts) if x is not None]
        if not _pays(given, least if LEAST is None else LEAST):
            return f(*args, **options)
        backend = BACKENDS[library_of(*args)]
        xs = [(backend.shared_with_numpy(x), n) for x, n in given]
        shapes = [x.shape[x.ndim - n :] if x.ndim else () for x, n in xs]
        long = rows and max(map(math.prod, shapes)) > _UNROLLED
        if any(x.dtype not in _DTYPES for x, _ in xs) or (
            not long and max(map(math.prod, shapes)) > _MOST_ENTRIES
        ):
            return f(*args, **options)
        if rows:
            np.broadcast_shapes(*shapes)
        batch = np.broadcast_shapes(*[x.shape[: x.ndim - n] if x.ndim else () for x, n in xs])
        shapes = [shape or (1,) * n for shape, (_, n) in zip(shapes, xs)]
        operands = tuple(
            (x.dtype, None if long and shape != (1,) and shape else shape)
            for (x, _), shape in zip(xs, shapes)
        )
        present = tuple(x is not None for x in args)
        program = compiled(f, operands, present, tuple(options.items()), backend.default_float())
        arrays = [np.broadcast_to(x, batch + shape) for (x, _), shape in zip(xs, shapes)]
        return program(backend, arrays, batch)

    return run


def _pays(given: Sequence[tuple[Any, int]], least: float) -> bool:
    """Whether the arrays, each with its number of trailing axes, are a batch worth compiling."""
    for x, n in given:
        if not LIBRARY[type(x)] or 0 < x.ndim < n or type(math.prod(x.shape)) is not int:
            return False
    # Arrays of one shape do not enlarge each other, and most small calls end here.
    bound = math.prod([math.prod(shape) for shape, _ in {(tuple(x.shape), n) for x, n in given}])
    if bound < max(least, 1) or not compiles(*[x for x, _ in given]):
        return False
    batch = np.broadcast_shapes(*[x.shape[: max(x.ndim - n, 0)] for x, n in given])
    entries = max(math.prod(x.shape[max(x.ndim - n, 0) :]) for x, n in given)
    return bool(batch) and math.prod(batch) * entries >= least

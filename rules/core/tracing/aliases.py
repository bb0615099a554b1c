"""Which results of NumPy's functions are views of their arguments.

Tracers must share memory where NumPy's arrays would, whatever our kernels do.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from rules.backends import detach, quiet
from rules.backends.arrays import LIBRARY
from rules.core.tracing.entries import BASIC, LOCAL, Constant, holding, is_traced, taken
from rules.core.tracing.layouts import guide, laid_out, order_of, with_layout
from rules.core.tracing.swaps import SWAPPING, swapped
from rules.core.tracing.views import Recipe, adopt, empty_view, is_stored
from rules.core.values.copies import copied, shared_copy
from rules.core.values.trees import atoms, map_leaves


def _always(*args: Any, **kwargs: Any) -> bool:
    return True


def _has_one_operand(*args: Any, **kwargs: Any) -> bool:
    return sum(bool(LIBRARY[type(x)]) for x in args) == 1


def _is_integer(i: Any) -> bool:
    return hasattr(i, "__index__") and not isinstance(i, (bool, np.ndarray))


def is_basic(index: Any) -> bool:
    """Whether an index gives a view, unless it gives a scalar."""
    parts = index if type(index) is tuple else (index,)
    return all(type(i) in BASIC or _is_integer(i) for i in parts)


def _named(names: str) -> set[Any]:
    return {getattr(np, name) for name in names.split()}


_REARRANGEMENTS = {
    *_named("array_split atleast_1d atleast_2d atleast_3d broadcast_to diagonal dsplit"),
    *_named("expand_dims flip fliplr flipud hsplit matrix_transpose moveaxis rollaxis rot90"),
    *_named("split squeeze swapaxes transpose unstack vsplit"),
    *(np.linalg.diagonal, np.linalg.matrix_transpose, np.lib.stride_tricks.sliding_window_view),
}
"""The functions that give views of an array whatever its values and its layout are."""

_VIEWS: dict[Any, Callable[..., bool]] = {
    **dict.fromkeys(_REARRANGEMENTS, _always),
    **dict.fromkeys(
        _named("broadcast_arrays imag ravel real real_if_close reshape trim_zeros"), _always
    ),
    np.linalg.matrix_power: lambda a, n: n == 1,
    np.astype: lambda *args, **kwargs: not kwargs.get("copy", True),
    np.diag: lambda v, *args, **kwargs: v.ndim == 2,
    np.diff: lambda a, *args, **kwargs: (*args, kwargs.get("n"))[0] == 0,
    np.einsum: _has_one_operand,
    operator.getitem: lambda x, index: is_basic(index),
}
"""NumPy's functions that may return their argument or a view of it, and when."""

RESHAPES = {np.reshape, np.ravel}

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
    return holding(y, value[()] if type(value) is np.ndarray and not value.ndim else value)


def _recipe(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Recipe | None:
    """How to take the same view of another array, if `f` is sure to give a view of `args[0]`."""
    x: Any = args[0] if args else None
    if f is np.einsum and len(args) == 2 and type(x) is str:
        return lambda places: np.einsum(x, places)
    if not is_traced(x) or type(detach(x)) is not np.ndarray:
        return None
    is_line = f is np.reshape and len(args) == 2 and not kwargs and sum(n > 1 for n in x.shape) < 2
    if not (is_line or f in _REARRANGEMENTS or f in (np.diag, operator.getitem)):
        return None
    if any(map(is_traced, atoms((args[1:], kwargs)))):
        return None
    rest, options = copied((args[1:], kwargs))
    return lambda places: f(places, *rest, **options)


def _parts(recipe: Recipe, count: int) -> list[Recipe]:
    """A recipe for each of the views that `recipe` gives, which runs only once for them all."""
    found: list[Any] = []

    def part(k: int) -> Recipe:
        def view(places: np.ndarray) -> np.ndarray:
            if not found:
                found.extend(recipe(places))
            return found[k]

        return view

    return [*map(part, range(count))]


def _is_complex_array(x: Any) -> bool:
    return is_traced(x) and type(value := detach(x)) is np.ndarray and value.dtype.kind == "c"


def _reshaping(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Recipe | None:
    """The recipe of a `reshape` or a `ravel`, if the layout of its argument is known."""
    if f not in RESHAPES or not (args and is_traced(args[0])) or guide(args[0]) is None:
        return None
    rest, options = map_leaves(detach, copied((args[1:], kwargs)), is_traced)
    return lambda places: f(places, *rest, **options)


def reshaped(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of `reshape` or `ravel` if it is a view of an array that is being filled."""
    if not SWAPPING and (recipe := _reshaping(f, args, kwargs)) and is_stored(x := args[0]):
        places = recipe(x.viewed.places)
        return empty_view(x, places) if np.may_share_memory(places, x.viewed.places) else None
    return None


def as_in_numpy(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], y: Any) -> Any:
    """`y`, which our rules gave for NumPy's `f`, sharing memory as NumPy's own result would."""
    is_view = f in _VIEWS and _VIEWS[f](*args, **kwargs)
    if not (is_view or f in _MAY_GIVE_0D) and is_traced(y) and type(y.value) is np.float64:
        return y if y.owner.chains else type(y)(y.owner, y.value, y.tag)  # The usual loss.
    if type(y) is float and (type(f) is np.ufunc or f in (np.round, np.around)):
        return np.float64(y)  # In forward mode, a function with slope 0 gives a plain number.
    results = [x for x in (y if isinstance(y, (tuple, list)) else [y]) if is_traced(x)]
    if not results or results[0].owner.chains:
        return y
    if f is np.astype and type(detach(args[0])) is not np.ndarray:
        return _separate(y)  # NumPy's own takes no Python number.
    if not (is_view or (f in _MAY_GIVE_0D and not getattr(y, "ndim", 1))):
        if results[0] is not y:
            return map_leaves(_separate, y, is_traced)
        return with_layout(f, args, kwargs, _separate(y))
    if SWAPPING:  # `y` is a view of the array that replaced the argument.
        args, kwargs = map_leaves(lambda x: (swapped([x]) or [x])[0], (args, kwargs), is_traced)
    recipe = _recipe(f, args, kwargs) if is_view else None
    if f in (np.real, np.imag) and args and _is_complex_array(args[0]):
        adopt(args[0], y := holding(y, f(detach(args[0]))), lambda places: places)
        y.viewed.part = f
        return y
    if reshaping := _reshaping(f, args, kwargs):
        before: Any = guide(args[0])
        if not np.may_share_memory(before, after := reshaping(before)):
            return laid_out(holding(y, np.asarray(detach(y))), order_of(after))
        recipe = reshaping
    if recipe and results[0] is y and y.ndim and f is not np.einsum:
        # NumPy's own view of the value has the strides that `guide` promises.
        adopt(args[0], y := holding(y, recipe(detach(args[0]))), recipe)
        return y
    sources = [x for x in atoms((args, kwargs)) if is_traced(x)]
    values, options = map_leaves(detach, (args, kwargs), is_traced)
    plain = quiet(f)(*values, **options)
    if results[0] is y:
        return _like(y, plain, sources, recipe, f in RESHAPES)
    recipes: list[Any] = _parts(recipe, len(y)) if recipe else [None] * len(y)
    each = [sources] * len(y)
    if f in (np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_arrays):
        each, recipes = [[x] if is_traced(x) else [] for x in args], [f] * len(y)
    if f is np.broadcast_arrays:
        shape = plain[0].shape
        recipes = [lambda p: p if p.shape == shape else np.broadcast_to(p, shape)] * len(y)
    return type(y)(
        _like(a, b, own, how, False) if is_traced(a) else b
        for a, b, own, how in zip(y, plain, each, recipes)
    )


def _like(y: Any, plain: Any, sources: list[Any], recipe: Recipe | None, may_be_view: bool) -> Any:
    y = holding(y, plain)
    for x in sources:
        if type(value := detach(x)) is np.ndarray and type(plain) is np.ndarray:
            if plain is value:
                return x
            if may_be_view or np.may_share_memory(plain, value):
                adopt(x, y, recipe)
                break
    return y


def _kept(part: Any) -> Any:
    """A part of an index, which the program cannot change any more."""
    return shared_copy(part) if type(part) is np.ndarray else copied(part)


def indexed(x: Any, index: Any) -> Any:
    """`x[index]`, at a cost in proportion to its size. NotImplemented leaves it to `getitem`."""
    parts = index if type(index) is tuple else (index,)
    if not (is_view := BASIC.issuperset(map(type, parts))):
        if not all(isinstance(i, (*BASIC, np.ndarray, np.generic, list)) for i in parts):
            return NotImplemented
        is_view = is_basic(index)
        index = tuple(map(_kept, parts))
    if SWAPPING and swapped([x]):
        return NotImplemented
    if is_stored(x):
        places = x.viewed.places[index]
        if is_view and type(places) is np.ndarray:
            return empty_view(x, places)
        y = x.viewed.store.read(places)
        if is_traced(y):
            y = type(y)(y.owner, y.value, y.tag)
    elif (owner := x.owner).chains:
        return NotImplemented
    elif is_view and type(x.value) is np.ndarray and owner.is_open and owner is not Constant:
        y = type(x)(owner, value := x.value[index], owner.tag_of_taken(x, index, value))
        if type(value) is np.ndarray:
            adopt(x, y, operator.itemgetter(index))
        return y
    elif type(detach(x)) is not np.ndarray:
        return NotImplemented
    else:
        y = taken(x, index)
    if not is_traced(y):
        if type(y) is not np.ndarray:
            return y
        y = type(x)(Constant, y, None)
    if type(value := detach(y)) is np.ndarray:
        if is_view:
            adopt(x, y, operator.itemgetter(index))
        elif value.ndim < 2 or guide(x) is not None:
            laid_out(y, order_of(places if is_stored(x) else value))
    return y


def transposed(x: Any) -> Any:
    """`x.T`, which does not read an array that is being filled."""
    return empty_view(x, x.viewed.places.T) if is_stored(x) and not SWAPPING else np.transpose(x)


def on_constants(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], tracers: list[Any]) -> Any:
    """NumPy's own `f` of `tracers` that have no derivative. Floating results are such tracers too.

    It is given arrays that are read-only, since a write would not reach the tracers' views.
    """
    given = {id(x): np.asarray(x.value).view() for x in tracers}
    for value in given.values():
        value.flags.writeable = False
    others = [x for x in atoms((args, kwargs)) if isinstance(x, np.ndarray)]
    values, options = map_leaves(lambda x: given[id(x)], (args, kwargs), is_traced)
    y = f(*values, **options)
    is_view = f in _VIEWS and _VIEWS[f](*args, **kwargs)

    def followed(y: Any) -> Any:
        if type(y) is not np.ndarray or y.dtype.kind not in "fc":
            return y
        if any(np.may_share_memory(y, x) for x in others):
            return y
        result = type(tracers[0])(Constant, y, None)
        source = next((x for x in tracers if np.may_share_memory(y, x.value)), None)
        if source is not None and not is_view:
            adopt(source, result)
        return result if LOCAL.is_tracing or source is not None else y

    if not isinstance(y, (tuple, list)):
        y = followed(y)
    else:
        y = map_leaves(followed, y, lambda y: type(y) is np.ndarray)
    if is_view:
        return as_in_numpy(f, args, kwargs, y)
    return with_layout(f, args, kwargs, y) if is_traced(y) and y.viewed is None else y

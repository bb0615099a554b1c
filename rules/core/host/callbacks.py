"""Running a NumPy function on a framework's arrays, with a result whose shape is declared."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.backends import backend_of, kind
from rules.backends.arrays import Array
from rules.core.values.arguments import is_floating, is_framework_array, is_numeric
from rules.core.values.nesting import unnest
from rules.core.values.trees import Node, Slot, atoms, flatten, rebuild

Shape = tuple[int, ...]

_NDARRAY, _form = {np.ndarray}, operator.attrgetter("shape", "dtype")


class Spec:
    """The shape and dtype that an array in the result is declared to have."""

    def __init__(self, shape: Any, dtype: Any) -> None:
        self.shape, self.dtype = tuple(shape), dtype


@dataclasses.dataclass(slots=True)
class Part:
    """What a function is told about one of its runs. Under `vmap`, a host call may make several."""

    batch: Shape
    """The leading axes of its arrays."""
    held: list[Any]
    """A list, shared by the runs, to which each appends what is to be kept for the pullback."""


def has_shape(value: Any) -> bool:
    return is_numeric(value) or hasattr(value, "shape")


def spec_of(like: Any, arrays: Sequence[Array]) -> Spec:
    """The shape and dtype of `like`. A Python number means a scalar in the arrays' precision."""
    if hasattr(like, "shape"):
        return Spec(like.shape, like.dtype)
    backend = backend_of(*arrays)
    dtype = next((x.dtype for x in arrays if is_floating(x)), backend.default_float())
    dtypes = {float: backend.real_dtype(dtype), complex: backend.complex_dtype(dtype)}
    return Spec((), dtypes.get(type(like), np.dtype(int)))


def mismatch(name: str, problem: object, batch: Shape = ()) -> ValueError:
    advice = (
        f"With vectorized=True, it must keep the arguments' leading axes, here {batch}."
        if batch
        else "Unless it is one array with the broadcast shape and dtype of the arguments, "
        "`result_like=` must describe it."
    )
    return ValueError(f"{name}: the result is not as declared: {problem}. {advice}")


@functools.cache
def _kinds(dtype: Any) -> str:
    """The kinds of number that may be returned for this dtype, which is any library's."""
    return "biufc" if "complex" in str(dtype) else "biuf" if "float" in str(dtype) else "biu"


def _problem(y: Any, spec: Spec, batch: Shape) -> str | None:
    if not is_numeric(y):
        return f"a {type(y).__name__}, where an array was expected"
    if np.shape(y) != batch + spec.shape:
        return f"shape {np.shape(y)}, where {batch + spec.shape} was expected"
    if is_floating(y) and kind(y) not in _kinds(spec.dtype):
        return f"dtype {np.result_type(y)}, where {spec.dtype} was expected"
    return None


def checked_arrays(name: str, value: Any, result: Any, specs: Any, batch: Shape = ()) -> list[Any]:
    """The arrays in `value`, which must fit the skeleton `result` and the `specs` of its leaves."""
    ys: list[Any] = [None] * len(specs)
    try:
        unnest(result, value, [True] * len(specs), ys)
    except ValueError as error:
        raise mismatch(name, error) from None
    for y, spec in zip(ys, specs):
        is_plain = type(y) is np.ndarray and y.dtype.kind in _kinds(spec.dtype)
        if is_plain and y.shape == batch + spec.shape:
            continue
        if problem := _problem(y, spec, batch):
            raise mismatch(name, problem, batch if problem.startswith("shape") else ())
    return ys


def _in_parts(
    f: Callable[..., list[Array]], xs: Sequence[Array], rank: int, count: int, specs: list[Spec]
) -> list[Array]:
    """Run `f(batch, xs)` over the `rank` leading axes of `xs`, and assemble the results.

    The axes along which `xs[:count]` vary are given to `f` whole, as `batch`. The others are looped
    over.
    """
    full = np.broadcast_shapes(*[x.shape[:rank] for x in xs])
    if 0 in full:
        return [np.zeros(full + spec.shape) for spec in specs]
    whole = np.broadcast_shapes((1,) * rank, *[x.shape[:rank] for x in xs[:count]])
    order, split = sorted(range(rank), key=lambda axis: whole[axis] > 1), whole.count(1)
    sizes = tuple(full[axis] for axis in order)
    xs = [np.moveaxis(np.broadcast_to(x, full + x.shape[rank:]), order, range(rank)) for x in xs]
    # The results are copied, since a function may return the same buffer each time.
    parts = [
        [*map(np.array, f(sizes[split:], [np.array(x[i], order="C") for x in xs]))]
        for i in np.ndindex(sizes[:split])
    ]
    return [
        np.moveaxis(np.reshape(ys, sizes + spec.shape), range(rank), order)
        for ys, spec in zip(zip(*parts), specs)
    ]


def _builder(skeleton: Any) -> Callable[[list[Array]], Any]:
    """`rebuild` for one skeleton. An array or a list of arrays is picked out at once."""
    if type(skeleton) is Slot:
        return operator.itemgetter(skeleton.index)
    is_list = type(skeleton) is Node and skeleton.layout.cls is list
    if is_list and {*map(type, slots := skeleton.children)} == {Slot}:
        return operator.itemgetter(slice(slots[0].index, slots[-1].index + 1))
    return functools.partial(rebuild, skeleton)


def _forms(result: Any, specs: list[Spec]) -> list[Any] | None:
    """`_form` of each entry of a result that needs no further check, if it is a flat sequence."""
    is_sequence = type(result) is Node and result.layout.cls in (tuple, list)
    is_flat = is_sequence and {*map(type, result.children)} == {Slot}
    if is_flat and all(isinstance(spec.dtype, np.dtype) for spec in specs):
        return [(spec.shape, spec.dtype) for spec in specs]
    return None


def on_host(
    name: str,
    f: Callable[..., Any],
    args: Sequence[Any],
    like: Any,
    together: int,
    keep: Callable[[list[Any]], None] | None = None,
) -> Any:
    """Run `f(part, *args)` on NumPy copies of the framework's arrays, and convert the result.

    `like` declares the result's structure, shapes and dtypes. Under `vmap`, `f` runs once for all
    the axes along which `args[:together]` vary, and once per index along the others. Afterwards
    `keep` is given what the runs put in `part.held`.
    """
    arrays, likes = list[Array](), list[Any]()
    builders = [_builder(flatten(arg, arrays, is_framework_array)) for arg in args]
    result = flatten(like, likes, has_shape)
    specs, ndim = [spec_of(y, arrays) for y in likes], arrays[0].ndim if arrays else 0
    count = sum(map(is_framework_array, atoms(args[:together])))
    forms = _forms(result, specs)

    def checked(held: list[Any], batch: Shape, xs: list[Array]) -> list[Array]:
        value = f(Part(batch, held), *map(operator.call, builders, itertools.repeat(xs)))
        is_flat = forms and not batch and type(value) in (tuple, list)
        if is_flat and {*map(type, value)} == _NDARRAY and [*map(_form, value)] == forms:
            return [*value]
        return checked_arrays(name, value, result, specs, batch)

    def run(*copies: Array) -> list[Array]:
        held: list[Any] = []
        if copies and (rank := copies[0].ndim - ndim):
            ys = _in_parts(functools.partial(checked, held), copies, rank, count, specs)
        else:
            ys = checked(held, (), [*copies])
        if keep:
            keep(held)
        return ys

    run.__qualname__ = name  # For the error of a saved graph.
    return rebuild(result, backend_of(*arrays).call_on_host(run, specs, arrays))

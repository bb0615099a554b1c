"""Python functions as opaque torch operators, which a compiled graph calls at run time."""

import contextlib
import functools
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from rules.backends.arrays import Array
from rules.backends.branching import branch
from rules.backends.torch.names import name_of, named
from rules.backends.torch.private import makes_graph

# An operator takes only tensors and literals, so functions travel as their key in this table.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], ...]] = {}
_DEFINING = threading.Lock()
_NOTED = threading.local()
# The functions read values on the host, which a CUDA graph cannot record.
TAGS = (torch.Tag.cudagraph_unsafe,)


def _functions(key: str) -> tuple[Callable[..., Any], ...]:
    return _FUNCTIONS.get(key) or _FUNCTIONS.setdefault(key, named(key))


@contextlib.contextmanager
def noting() -> Iterator[list[Any]]:
    """Yield a list that gets the functions which a graph made meanwhile would have to call."""
    before, _NOTED.functions = getattr(_NOTED, "functions", None), []
    try:
        yield _NOTED.functions
    finally:
        _NOTED.functions = before


def note(f: Callable[..., Any]) -> bool:
    """Add `f` to the list of `noting`, and return whether there is one."""
    if (noted := getattr(_NOTED, "functions", None)) is not None:
        noted.append(f)
    return noted is not None


def _label(f: Any) -> str:
    while isinstance(f, functools.partial):
        f = next(filter(callable, f.args), f.func)
    return f"{f.__module__}.{getattr(f, '__qualname__', type(f).__name__)}"


@contextlib.contextmanager
def _keyed(*functions: Callable[..., Any]) -> Iterator[str]:
    """Put the functions in the table, and yield the string by which an operator finds them.

    A graph may be saved, so its string must never come to mean other functions, in any process.
    Outside a trace the entry is removed afterwards.
    """
    if not note(functions[0]) and makes_graph():
        key = name_of(functions) or f"{_label(functions[0])} {uuid.uuid4().hex}"
        _FUNCTIONS[key] = functions
        yield key
        return
    _FUNCTIONS[key := f"in no graph {id(functions)}"] = functions
    try:
        yield key
    finally:
        del _FUNCTIONS[key]


def dense(results: Any, arrays: Sequence[Array]) -> Any:
    """The results as contiguous tensors that share no memory with the `arrays`.

    The compiler assumes the strides of the fake result, and forbids an output that aliases an
    input.
    """
    if isinstance(results, tuple):
        ys = tuple(dense(y, arrays) for y in results)
        return ys if len(ys) > 1 else ys[0]
    storage = results.untyped_storage()
    if any(storage is x.untyped_storage() for x in arrays):
        return results.clone(memory_format=torch.contiguous_format)
    return results.resolve_conj().contiguous()


@functools.cache
def _operator(inputs: int, outputs: int) -> Any:
    # The arity is fixed because `is_grads_batched` cannot loop over an operator that takes a list.
    parameters = ", ".join(f"Tensor x{i}" for i in range(inputs))
    operator = torch.library.custom_op(
        f"chainrules::call_{inputs}_{outputs}",
        lambda key, *arrays: dense(_functions(key)[0](*arrays), arrays),
        mutates_args=(),
        schema=f"(str key, {parameters}) -> ({', '.join(['Tensor'] * outputs)})",
        tags=TAGS,
    )
    operator.register_fake(lambda key, *arrays: dense(_functions(key)[1](*arrays), arrays))

    @operator.register_vmap
    def _(info: Any, dims: Sequence[int | None], key: str, *arrays: Array) -> Any:
        batched = [
            x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)
            for x, dim in zip(arrays, dims[1:])
        ]
        return operator(key, *batched), 0 if outputs == 1 else (0,) * outputs

    return operator


# A saved graph can be loaded only once its operators exist.
for _inputs in range(1, 7):
    _operator(_inputs, 1)


def call_as_operator(
    f: Callable[..., Any],
    like: Callable[..., Any],
    arrays: Sequence[Array],
    outputs: int = 1,
) -> Any:
    """`f(*arrays)`, with `like(*arrays)` standing in for it on fake tensors.

    Under `vmap`, every array gains a leading axis.
    """
    with _DEFINING:
        operator = _operator(len(arrays), outputs)
    with _keyed(f, like) as key:
        return operator(key, *arrays)


@torch.library.custom_op("chainrules::overwrite_unless", mutates_args=["result"], tags=TAGS)
def _overwrite_unless(
    sound: torch.Tensor, result: torch.Tensor, key: str, arrays: list[torch.Tensor]
) -> None:
    if not (sound.all() if sound.ndim else sound):
        result.copy_(branch(sound, lambda: result, _functions(key)[0], *arrays))


def overwrite_unless(
    sound: Array, result: Array, repair: Callable[..., Any], arrays: Sequence[Array]
) -> Array:
    """`result` where the flags `sound` are set, and elsewhere that of `repair(*arrays)`.

    The compiler sees how `result` is made, so it fuses that work, and drops the copy.
    """
    result = result.clone()
    with _keyed(repair) as key:
        _overwrite_unless(sound, result, key, list(arrays))
    return result

"""`override`, and the `TorchFunctionMode` by which it intercepts calls of torch's functions."""

import contextlib
import functools
import inspect
import math
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from adapters.torch.overriding.overridden_call import RUNS_TWICE, OverriddenCall
from rules.adapting import F, RegistryVersion, Table, hide_from_dynamo, masks
from rules.backends.torch import private

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_LOOKED_INTO = ("torch.nn.functional", "torch.functional")
# torch 2.11 cannot look into a function.
_redispatch = getattr(torch.overrides, "redispatch_function", None)

# A compiled graph can hold a string, but not a function.
_CALLS: dict[str, OverriddenCall] = {}
_NATIVE = "native"
_follow = hide_from_dynamo(lambda args, kwargs: _CALLS[args[0]](args[1:], kwargs), "override")

Labels = dict[str, tuple[tuple[Any, str], ...]]
"""For each name, the overridden functions that have it, each with its label.

A label is a key of `_CALLS`, or `_NATIVE` for a function that is excluded. They are listed by name
because Dynamo cannot look up a function itself.
"""


Context = Callable[[], contextlib.AbstractContextManager[Any]]


def _is_kept(context: Context, is_inside: Callable[[], bool], reentrant: bool) -> bool:
    """Whether a checkpoint that is made inside `context` also recomputes inside it."""
    runs = []

    def f(x: torch.Tensor) -> torch.Tensor:
        runs.append(is_inside())
        return x.sin()

    x = torch.zeros((), device="cpu", requires_grad=True)
    with context():
        y = checkpoint(f, x, use_reentrant=reentrant, preserve_rng_state=False)
    y.backward()
    return runs == [True, True]


def require_kept(context: Context, is_inside: Callable[[], bool]) -> None:
    """Raise unless both kinds of checkpoint recompute inside the context that they ran in."""
    # A new thread is free of the caller's grad mode, transforms and hooks.
    with ThreadPoolExecutor(1) as pool:
        for reentrant in (False, True):
            if not pool.submit(_is_kept, context, is_inside, reentrant).result():
                raise RuntimeError(
                    f"override: on torch {torch.__version__}, checkpoint(use_reentrant={reentrant})"
                    " recomputes without the override, which would give wrong gradients"
                )


def _label(labels: Labels, f: Any) -> str | None:
    for function, label in labels.get(getattr(f, "__name__", ""), ()):
        if function is f:
            return label
    return None


def _scales_by_a_constant(name: str, args: Any) -> bool:
    """Whether this is `*` or `/` by a number that makes no infinity."""
    if name not in ("mul", "div") or len(args) != 2 or not isinstance(args[1], (int, float)):
        return False
    # A test of a number would specialize a graph on it.
    return torch.compiler.is_dynamo_compiling() or 0 < abs(args[1]) < math.inf


def _is_composite(f: Any) -> bool:
    """Whether `f` is Python code that may call an overridden function."""
    if type(f) is not types.FunctionType or torch.compiler.is_dynamo_compiling():
        return False
    return f.__module__ in _LOOKED_INTO


class _Mode(TorchFunctionMode):
    def __init__(self, labels: Labels) -> None:
        self.labels = labels

    def __torch_function__(self, f: Any, classes: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, label = kwargs or {}, _label(self.labels, f)
        if label is None:
            if _redispatch and _is_composite(f):
                with self:
                    return _redispatch(f, classes, args, kwargs)
            return f(*args, **kwargs)
        if label == _NATIVE or (label[0] == "?" and _scales_by_a_constant(f.__name__, args)):
            return f(*args, **kwargs)
        for cls in classes:
            if cls not in _PLAIN:
                return f(*args, **kwargs)
        return _follow(label, *args, **kwargs)


def _current() -> _Mode | None:
    return next((mode for mode in private.function_modes() if isinstance(mode, _Mode)), None)


@contextlib.contextmanager
def _in_force(labels: Labels) -> Iterator[None]:
    """A context in which `labels` apply.

    A thread has one mode however deep the blocks nest, so that a call is overridden only once.
    """
    if (mode := _current()) is None:
        with _Mode(labels):
            yield
        return
    outer, mode.labels = mode.labels, labels
    try:
        yield
    finally:
        mode.labels = outer


def with_current_override(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, made to run under the override that is now in force, whenever it is called."""
    if (mode := _current()) is None:
        return f
    labels, runs_twice = mode.labels, RUNS_TWICE.get() or not torch.is_grad_enabled()

    is_masked = masks.LOCAL.masked

    def again(*args: Any, **kwargs: Any) -> Any:
        token = RUNS_TWICE.set(runs_twice)
        try:
            with _in_force(labels), masks.declaring(is_masked):
                return f(*args, **kwargs)
        finally:
            RUNS_TWICE.reset(token)

    return again


@functools.cache
def _reach_checkpoints() -> None:
    """Make torch's checkpoints recompute under the override, and check once that they do."""
    private.decorate_checkpointed(with_current_override)
    require_kept(lambda: _in_force({}), lambda: _current() is not None)


@functools.lru_cache(64)
def _labels(only: Any, exclude: Any, split: bool | float, *versions: Any) -> Labels:
    # The translations are loaded on first use.
    from rules.translations.torch_overrides import canonical, matching, overridden

    def labelled(table: Table) -> str:
        call = OverriddenCall(table, canonical(table), only is not None, split)
        label = f"{'?' if call.is_optional else '!'}{id(table)} {call.options}"
        _CALLS[label] = call
        return label

    chosen = {table: labelled(table) for table in overridden(only)}
    labels: Labels = {}
    for table, label in (chosen | dict.fromkeys(matching(exclude), _NATIVE)).items():
        name = getattr(table.function, "__name__", "")
        labels[name] = (*labels.get(name, ()), (table.function, label))
    return labels


class _Entered(threading.local):
    def __init__(self) -> None:
        self.blocks: list[Any] = []


_ENTERED = _Entered()


class Override:
    """The context manager and decorator that `override` returns.

    It stores only the arguments of `override`. The state of a block is kept per thread, so one
    instance can be entered by several threads, or nested in itself.
    """

    def __init__(self, only: Any, exclude: Any, split: bool | float) -> None:
        self._settings = only, exclude, split

    def _own_labels(self) -> Labels:
        # A rule may have been registered since, and `split=1` must not pass for True.
        return _labels(*self._settings, repr(self._settings[2]), RegistryVersion.number)

    def __enter__(self) -> "Override":
        labels = self._own_labels()
        if (mode := _current()) and mode.labels is not labels:
            # The first entry for a function counts, so the inner block decides.
            inner, outer = labels, mode.labels
            labels = {
                name: tuple(dict.fromkeys(inner.get(name, ()) + outer.get(name, ())))
                for name in {*inner, *outer}
            }
        block = _in_force(labels)
        block.__enter__()
        _ENTERED.blocks.append(block)
        return self

    def __exit__(self, *exception: object) -> None:
        _ENTERED.blocks.pop().__exit__(None, None, None)

    def __call__(self, f: F) -> F:
        deferring = inspect.isgeneratorfunction, inspect.iscoroutinefunction
        if isinstance(f, type) or any(test(f) for test in (*deferring, inspect.isasyncgenfunction)):
            raise TypeError(
                "override: a class, a generator or a coroutine would run its code after the block "
                "had ended. Decorate a function or a method, or use `with` inside."
            )

        @functools.wraps(f, updated=("__dict__",) if inspect.isfunction(f) else ())
        def overridden(*args: Any, **kwargs: Any) -> Any:
            with self:
                return f(*args, **kwargs)

        return overridden  # type: ignore[return-value]


def _listed(parameter: str, given: Any) -> tuple[Any, ...]:
    if isinstance(given, str) or callable(given):
        raise TypeError(
            f"override: `{parameter}` takes a list of functions or names. "
            "As a decorator, write `@override()`."
        )
    return tuple(given)


def override(
    only: Sequence[Any] | None = None, *, exclude: Sequence[Any] = (), split: bool | float = False
) -> Override:
    """A context, or a decorator, in which torch's own functions are differentiated by our rules.

    Values, dtypes, strides and errors stay torch's. `only` lists the functions to replace, and
    `exclude` those to leave alone, as functions or names; each stands for all its spellings.
    `split` goes to `eigh` and `svd`. A call with an option that no rule covers stays native.
    """
    if not (isinstance(split, (int, float)) and 0 <= split < math.inf):
        raise ValueError(f"override: `split` is True, False or a positive number, not {split!r}")
    only = None if only is None else _listed("only", only)
    block = Override(only, _listed("exclude", exclude), split)
    block._own_labels()  # A wrong name is reported here.
    _reach_checkpoints()
    return block

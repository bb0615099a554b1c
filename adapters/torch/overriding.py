"""Our rules for unmodified torch code."""

import contextlib
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

import adapters.torch
from rules.backends.torch import private
from rules.core.dynamo import hide_from_dynamo
from rules.core.trees import atoms
from rules.core.wrapping import wrap

# A compiled graph can hold a string, but not a function.
_FUNCTIONS: dict[str, Any] = {}
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_LOOKED_INTO = ("torch.nn.functional", "torch.functional")
# torch 2.11 cannot look into a function.
_redispatch = getattr(torch.overrides, "redispatch_function", None)


def _ours_if_covered(labelled: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    f, args = _FUNCTIONS[labelled[0]], labelled[1:]
    if adapters.torch.is_active([x for x in atoms((args, kwargs)) if isinstance(x, torch.Tensor)]):
        # For what we refuse, torch has a derivative or an error of its own.
        with contextlib.suppress(TypeError, ValueError, IndexError, NotImplementedError):
            # A method passes on every default, even of options that no rule covers.
            given = {k: v for k, v in kwargs.items() if v is not None or k not in ("out", "dtype")}
            return wrap(f)(*args, **given)
    return f(*args, **kwargs)


_route = hide_from_dynamo(_ours_if_covered, "override")


class _Override(TorchFunctionMode):
    def __init__(self, keys: Sequence[Any]) -> None:
        # Dynamo can look a function up by its name, but not by itself.
        self.by_name: dict[str, list[tuple[Any, str]]] = {}
        for f in keys:
            _FUNCTIONS[str(id(f))] = f
            self.by_name.setdefault(f.__name__, []).append((f, str(id(f))))

    def __torch_function__(self, f: Any, classes: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(f, "__name__", "")
        for key, label in self.by_name.get(name, ()):
            if key is f and all(cls in _PLAIN for cls in classes):
                return _route(label, *args, **kwargs)
        if _redispatch and _is_composite(f):
            with self:
                return _redispatch(f, classes, args, kwargs)
        return f(*args, **kwargs)


def _is_composite(f: Any) -> bool:
    """Whether `f` is Python code that may call a key."""
    if torch.compiler.is_dynamo_compiling() or type(f) is not types.FunctionType:
        return False
    return f.__module__ in _LOOKED_INTO


def _with_current_overrides(f: Callable[..., Any]) -> Callable[..., Any]:
    modes = [mode for mode in private.function_modes() if isinstance(mode, _Override)]

    def again(*args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for mode in modes:
                if mode not in private.function_modes():
                    stack.enter_context(mode)
            return f(*args, **kwargs)

    return again if modes else f


@functools.cache
def _reach_checkpoints() -> None:
    """Checkpointing recomputes in the backward pass, where torch has left every mode."""
    private.decorate_checkpointed(_with_current_overrides)


def override(only: Sequence[Any] | None = None) -> TorchFunctionMode:
    """A context in which torch's own functions and methods are differentiated by our rules.

    `only` lists the functions to replace, or their names; each stands for all its spellings. A
    call with an option that no rule covers stays native.
    """
    from rules.keys.torch_overrides import overridden  # The keys are loaded on first use.

    _reach_checkpoints()
    return _Override([table.function for table in overridden(only)])

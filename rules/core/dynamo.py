"""Keeping `torch.compile` out of dispatch.

This is the core's one piece of torch. It cannot live in the adapter, because a program's first
call may be a compiled one and Dynamo cannot trace an import.
"""

import sys
from collections.abc import Callable
from typing import Any

from rules.core.trees import map_leaves


def hide_from_dynamo(enter: Callable[..., Any], name: str) -> Callable[..., Any]:
    """A function that calls `enter`, and that Dynamo records as one step instead of tracing."""

    def in_graph(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = map_leaves(_specialize, (args, kwargs), _is_symbolic)
        return enter(*args, **kwargs)

    def allow() -> bool:
        # This waits for tracing, since importing Dynamo takes over a second.
        sys.modules["torch"].compiler.allow_in_graph(in_graph)
        return True

    # Dynamo runs a function with this mark instead of tracing it.
    allow.__dict__["_dynamo_marked_constant"] = True

    def function(*args: Any, **kwargs: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            allow()
            return in_graph(*args, **kwargs)
        return enter(*args, **kwargs)

    # Dynamo tells functions apart by their code object. If all primitives shared one, a graph
    # compiled for `sin` would be reused for `cos`, silently.
    function.__code__ = function.__code__.replace(co_name=name)
    return function


def _is_symbolic(value: object) -> bool:
    torch = sys.modules["torch"]
    return isinstance(value, (torch.SymInt, torch.SymFloat))


def _specialize(number: Any) -> int | float:
    """Rules dispatch on Python numbers. Converting a symbol guards the graph on its value."""
    return int(number) if isinstance(number, sys.modules["torch"].SymInt) else float(number)

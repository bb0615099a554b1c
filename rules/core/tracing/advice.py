"""The errors for what would drop a derivative, each with advice that fits its case."""

import dis
import importlib
import inspect
import sys
import traceback
from types import FrameType
from typing import Any

import numpy as np

from rules.core.dispatch.tables import NoRuleError, lookup

LIBRARIES = ("numpy.", "scipy.")
_BY_RULES = ("rules.core.primitives", "rules.core.tracing.mirrored", "rules.translations")
"""If a call came from one of these, it has been through `wrap` or a mirror already."""
_PLAIN_VALUE = "`rules.ignore_derivatives(x)` is the plain value."
_WAYS_ROUND = (
    "Write it with functions that have rules, make it a `rules.primitive` with a rule of your own, "
    "or make its argument a constant with `rules.ignore_derivatives`."
)
_FILLING = (
    "To assign to an array, make it inside the function, with `adapters.numpy.zeros` or "
    "`adapters.numpy.array`."
)
_CONVERSIONS = {
    "array": (
        "a conversion to a plain array",
        "Write `adapters.numpy.array` for `np.array` and `np.asarray`, and also around a list that "
        "is an argument. Write `np.dot(A, x)` for `A.dot(x)`, and `x.astype(np.float32)` for "
        f"`np.float32(x)`. {_FILLING}",
    ),
    "number": (
        "a conversion to a plain number",
        f"Write `x` for `float(x)`, and `np.sin` for `math.sin`. {_FILLING}",
    ),
    "item": ("`.item()`", "Write `x.reshape(())` for `x.item()`."),
    "tolist": ("`.tolist()`", "Write `list(x)` for `x.tolist()`."),
    "tobytes": ("`.tobytes()`", "Bytes cannot hold one."),
    "pickle": ("pickling", "Bytes cannot hold one."),
}
_DRAWING = (
    "a random draw",
    "Draw with fixed parameters and transform the result, as in `m + s * rng.normal(size=n)`, or "
    "draw indices, as in `x[rng.permutation(len(x))]`.",
)


def no_rule(f: Any) -> NoRuleError:
    """The error for a function of NumPy's, or a ufunc, that is given a tracer and has no rule."""
    owner = getattr(f, "__self__", None)
    name = f"{owner.__name__}.{f.__name__}" if type(owner) is np.ufunc else f.__name__
    return NoRuleError(f"{name} has no rule, and is given a value with a derivative. {_WAYS_ROUND}")


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")


def _public_name(home: str, name: str) -> tuple[str, Any] | None:
    """The shortest path of what the module `home` calls `name`, and that object."""
    if home.startswith("scipy.fft._"):  # Its functions hand over to namesakes, through C code.
        home = "scipy.fft"
    parts, value = home.split("."), getattr(sys.modules.get(home), name, None)
    if value is not None and home.startswith(LIBRARIES) and not name.startswith("_"):
        for module in (".".join(parts[: n + 1]) for n in range(len(parts))):
            if vars(sys.modules[module]).get(name) is value:
                return f"{module}.{name}", value
    return None


def _function_in(frame: FrameType) -> tuple[str, Any] | None:
    """The library's function that `frame` is running. A decorator has it in its closure."""
    closure = filter(inspect.isfunction, map(frame.f_locals.get, frame.f_code.co_freevars))
    names = [(_module(frame), frame.f_code.co_name), *[(f.__module__, f.__name__) for f in closure]]
    return next(filter(None, (_public_name(home or "", name) for home, name in names)), None)


def _of_method(frame: FrameType) -> tuple[str, str] | None:
    """What to call the method that `frame` is running, and the advice for it, or else ""."""
    owner, method, module = frame.f_locals.get("self"), frame.f_code.co_name, _module(frame)
    if owner is np.r_ or owner is np.c_:
        name = "r_" if owner is np.r_ else "c_"
        return f"numpy.{name}", f"Write `adapters.numpy.{name}`."
    if owner is None:
        return None
    if module.startswith("scipy.sparse._") and method == "__init__":
        advice = "Write `rules.linalg.Sparse(values, rows, columns, shape)`."
        return f"scipy.sparse.{type(owner).__name__}", advice
    if module.startswith("scipy.stats."):
        name = type(getattr(owner, "dist", owner)).__name__
        name = name.removesuffix("_gen").removesuffix("_frozen")
        ours = getattr(getattr(importlib.import_module("rules"), "stats", None), name, None)
        if ours and (hasattr(ours, method) or method == "__call__"):
            return f"scipy.stats.{name}", f"Write `adapters.scipy.stats.{name}`."
        return f"scipy.stats.{name}.{method}", ""
    # A decorator may be an object too. The function that it calls is then the one to name.
    is_decorator = hasattr(owner, "__wrapped__")
    return None if is_decorator else (f"{type(owner).__name__}.{method}", "")


def _of_library(frame: FrameType) -> tuple[str, str] | None:
    """The same for the outermost call of NumPy's or SciPy's Python code that led to `frame`."""
    found = None
    for caller, _ in traceback.walk_stack(frame):
        if not _module(caller).startswith(LIBRARIES):
            return (found[0], "") if found and _module(caller).startswith(_BY_RULES) else found
        if function := _function_in(caller):
            path, table = function[0], lookup(function[1])
            advice = f"Write `adapters.{path}` or `rules.wrap({path})`."
            if path.startswith("numpy."):
                advice = f"Write `adapters.{path}`."
            found = path, advice if table and table.is_declared else ""
        elif method := _of_method(caller):
            found = method
    return found


def _is_drawing(frame: FrameType) -> bool:
    """Whether `frame` is calling a method of `np.random`, which is compiled and has no frame."""
    steps = [*dis.get_instructions(frame.f_code)]
    call = [step for step in steps if step.offset <= frame.f_lasti][-1]
    if "CALL" not in call.opname or not (span := call.positions):
        return False
    # What gives the function starts where the call does, and its name comes last.
    names = [
        step.argval
        for step in steps
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        and step.offset < call.offset
        and step.positions
        and step.positions[::2] == span[::2]
    ]
    return bool(names) and hasattr(np.random.Generator, names[-1]) and names[-1] != "power"


def leaving(conversion: str, frame: FrameType) -> NoRuleError:
    """The error for turning a tracer into a plain value, as the code in `frame` asks.

    If that is Python code of NumPy or SciPy, it names the function that the program called.
    """
    what, advice = _of_library(frame) or (
        _DRAWING if _is_drawing(frame) else _CONVERSIONS[conversion]
    )
    if not advice:
        return NoRuleError(f"{what} has no rule, and would drop the derivative. {_WAYS_ROUND}")
    return NoRuleError(f"{what} would drop the derivative. {advice} {_PLAIN_VALUE}")

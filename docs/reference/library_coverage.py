"""How many of NumPy's and SciPy's functions have our rules, beside JAX and HIPS autograd."""

import importlib
import importlib.metadata
import importlib.util
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from autograd.core import primitive_vjps

import rules
from rules.core.dispatch.tables import lookup

MODULES = """numpy numpy.linalg numpy.fft scipy.special scipy.linalg scipy.fft scipy.signal
scipy.stats scipy.sparse.linalg"""

_METHODS = "pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf entropy"

_NO_DERIVATIVE = """
    array2string array_repr array_str can_cast common_type iscomplexobj isrealobj result_type
    may_share_memory shares_memory save savetxt savez savez_compressed
    busday_count busday_offset datetime_as_string is_busday isnat ix_
    copyto fill_diagonal place put put_along_axis putmask
    fftfreq rfftfreq next_fast_len prev_fast_len get_workers set_workers set_backend skip_backend
    register_backend set_global_backend hadamard hilbert invhilbert helmert pascal invpascal dft
"""
"""Functions that only inspect, store, write in place, take sizes or work on dates or bits."""


class Row(NamedTuple):
    """The names in a module, and those of them that each package differentiates."""

    names: set[str]
    ours: set[str]
    jax: set[str]
    autograd: set[str]


def _found(root: Any, path: str) -> Any:
    for name in path.split("."):
        root = getattr(root, name, None)
    return root


def _counterpart(package: str, module: str) -> ModuleType | None:
    name = package
    for part in module.split("."):
        if not hasattr(importlib.import_module(name), "__path__"):
            return None
        if not importlib.util.find_spec(name := f"{name}.{part}"):
            return None
    return importlib.import_module(name)


def _can_be_differentiated(module: str, name: str, f: Any) -> bool:
    if not callable(f) or isinstance(f, type) or name == "test":
        return False
    if name in _NO_DERIVATIVE.split() and module != "scipy.signal":
        return False
    if table := lookup(f):
        return not table.is_constant
    # NumPy's other functions make arrays, or take none.
    return module != "numpy" or isinstance(f, (np.ufunc, type(np.sum)))


def _names(module: ModuleType) -> Iterator[str]:
    for name in module.__all__:
        f = getattr(module, name)
        if module.__name__ == "scipy.stats":
            if hasattr(f, "rvs") and not isinstance(f, type):
                yield from (f"{name}.{m}" for m in _METHODS.split() if hasattr(f, m))
        elif _can_be_differentiated(module.__name__, name, f):
            yield name


def _has_our_rule(module: ModuleType, name: str) -> bool:
    if module.__name__ == "scipy.stats":
        family, _, method = name.partition(".")
        return method in getattr(_found(rules, f"stats.{family}"), "methods", ())
    table = lookup(getattr(module, name))
    return bool(table and (table.body or table.has_methods))


def _has_autograd_rule(f: Any) -> bool:
    """autograd wraps every function of NumPy as a primitive, but gives only some a rule."""
    return callable(f) and (f in primitive_vjps or not hasattr(f, "_is_autograd_primitive"))


def row(name: str) -> Row:
    module = importlib.import_module(name)
    names, jax, autograd = {*_names(module)}, *[_counterpart(p, name) for p in ("jax", "autograd")]
    return Row(
        names,
        {n for n in names if _has_our_rule(module, n)},
        {n for n in names if callable(_found(jax, n))},
        {n for n in names if _has_autograd_rule(_found(autograd, n))},
    )


def _listed(names: set[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names, key=str.lower)) or "none"


def page() -> str:
    rows = {name: row(name) for name in MODULES.split()}
    packages = ("numpy", "scipy", "jax", "autograd")
    version = {name: importlib.metadata.version(name) for name in packages}
    counts = [f"| `{name}` | {' | '.join(str(len(x)) for x in r)} |" for name, r in rows.items()]
    gaps = [
        f"| `{name}` | {_listed(missing)} |"
        for name, r in rows.items()
        if (missing := (r.jax | r.autograd) - r.ours)
    ]
    return f"""# Coverage of NumPy and SciPy

The table counts the functions of NumPy {version["numpy"]} and SciPy {version["scipy"]} that each
package differentiates. It is computed from the installed packages whenever the manual is built.
[Library functions](library-functions.md) lists ours by name.

| Module | Functions | chainrules | JAX {version["jax"]} | autograd {version["autograd"]} |
|---|--:|--:|--:|--:|
{chr(10).join(counts)}

## How they are counted

| Column | Counts |
|---|---|
| Functions | The names in the module's `__all__`, so an alias counts too. Left out are classes, \
functions that we list as non-differentiable, and those that only inspect, store, write in place \
or take sizes. SciPy's counts still include some that nobody would differentiate. \
In `numpy` it leaves out those that make an array and have no rule, such as `zeros`, `array`, \
`kaiser` and `bmat`. The methods of ufuncs, such as `add.reduce`, are not counted. For \
`scipy.stats` it counts these methods of each distribution: {_listed({*_METHODS.split()})}. |
| chainrules | Those that have a rule in our registry, or are methods in `rules.stats`. |
| JAX | Those that its module of the same name has. Whether JAX has a derivative for each is not \
checked. |
| autograd | Those that have a reverse rule there, or that it writes in terms of other functions. |

A function counts even if a package refuses some of its options, or lacks the derivative in some of
its arguments.

## What JAX or autograd has and we lack

| Module | Functions |
|---|---|
{chr(10).join(gaps)}
"""

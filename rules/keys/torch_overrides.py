"""Which of torch's keys `override` replaces."""

from collections.abc import Sequence
from typing import Any

import torch

from rules.core.tables import TABLES, Table, load_keys
from rules.keys.torch_arrays import LAYOUTS

# Linear maps, products and quotients. torch's own derivatives of these are exact, and a program
# may rely on their returning a view, or on their following autocast.
_LINEAR = {
    *" ".join(LAYOUTS).split(),
    *("add", "sub", "subtract", "neg", "negative", "positive", "mul", "multiply", "where", "pad"),
    *("real", "imag", "conj", "complex", "sum", "mean", "cumsum", "diff", "trace", "diag"),
    *("diagonal", "matmul", "mm", "bmm", "mv", "dot", "vdot", "vecdot", "inner", "outer", "ger"),
    *("div", "divide", "true_divide", "einsum", "tensordot", "kron", "cross", "t", "adjoint"),
}


def _short(table: Table) -> str:
    return table.name.rpartition(".")[2]


def _is_torch(f: Any) -> bool:
    owner = getattr(f, "__objclass__", f)
    return str(getattr(owner, "__module__", "")).partition(".")[0] == torch.__name__


def _has_derivative(table: Table) -> bool:
    return bool(table.body) or (table.has_methods and not table.is_constant)


def _matches(table: Table, given: Any) -> bool:
    other = TABLES.get(given)
    if other is None:
        return given in (table.name, _short(table))
    return _short(other) == _short(table) or (table.body or table) in (other.body, given)


def overridden(only: Sequence[Any] | None) -> list[Table]:
    """The tables to replace. `only` holds functions or names, each for every spelling."""
    load_keys()
    tables = [t for f, t in list(TABLES.items()) if f is t.function and _is_torch(f)]
    tables = list(filter(_has_derivative, tables))
    if only is None:
        return [t for t in tables if t.has_methods or _short(t) not in _LINEAR]
    if isinstance(only, str) or callable(only):
        raise TypeError("override: `only` takes a list of functions or names")
    for given in only:
        if not any(_matches(t, given) for t in tables):
            raise ValueError(f"override: {given!r} is not a torch function that has a rule")
    return [t for t in tables if any(_matches(t, given) for given in only)]

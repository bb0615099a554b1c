"""Which of torch's functions `override` replaces."""

from collections.abc import Sequence
from typing import Any

import torch

from rules.core.dispatch.tables import TABLES, Table, load_translations
from rules.translations.torch_arrays import FFT, LAYOUTS

# Those that stay torch's unless they are named, or have a user's rule.
_LEFT_ALONE = {
    # Linear maps and matrix products, whose derivatives are exact.
    *" ".join([*LAYOUTS, *FFT]).split(),
    *("add", "sub", "neg", "positive", "where", "pad", "real", "imag", "conj", "complex", "sum"),
    *("mean", "cumsum", "diff", "trace", "diag", "diagonal", "diag_embed", "adjoint", "deg2rad"),
    *("rad2deg", "matmul", "mm", "bmm", "mv", "dot", "vdot", "vecdot", "inner", "outer", "einsum"),
    *("tensordot", "kron", "cross", "multi_dot"),
    # Selections, where torch's derivative is a valid subgradient.
    *("clamp", "max", "min", "maximum", "minimum", "median", "sort", "nan_to_num"),
    *("amax", "amin", "copysign"),
    # Steps, where it is zero.
    *("floor", "ceil", "round", "trunc", "sign"),
}

_SPELLINGS = """absolute=abs arccos=acos arccosh=acosh arcsin=asin arcsinh=asinh arctan=atan
    arctan2=atan2 arctanh=atanh clip=clamp subtract=sub negative=neg multiply=mul divide=div
    true_divide=div __rtruediv__=div __pow__=pow __rpow__=pow __matmul__=matmul
    ger=outer concat=cat concatenate=cat moveaxis=movedim inverse=inv pinverse=pinv expit=sigmoid
    gammaln=lgamma psi=digamma multigammaln=mvlgamma gammainc=igamma gammaincc=igammac"""
_ALIASES = dict(pair.split("=") for pair in _SPELLINGS.split())


def canonical(table: Table) -> str:
    """One name for all the spellings of a function."""
    short = table.name.rpartition(".")[2]
    return _ALIASES.get(short, short)


def _is_torch(f: Any) -> bool:
    owner = getattr(f, "__objclass__", f)
    return str(getattr(owner, "__module__", "")).partition(".")[0] == torch.__name__


def _with_derivatives() -> list[Table]:
    load_translations()
    tables = [t for f, t in list(TABLES.items()) if f is t.function and _is_torch(f)]
    return [t for t in tables if t.body or (t.has_methods and not t.is_constant)]


def _names_for(given: Any, tables: Sequence[Table]) -> set[str]:
    other = TABLES.get(given)
    spelled = other.name.rpartition(".")[2] if other else given
    names = {
        canonical(t)
        for t in tables
        if given in (t.name, t.body) or _ALIASES.get(spelled, spelled) == canonical(t)
    }
    if not names:
        raise ValueError(f"override: {given!r} is not a torch function that has a rule")
    return names


def matching(listed: Sequence[Any]) -> list[Table]:
    """The tables of every spelling of these functions or names."""
    tables = _with_derivatives()
    names = {name for given in listed for name in _names_for(given, tables)}
    return [t for t in tables if canonical(t) in names]


def overridden(only: Sequence[Any] | None) -> list[Table]:
    """The tables to replace."""
    if only is not None:
        return matching(only)
    return [t for t in _with_derivatives() if t.has_methods or canonical(t) not in _LEFT_ALONE]

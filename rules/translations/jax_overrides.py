"""Which of JAX's functions the mirrors in `adapters.jax` replace."""

import math
from typing import Any

import rules.translations.jax  # noqa: F401
from rules.authoring import is_complex
from rules.core.dispatch.tables import TABLES, Table, known_table
from rules.core.values.arguments import is_numeric
from rules.translations.numpy_like import FFT

# Those that stay JAX's unless they have a user's rule.
_LEFT_ALONE = {
    # Linear maps and matrix products, whose derivatives are exact.
    *FFT,
    *("add", "subtract", "negative", "positive", "real", "imag", "conj", "conjugate", "astype"),
    *("deg2rad", "radians", "rad2deg", "degrees", "sum", "mean", "cumsum", "cumulative_sum"),
    *("diff", "reshape", "ravel", "squeeze", "expand_dims", "transpose", "permute_dims", "flip"),
    *("swapaxes", "moveaxis", "matrix_transpose", "broadcast_to", "concatenate", "concat", "roll"),
    *("stack", "unstack", "block", "repeat", "tile", "pad", "full", "full_like", "tril", "triu"),
    *("take", "take_along_axis", "where", "diag", "diagonal", "trace", "matmul", "einsum", "dot"),
    *("inner", "outer", "vdot", "vecdot", "tensordot", "kron", "cross", "multi_dot"),
    "matrix_power",
    # Selections, where JAX's derivative is a valid subgradient.
    *("clip", "max", "amax", "min", "amin", "maximum", "minimum", "median", "sort", "partition"),
    *("nan_to_num", "fabs", "copysign"),
    # Steps, where it is zero.
    *("floor", "ceil", "round", "around", "rint", "trunc", "sign", "floor_divide"),
}


def overridden(f: Any) -> Table | None:
    """The table of `f`, if it is to be replaced."""
    table = known_table(f)
    if table is None or table.is_constant:
        return None
    is_better = table.body and table.name.rpartition(".")[2] not in _LEFT_ALONE
    return table if table.has_methods or is_better else None


def stays_native(table: Table, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether this call is a selection, as the absolute value and the 1-norm of real numbers are.

    JAX takes one side of such a kink, and so gets the Hessian of `abs(x) ** 2` right.
    """
    name, x = table.name.rpartition(".")[2], args[0] if args else kwargs.get("x")
    if table.has_methods or not is_numeric(x) or is_complex(x):
        return False
    if name in ("norm", "vector_norm", "matrix_norm"):
        order = args[1] if len(args) > 1 else kwargs.get("ord")
        return type(order) in (int, float) and order in (1, math.inf, -math.inf)
    return name in ("abs", "absolute")


def gives_values(table: Table) -> bool:
    """Whether a differentiated call returns our values, and not JAX's.

    It does in linear algebra, where a derivative holds only for the factors that its rule chose,
    and factorizing twice would be slow.
    """
    return ".linalg." in table.name


def add_alias(f: Any, table: Table) -> None:
    TABLES[f] = table

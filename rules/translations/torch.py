"""Registers the translations of torch's functions, and of the methods of a tensor."""

import torch

from rules import base, special
from rules.core.dispatch.tables import TABLES, Table
from rules.translations import add_constants, add_translations
from rules.translations import torch_arrays as arrays
from rules.translations import torch_elementwise as elementwise
from rules.translations import torch_linalg as linalg
from rules.translations import torch_norms as norms
from rules.translations import torch_products as products
from rules.translations.torch_detached import DETACHED

_METHODS = elementwise.METHODS, arrays.METHODS, linalg.METHODS, norms.METHODS, products.METHODS
_NORMALIZERS = {name: arrays.METHODS[name] for name in ("softmax", "log_softmax")}

add_translations(
    "torch",
    torch,
    *_METHODS,
    elementwise.FUNCTIONS,
    arrays.LAYOUTS,
    norms.FUNCTIONS,
    products.FUNCTIONS,
)
add_translations("Tensor", torch.Tensor, *_METHODS, products.OPERATORS)
add_translations(
    "Tensor", torch.Tensor, {"__pow__": base.pow, "__rpow__": lambda p, x: base.pow(x, p)}
)
add_translations(
    "Tensor", torch.Tensor, {"__rtruediv__": lambda divisor, x: base.divide(x, divisor)}
)
add_translations("torch.fft", torch.fft, arrays.FFT)
add_translations("torch.linalg", torch.linalg, linalg.LINALG, norms.LINALG, products.LINALG)
add_translations(
    "torch.special",
    torch.special,
    elementwise.SPECIAL,
    DETACHED,
    _NORMALIZERS,
    {"logsumexp": arrays.METHODS["logsumexp"]},
)
add_translations(
    "torch.nn.functional",
    torch.nn.functional,
    {name: arrays.as_layer(f) for name, f in _NORMALIZERS.items()},
    {"softplus": elementwise.softplus, "logsigmoid": special.log_expit, "pad": arrays.pad},
    norms.LAYERS,
)
add_constants(
    "torch",
    torch,
    """eq ne gt ge lt le equal not_equal greater greater_equal less less_equal isclose allclose
    logical_and logical_or logical_xor logical_not all any isfinite isinf isnan signbit isin
    bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift
    argmax argmin argsort argwhere nonzero count_nonzero searchsorted
    empty_like ones_like zeros_like numel""",
)

_LEADING = {
    "pow": ("input", "exponent"),
    "where": ("condition", "input", "other"),
    "polygamma": ("n", "input"),
    "ravel": ("input",),
    "vector_norm": ("input",),
}


def _name_parameters(table: Table) -> None:
    """torch's functions are written in C++, and have no signature to read."""
    *path, name = table.name.split(".")
    if table.alias() or name in _LEADING:
        first = "A" if path[-1] == "linalg" else "input"
        table.leading = _LEADING.get(name, (first, "other"))
    table.synonyms = {"axis": "dim", "keepdims": "keepdim"}
    if name in DETACHED:  # torch takes each of these for `input`.
        table.synonyms |= dict.fromkeys(["x", "a", "x1"], "input")


for _table in TABLES.values():
    if _table.body and _table.name.startswith(("torch.", "Tensor.")) and not _table.leading:
        _name_parameters(_table)

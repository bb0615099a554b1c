"""The modules in which released pickles look for our functions and classes.

An object keeps its old `__module__` too, since `torch.load` compares that string with the file's.
"""

import importlib
import re
import sys
from types import ModuleType
from typing import Any

from rules.core.dispatch import registry
from rules.core.primitives import wrapping
from rules.core.values import spaces, tangents, trees
from rules.linalg.determinants import log_determinants
from rules.linalg.factorizations import (
    elimination,
    general_eigenvalues,
    hermitian_eigenvalues,
    orthogonalization,
    polar_factors,
    singular_values,
)

_PUBLIC = """
base.arithmetic: add divide ldexp muladd multiply negative positive reciprocal square subtract
base.complex_numbers: abs abs2 angle complex conj imag real sign
base.copies: pad repeat tile
base.degrees: acosd acotd acscd asecd asind atand cosd cotd cscd deg2rad rad2deg secd sind tand
base.exponentials: exp exp10 exp2 expm1 log log10 log1p log2 logaddexp
base.extremes: max median min
base.hyperbolic: acosh acoth acsch asech asinh atanh cosh coth csch sech sinh tanh
base.indexing: getitem take take_along_axis
base.inverse_trigonometric: acos acot acsc asec asin atan atan2
base.joining: block concat stack unstack
base.polynomials: polyval
base.powers: cbrt hypot pow rsqrt sqrt
base.products: cumulative_prod prod
base.rounding: ceil floor floor_divide fmod remainder round trunc
base.selection: astype clip copysign maximum minimum nan_to_num where
base.shapes: broadcast_to expand_dims flip full moveaxis permute_dims reshape roll squeeze tril triu
base.sorting: partition sort
base.statistics: std var
base.sums: cumulative_sum diff mean sum
base.trigonometric: cos cospi cot csc sec sin sinc sincos sinpi tan
core.configs: RuleConfig frule_via_ad rrule_via_ad
core.constants: ignore_derivatives non_differentiable
core.debugging: debug
core.frameworks: register_adapter
core.linear_rules: linear_rule
core.primitives: primitive
core.projection: ProjectTo zero_tangent
core.registry: has_frule has_rrule opt_out registered
core.scalar_rules: scalar_rule
core.tables: NoRuleError
core.tangents: NoTangent Tangent Thunk ZeroTangent not_implemented unthunk
linalg.determinants: cofactor det slogdet
linalg.diagonals: diag diagonal matrix_transpose trace
linalg.distances: cdist pdist
linalg.eigenvalues: eig eigh eigvals eigvalsh
linalg.einstein: einsum
linalg.elimination: cholesky lu
linalg.exponential: expm
linalg.hermitian_functions: expmh funmh logmh powmh sqrtmh
linalg.least_squares: lstsq pinv
linalg.log_determinants: logdet
linalg.matrix_norms: matrix_norm
linalg.matrix_powers: matrix_power
linalg.normalization: normalize
linalg.norms: norm vector_norm
linalg.orthogonalization: qr
linalg.polar_factors: polar
linalg.products: cross kron matmul outer tensordot vecdot
linalg.roots: logm sqrtm
linalg.singular_values: svd svdvals
linalg.solves: inv solve
linalg.sylvester: solve_continuous_lyapunov solve_discrete_lyapunov solve_sylvester
linalg.triangular: cho_solve solve_triangular
"""
"""Each old module, and the public names that it held."""

_PRIVATE: dict[str, list[Any]] = {
    "core.projection": [
        spaces._Discrete,
        spaces._NumberSpace,
        spaces._StructureSpace,
        spaces.Space,
    ],
    "core.tangents": [tangents.MissingTangent],
    "core.trees": [trees.Layout, trees._MappingLayout, trees._RecordLayout],
    "core.wrapping": [wrapping.wrap, wrapping._wrap_named],
    "linalg.determinants": [log_determinants.SlogdetResult],
    "linalg.eigenvalues": [general_eigenvalues.EigResult, hermitian_eigenvalues.EighResult],
    "linalg.elimination": [elimination.LUResult],
    "linalg.orthogonalization": [orthogonalization.QRResult],
    "linalg.polar_factors": [polar_factors.PolarResult],
    "linalg.singular_values": [singular_values.SVDResult],
}
"""What is stored as part of a public object."""


def _place(old: str, members: list[Any]) -> None:
    """Some old names are packages now, and get the members. The others get a module."""
    module = sys.modules.setdefault(f"rules.{old}", ModuleType(f"rules.{old}"))
    for member in members:
        vars(module).setdefault("__file__", sys.modules[member.__module__].__file__)
        setattr(module, member.__name__, member)
        member.__module__ = module.__name__


def _class_of(f: Any, name: str) -> type:
    """Pickles hold `rrule` and `frule` as instances. Making one gives the function."""
    return type(name, (), {"__new__": lambda cls: f})


def keep_old_paths() -> None:
    modes = [_class_of(registry.rrule, "_Reverse"), _class_of(registry.frule, "_Forward")]
    for old, members in _PRIVATE.items():
        _place(old, members)
    for old, names in re.findall(r"^(\S+):((?:.|\n )*)", _PUBLIC, re.MULTILINE):
        package = importlib.import_module(f"rules.{old.partition('.')[0]}".removesuffix(".core"))
        _place(old, [getattr(package, name) for name in names.split()])
    for module in "core.dispatch.registry", "core.registry":
        _place(module, modes)

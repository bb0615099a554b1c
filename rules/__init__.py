"""Derivative rules written once, for NumPy, torch and JAX."""

import importlib
from types import ModuleType

from rules import base, fft, linalg, special
from rules.backends import namespace
from rules.backends.arrays import Array, JaxArray, Numeric, NumpyArray, TorchArray
from rules.core.configs import RuleConfig, frule_via_ad, rrule_via_ad
from rules.core.constants import ignore_derivatives, non_differentiable
from rules.core.debugging import debug
from rules.core.frameworks import register_adapter
from rules.core.linear_rules import linear_rule
from rules.core.primitives import primitive
from rules.core.projection import ProjectTo, zero_tangent
from rules.core.registry import frule, has_frule, has_rrule, opt_out, registered, rrule
from rules.core.scalar_rules import scalar_rule
from rules.core.tables import NoRuleError
from rules.core.tangents import NoTangent, Tangent, Thunk, ZeroTangent, not_implemented, unthunk
from rules.implicit import fixed_point

__all__ = [
    "Array",
    "JaxArray",
    "NoRuleError",
    "NoTangent",
    "Numeric",
    "NumpyArray",
    "ProjectTo",
    "RuleConfig",
    "Tangent",
    "Thunk",
    "TorchArray",
    "ZeroTangent",
    "base",
    "debug",
    "fft",
    "fixed_point",
    "frule",
    "frule_via_ad",
    "has_frule",
    "has_rrule",
    "ignore_derivatives",
    "linalg",
    "linear_rule",
    "namespace",
    "non_differentiable",
    "not_implemented",
    "opt_out",
    "primitive",
    "register_adapter",
    "registered",
    "rrule",
    "rrule_via_ad",
    "scalar_rule",
    "special",
    "testing",
    "unthunk",
    "zero_tangent",
]


def __getattr__(name: str) -> ModuleType:
    if name != "testing":
        raise AttributeError(f"module 'rules' has no attribute {name!r}")
    return importlib.import_module("rules.testing")  # Most programs never need it.

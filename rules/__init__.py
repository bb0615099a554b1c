"""Derivative rules written once, for NumPy, torch and JAX."""

from rules import base, fft, linalg, special, testing
from rules.backends import namespace
from rules.backends.arrays import Array, JaxArray, Numeric, NumpyArray, TorchArray
from rules.core.definitions import linear_rule, non_differentiable, scalar_rule
from rules.core.primitives import primitive
from rules.core.projection import ProjectTo
from rules.core.registry import frule, has_frule, has_rrule, registered, rrule
from rules.core.tables import NoRuleError
from rules.core.tangents import NoTangent, Thunk, ZeroTangent, unthunk

__all__ = [
    "Array",
    "JaxArray",
    "NoRuleError",
    "NoTangent",
    "Numeric",
    "NumpyArray",
    "ProjectTo",
    "Thunk",
    "TorchArray",
    "ZeroTangent",
    "base",
    "fft",
    "frule",
    "has_frule",
    "has_rrule",
    "linalg",
    "linear_rule",
    "namespace",
    "non_differentiable",
    "primitive",
    "registered",
    "rrule",
    "scalar_rule",
    "special",
    "testing",
    "unthunk",
]

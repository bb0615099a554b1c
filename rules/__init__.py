"""Derivative rules written once, for NumPy, torch and JAX."""

import importlib
import sys
from types import ModuleType

from rules import _stored, adapting, authoring, base, fft, linalg, special
from rules.backends import namespace
from rules.backends.arrays import Array, JaxArray, Numeric, NumpyArray, TorchArray
from rules.base import kinks as _base_kinks  # noqa: F401
from rules.core.definitions import primitive
from rules.core.dispatch.debugging import debug
from rules.core.dispatch.registry import frule, has_frule, has_rrule, opt_out, registered, rrule
from rules.core.dispatch.tables import NoRuleError
from rules.core.frameworks.adapters import register_adapter
from rules.core.frameworks.configs import RuleConfig, frule_via_ad, rrule_via_ad
from rules.core.host.likes import Like
from rules.core.primitives.wrapping import wrap
from rules.core.shorthands.constants import ignore_derivatives, non_differentiable
from rules.core.shorthands.linear_rules import linear_rule
from rules.core.shorthands.scalar_rules import scalar_rule
from rules.core.tracing.gradients import grad, hessian, jacobian, value_and_grad
from rules.core.tracing.jacobian_products import jvp, vjp
from rules.core.values.masks import masked
from rules.core.values.spaces import ProjectTo, Space, tangent_space, zero_tangent
from rules.core.values.tangents import (
    NoTangent,
    Tangent,
    Thunk,
    ZeroTangent,
    not_implemented,
    unthunk,
)
from rules.core.values.trees import register_container
from rules.implicit import fixed_point, root
from rules.linalg import kinks as _linalg_kinks  # noqa: F401

__all__ = [
    "Array",
    "JaxArray",
    "Like",
    "NoRuleError",
    "NoTangent",
    "Numeric",
    "NumpyArray",
    "ProjectTo",
    "RuleConfig",
    "Space",
    "Tangent",
    "Thunk",
    "TorchArray",
    "ZeroTangent",
    "adapting",
    "authoring",
    "base",
    "debug",
    "fft",
    "fixed_point",
    "frule",
    "frule_via_ad",
    "grad",
    "has_frule",
    "has_rrule",
    "hessian",
    "ignore_derivatives",
    "jacobian",
    "jvp",
    "linalg",
    "linear_rule",
    "masked",
    "namespace",
    "non_differentiable",
    "not_implemented",
    "opt_out",
    "primitive",
    "register_adapter",
    "register_container",
    "registered",
    "root",
    "rrule",
    "rrule_via_ad",
    "scalar_rule",
    "special",
    "stats",
    "tangent_space",
    "testing",
    "unthunk",
    "value_and_grad",
    "vjp",
    "wrap",
    "zero_tangent",
]

# A name that several packages export belongs to the last of them.
for _package in adapting, authoring, base, fft, linalg, special, sys.modules[__name__]:
    _stored.claim(_package)


def __getattr__(name: str) -> ModuleType:
    if name not in ("stats", "testing"):
        raise AttributeError(f"module 'rules' has no attribute {name!r}")
    return importlib.import_module(f"rules.{name}")  # Most programs never need them.

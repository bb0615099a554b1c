"""What an adapter needs. The built-in ones import nothing else, but for their own backend.

The names in `__all__` are documented and will stay. The others serve the built-in adapters, and may
change.
"""
# ruff: noqa: F401

from rules.backends import conj
from rules.backends.arrays import Array, F
from rules.core.calls.call import Call, Flags
from rules.core.dispatch.tables import NoRuleError, Table
from rules.core.frameworks.adapters import register_adapter
from rules.core.frameworks.configs import Arrays, Flat, RuleConfig, WithAux
from rules.core.frameworks.mirrors import mirror
from rules.core.host.eager import EagerRun
from rules.core.primitives.dynamo import hide_from_dynamo
from rules.core.primitives.wrapping import wrap
from rules.core.tracing.constructors import mirrored_in_numpy
from rules.core.tracing.mirrored_functions import mirrored_function
from rules.core.values import masks
from rules.core.values.arguments import PRIMITIVES
from rules.core.values.nesting import replace
from rules.core.values.pullbacks import ProjectedPullback, UnaryPullback
from rules.core.values.purity import changed_error, hidden_error, recorded, require_same
from rules.core.values.registry_version import RegistryVersion
from rules.core.values.tangents import AbstractZero, MissingTangent
from rules.core.values.trees import (
    MAX_DEPTH,
    ArrayFree,
    Node,
    Slot,
    atoms,
    cached_by_type,
    map_leaves,
    opener,
    rebuild,
)

__all__ = [
    "Array",
    "Call",
    "NoRuleError",
    "RuleConfig",
    "hidden_error",
    "recorded",
    "register_adapter",
    "require_same",
    "wrap",
]

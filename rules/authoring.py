"""What a rule needs. The built-in rules are written with these names, and the manual lists them."""

from rules.backends import (
    as_array,
    cast,
    conj,
    converted,
    detach,
    eye_like,
    floating,
    is_complex,
    kind,
    like,
    matmul,
    namespace,
    narrowed,
    promote,
    real_dtype,
    real_part,
    require,
    scalar_if_0d,
    widened,
)
from rules.backends.arrays import Array, Axes, Known, Numeric, Option
from rules.backends.branching import branch, with_repair
from rules.backends.fusion import fused
from rules.core.definitions import composite, primitive
from rules.core.dispatch.registry import frule, rrule
from rules.core.shorthands.axes import Reduction, axes_of, common_shape
from rules.core.shorthands.chain_rule import rescale, scale, shrink
from rules.core.shorthands.constants import ignore_derivatives
from rules.core.shorthands.kinks import kinks
from rules.core.shorthands.linear_rules import linear_rule
from rules.core.shorthands.partials import Map, partials
from rules.core.shorthands.products import strong_product, strong_quotient
from rules.core.shorthands.scalar_rules import elementwise, scalar_rule
from rules.core.shorthands.slopes import Over
from rules.core.tracing.adapter import untraced
from rules.core.values.tangents import (
    Dots,
    Forward,
    NoTangent,
    Reverse,
    Thunk,
    ZeroTangent,
    is_zero,
    not_implemented,
    unthunk,
)

__all__ = [
    "Array",
    "Axes",
    "Dots",
    "Forward",
    "Known",
    "Map",
    "NoTangent",
    "Numeric",
    "Option",
    "Over",
    "Reduction",
    "Reverse",
    "Thunk",
    "ZeroTangent",
    "as_array",
    "axes_of",
    "branch",
    "cast",
    "common_shape",
    "composite",
    "conj",
    "converted",
    "detach",
    "elementwise",
    "eye_like",
    "floating",
    "frule",
    "fused",
    "ignore_derivatives",
    "is_complex",
    "is_zero",
    "kind",
    "kinks",
    "like",
    "linear_rule",
    "matmul",
    "namespace",
    "narrowed",
    "not_implemented",
    "partials",
    "primitive",
    "promote",
    "real_dtype",
    "real_part",
    "require",
    "rescale",
    "rrule",
    "scalar_if_0d",
    "scalar_rule",
    "scale",
    "shrink",
    "strong_product",
    "strong_quotient",
    "unthunk",
    "untraced",
    "widened",
    "with_repair",
]

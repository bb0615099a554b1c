"""What a rule needs. The built-in ones import nothing else.

The names in `__all__` are documented and will stay. The others serve the built-in rules, and may
change.
"""
# ruff: noqa: F401

from rules.backends import (
    as_array,
    as_one_operation,
    branch,
    cast,
    complex_dtype,
    conj,
    converted,
    detach,
    eye_like,
    floating,
    is_complex,
    kind,
    lasting_branch,
    library_of,
    like,
    matmul,
    namespace,
    narrowed,
    promote,
    quiet,
    real_dtype,
    real_part,
    require,
    reusing,
    routines,
    scalar_if_0d,
    widened,
    with_repair,
)
from rules.backends.arrays import LIBRARY, Array, Axes, F, Known, Number, Numeric, Option
from rules.backends.coordinates import coordinates
from rules.backends.members import in_runs, member_branch, with_entry_repair
from rules.core.dispatch.conversions import FINDERS, Conversion, conversion_of
from rules.core.dispatch.registry import frule, has_frule, has_rrule, rrule
from rules.core.dispatch.tables import NoRuleError, lookup
from rules.core.frameworks.configs import RuleConfig, config_for, frule_via_ad, rrule_via_ad
from rules.core.primitives import kept_runs
from rules.core.primitives.callbacks import Spec
from rules.core.primitives.definitions import (
    builtin,
    calls_back,
    calls_user_code,
    composite,
    loops_on_values,
    primitive,
)
from rules.core.primitives.dynamo import hide_from_dynamo, holds_proxies
from rules.core.primitives.static_types import Definition, as_annotated
from rules.core.shorthands.axes import (
    Reduction,
    along,
    as_rows,
    axes_of,
    axis_of,
    common_shape,
    from_rows,
    swap_last,
)
from rules.core.shorthands.chain_rule import nan_unless_masked, rescale, scale, shrink
from rules.core.shorthands.constants import ignore_derivatives
from rules.core.shorthands.exponents import log2_size, times_power_of_two
from rules.core.shorthands.kinks import Kink, kinks, one_sided
from rules.core.shorthands.layouts import (
    integers,
    listed,
    one_axis,
    ordered_axes,
    replaced,
    require_broadcast,
    shape_of,
    sizes,
    sum_to,
)
from rules.core.shorthands.linear_rules import linear_rule
from rules.core.shorthands.partials import Map, partials
from rules.core.shorthands.products import (
    strong_product,
    strong_quotient,
    strong_ratio,
    surely_finite,
)
from rules.core.shorthands.scalar_rules import Over, ScalarRule, elementwise, flat, scalar_rule
from rules.core.tracing.adapter import is_chained, untraced
from rules.core.values.arguments import describe, is_floating, is_framework_array, is_numeric
from rules.core.values.masks import all_are_masks, live_entries
from rules.core.values.nesting import nest, replace, spread
from rules.core.values.purity import require_same, snapshot
from rules.core.values.pytrees import register_pytrees
from rules.core.values.spaces import ProjectTo
from rules.core.values.tangents import (
    AbstractZero,
    Dots,
    Forward,
    NoTangent,
    Reverse,
    Tangent,
    Thunk,
    ZeroTangent,
    is_zero,
    not_implemented,
    unthunk,
)
from rules.core.values.trees import (
    ArrayFree,
    atoms,
    fields_of,
    flatten,
    is_atom,
    map_leaves,
    new_record,
    rebuild,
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
    "axes_of",
    "branch",
    "cast",
    "composite",
    "conj",
    "detach",
    "eye_like",
    "floating",
    "frule",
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
    "real_part",
    "require",
    "rescale",
    "rrule",
    "scalar_rule",
    "scale",
    "shrink",
    "unthunk",
    "widened",
    "with_repair",
]

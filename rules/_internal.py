"""What the built-in rules need beyond `rules.authoring`. These names may change at any time."""
# ruff: noqa: F401

from rules.backends import (
    as_one_operation,
    backend_of,
    complex_dtype,
    library_of,
    quiet,
    reusing,
    routines,
    tabulated,
)
from rules.backends.arrays import LIBRARY, Number
from rules.backends.branching import surely
from rules.backends.coordinates import coordinates
from rules.backends.fusion import compiles
from rules.backends.loops import entrywise_in_blocks
from rules.core.definitions import calls_back, calls_user_code, loops_on_values
from rules.core.dispatch.conversions import FINDERS, Conversion, conversion_of
from rules.core.dispatch.registry import has_frule, has_rrule
from rules.core.dispatch.tables import NoRuleError, lookup
from rules.core.frameworks.configs import RuleConfig, config_for
from rules.core.host import kept_runs
from rules.core.host.callbacks import Spec, on_host
from rules.core.primitives.dynamo import hide_from_dynamo, holds_proxies
from rules.core.primitives.static_types import Definition, as_annotated
from rules.core.shorthands.axes import along, as_rows, axis_of, from_rows, swap_last
from rules.core.shorthands.chain_rule import nan_unless_masked
from rules.core.shorthands.exponents import log2_size, times_power_of_two
from rules.core.shorthands.kinks import Kink, one_sided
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
from rules.core.shorthands.products import strong_ratio, surely_finite
from rules.core.shorthands.scalar_rules import ScalarRule, flat, unit_slope
from rules.core.tracing.adapter import is_chained
from rules.core.tracing.scipy_products import declining
from rules.core.values.arguments import describe, is_floating, is_framework_array, is_numeric
from rules.core.values.masks import all_are_masks, live_entries
from rules.core.values.nesting import replace, spread
from rules.core.values.purity import require_same, snapshot
from rules.core.values.pytrees import register_pytrees
from rules.core.values.spaces import ProjectTo
from rules.core.values.tangents import AbstractZero, Tangent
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

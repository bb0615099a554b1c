"""Values through which no derivative flows."""

import inspect
from typing import Any

from rules.backends import detach
from rules.core.arguments import is_framework_array
from rules.core.boxes import unboxed
from rules.core.definitions import non_differentiable
from rules.core.primitives import composite
from rules.core.trees import map_leaves


@composite
def _detached(x: Any) -> Any:
    return map_leaves(detach, unboxed(x), is_framework_array)


@non_differentiable
def ignore_derivatives(x: Any) -> Any:
    """`x` as a constant, whatever structure its arrays are in. A function is called first."""
    return _detached(x() if inspect.isfunction(x) else x)

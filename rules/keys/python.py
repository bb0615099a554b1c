"""`math`, `operator` and the built-ins."""

import builtins
import math
import operator

from rules import base
from rules.backends.arrays import Numeric
from rules.core.composites import unboxed
from rules.core.definitions import elementwise
from rules.keys import add_keys
from rules.keys.shared import same


@elementwise(lambda y, x: 1)
def _as_complex(x: Numeric) -> complex:
    return complex(x)


def _pow(a: Numeric, b: Numeric, /) -> Numeric:
    """On Python numbers, a negative base to a fractional power is complex."""
    x, p = unboxed((a, b))
    if type(x) in (int, float) and type(p) is float and x < 0 and p % 1:
        return base.pow(_as_complex(a), b)
    return base.pow(a, b)


add_keys("math", math, same("sin cos exp log sqrt pow"))
add_keys("operator", operator, {"pow": _pow})
add_keys("builtins", builtins, {"pow": _pow})

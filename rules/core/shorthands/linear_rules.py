"""Both modes of a linear function, from its adjoint."""

from collections.abc import Callable
from typing import Any

from rules.backends import as_array, backend_of, kind
from rules.backends.arrays import LIBRARY, Numeric
from rules.core.dispatch.tables import table_of
from rules.core.values.spaces import ArraySpace
from rules.core.values.tangents import (
    Dots,
    Forward,
    MissingTangent,
    NoTangent,
    Reverse,
    is_zero,
)
from rules.core.values.trees import atoms


def _holds_floats(option: Any) -> bool:
    return any(LIBRARY[type(v)] and kind(v) in "fc" for v in atoms(option))


def linear_rule(f: Callable[..., Any], adjoint: Callable[..., Any]) -> None:
    """Register both rules of a function that is linear in its first argument.

    `adjoint(y_bar, x, *options, **keywords)` is the conjugate transpose. Its `x` has a shape, a
    dtype and a device but no values, so that the array can be freed. Differentiating one of the
    other arguments raises. JAX can transpose the function, as its iterative solvers do.
    """
    table = table_of(f)
    missing = MissingTangent(f"{table.name} has a linear rule, for its first argument only")

    def reverse(x: Numeric, /, *options: Any, **keywords: Any) -> Reverse:
        array = as_array(x)
        space = ArraySpace(array, backend_of(array))

        def pullback(y_bar: Any) -> tuple:
            others = [missing if _holds_floats(option) else NoTangent() for option in options]
            return NoTangent(), adjoint(y_bar, space, *options, **keywords), *others

        return f(x, *options, **keywords), pullback

    def forward(dots: Dots, x: Numeric, /, *options: Any, **keywords: Any) -> Forward:
        if any(_holds_floats(option) and not is_zero(d) for option, d in zip(options, dots[2:])):
            missing.refuse()
        y = f(x, *options, **keywords)
        return y, dots[1] if is_zero(dots[1]) else f(dots[1], *options, **keywords)

    reverse.__dict__["unread"] = 0, 1  # So `rrule` copies neither the result nor `x`.
    table.is_linear = True
    table.rrules.add(reverse, None, [adjoint])
    table.frules.add(forward, None)

"""`vjp` and `jvp`, by the tracer, torch or JAX as the arguments decide."""

import functools
from collections.abc import Sequence
from typing import Any

from rules.backends import is_complex
from rules.backends.arrays import Array
from rules.core.tracing.points import Function, Point, arranged, require_function
from rules.core.values.arguments import describe, is_floating, is_framework_array, is_numeric
from rules.core.values.copies import copied
from rules.core.values.nesting import replace
from rules.core.values.pullbacks import fit
from rules.core.values.spaces import space_of
from rules.core.values.tangents import is_zero
from rules.core.values.trees import Node, Slot, atoms, flatten, map_leaves, pytree_first, rebuild


def _parts(skeleton: Any, tangent: Any, moves: bool = False) -> dict[int, Any]:
    """The parts of a tangent that are not None or a symbolic zero, by the index of their leaf.

    If the tangent `moves` an argument, a part that would be ignored is refused.
    """
    if tangent is None or is_zero(tangent):
        return {}
    if type(skeleton) is Node:
        pairs = zip(skeleton.children, skeleton.layout.split_tangent(tangent))
        return {i: part for pair in pairs for i, part in _parts(*pair, moves).items()}
    if type(skeleton) is Slot:
        return {skeleton.index: tangent}
    if moves and any(map(is_floating, atoms(tangent))):
        raise TypeError(
            "an integer in a container is a setting. Give it None, or write 1.0 for 1 to move it."
        )
    return {}


class _Result:
    """The structure of what a function returns, around its floating arrays."""

    def flat(self, point: Point, y: Any) -> list[Array]:
        leaves: list[Any] = []
        self.skeleton = flatten(y, leaves, is_floating, open_=pytree_first)
        if not leaves:
            raise TypeError(f"{point.name}: the result, a {describe(y)}, holds no floating array")
        return [*map(point.placed, leaves)]

    def built(self, ys: Sequence[Array]) -> Any:
        """The result. Integer tensors are copied, which takes off `torch.func`'s wrappers."""
        y = rebuild(self.skeleton, ys)
        return map_leaves(copied, y, lambda x: is_framework_array(x) and not is_floating(x))


def vjp(f: Function, /, *xs: Any) -> tuple[Any, Function]:
    """`y = f(*xs)`, and the pullback, which maps a cotangent of `y` to a tuple with one per `x`.

    Arguments and result may be any structures, real or complex. A cotangent has the structure of
    its value, and may have None for zero. The pullback may be called many times.
    """
    require_function("vjp", f)
    if not xs:
        raise TypeError("vjp: expected the arguments of the function after it")
    point, result = Point("vjp", range(len(xs)), xs, {}), _Result()
    ys, pull = point.config.vjp(
        lambda arrays: result.flat(point, point.call(f, arrays)), point.inputs
    )
    spaces = [*map(space_of, ys)]

    def pullback(y_bar: Any) -> tuple[Any, ...]:
        parts = fit("vjp", "cotangent", lambda bar: _parts(result.skeleton, bar), y_bar)
        bars = [fit("vjp", "cotangent", s.accept, parts.get(i, 0.0)) for i, s in enumerate(spaces)]
        return point.arranged(pull(bars))

    return result.built(ys), pullback


def jvp(f: Function, xs: Sequence[Any], dots: Sequence[Any]) -> tuple[Any, Any]:
    """`y = f(*xs)`, and its tangent in the direction `dots`, which has a tangent for each `x`.

    Arguments and result may be any structures, real or complex. A tangent has the structure of its
    value, with None for what does not move.
    """
    require_function("jvp", f)
    if not all(isinstance(s, (tuple, list)) for s in (xs, dots)) or not 0 < len(xs) == len(dots):
        raise TypeError("jvp: expected two tuples of one length, as in `jvp(f, (x,), (x_dot,))`")
    places = [i for i, dot in enumerate(dots) if dot is not None] or [0]
    point, result, parts = Point("jvp", places, xs, {}, dots), _Result(), dict[int, Any]()
    for i, skeleton, conversion in zip(places, point.skeletons, point.conversions):
        dot = conversion.inward(dots[i]) if conversion and dots[i] is not None else dots[i]
        parts |= fit("jvp", "tangent", functools.partial(_parts, skeleton, moves=True), dot)
    moving, tangents = [*(parts := parts or {0: 0.0})], []
    for i, dot in parts.items():
        if is_numeric(dot) and is_complex(dot) and not is_complex(point.inputs[i]):
            raise TypeError("jvp: a real argument cannot have a complex tangent")
        tangents.append(copied(fit("jvp", "tangent", space_of(point.inputs[i]).accept, dot)))
    ys, y_dots = point.config.jvp(
        lambda arrays: result.flat(point, point.call(f, replace(point.inputs, moving, arrays))),
        [point.inputs[i] for i in moving],
        tangents,
    )
    return result.built(ys), arranged(result.skeleton, y_dots)

"""What an adapter sees: a function from a flat list of arrays to a flat list of arrays."""

from collections.abc import Callable, Sequence
from typing import Any

from rules.backends.arrays import Array
from rules.core.arguments import is_framework_array
from rules.core.registry import ProjectedPullback, option_error, run_frule, run_rrule
from rules.core.tables import Table
from rules.core.tangents import AbstractZero, MissingTangent, NoTangent, ZeroTangent, unthunk
from rules.core.trees import Node, Slot, flatten, rebuild


def nest(skeleton: Any, tangents: Sequence[Any]) -> Any:
    """Arrange flat tangents, in which None is zero, as the skeleton is arranged."""
    if type(skeleton) is Slot:
        tangent = tangents[skeleton.index]
        return ZeroTangent() if tangent is None else tangent
    if type(skeleton) is Node:
        return skeleton.layout.build_tangent([nest(c, tangents) for c in skeleton.children])
    return ZeroTangent()


def _is_wanted(skeleton: Any, wanted: Sequence[bool]) -> bool:
    if type(skeleton) is Slot:
        return wanted[skeleton.index]
    return type(skeleton) is Node and any(_is_wanted(c, wanted) for c in skeleton.children)


def unnest(skeleton: Any, tangent: Any, wanted: Sequence[bool], flat: list[Any]) -> None:
    """The reverse of `nest`, into `flat`. A thunk is forced only if a leaf below it is wanted."""
    if not _is_wanted(skeleton, wanted):
        return
    tangent = unthunk(tangent)
    if isinstance(tangent, AbstractZero):
        return
    if type(tangent) is MissingTangent:
        tangent.refuse()
    if type(skeleton) is Slot:
        flat[skeleton.index] = tangent
    else:
        for child, part in zip(skeleton.children, skeleton.layout.split_tangent(tangent)):
            unnest(child, part, wanted, flat)


class Call:
    """One call of a primitive, minus its arrays. In every list of tangents, None is zero.

    `output` is the skeleton of the result, and is known once any method has run the function.
    """

    __slots__ = ("args", "kernel", "kwargs", "output", "table")
    is_output = staticmethod(is_framework_array)

    def __init__(
        self, table: Table, kernel: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]
    ) -> None:
        self.table = table
        self.kernel = kernel
        self.args = args
        self.kwargs = kwargs

    def _arguments(self, arrays: Sequence[Array]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        kwargs = self.kwargs and {k: rebuild(v, arrays) for k, v in self.kwargs.items()}
        return tuple([rebuild(a, arrays) for a in self.args]), kwargs

    def _outputs(self, y: Any) -> list[Array]:
        outputs: list[Array] = []
        self.output = flatten(y, outputs, self.is_output)
        return outputs

    def _refuse_settings(self, moving: Sequence[bool]) -> None:
        for name, skeleton in self.kwargs.items():
            if _is_wanted(skeleton, moving) and name not in self.table.parameters.known:
                raise TypeError(
                    f"{self.table.name}: the keyword-only argument {name!r} is being "
                    "differentiated, but only positional parameters have derivatives"
                )
        for i in self.table.parameters.options if self.table.has_methods else ():
            if i < len(self.args) and _is_wanted(self.args[i], moving):
                raise option_error(self.table, i)

    def primal(self, arrays: Sequence[Array]) -> list[Array]:
        """The outputs."""
        args, kwargs = self._arguments(arrays)
        return self._outputs(self.kernel(*args, **kwargs))

    def rrule(self, arrays: Sequence[Array]) -> tuple[list[Array], ProjectedPullback]:
        """The outputs, and a pullback to hand to `pull`."""
        y, pullback = run_rrule(self.table, *self._arguments(arrays))
        return self._outputs(y), pullback

    def pull(
        self, pullback: ProjectedPullback, cotangents: Sequence[Any], wanted: Sequence[bool]
    ) -> list[Any]:
        """The cotangents of the arrays that are `wanted`."""
        self._refuse_settings(wanted)
        bars = pullback(nest(self.output, cotangents), lazy=True)
        flat = [None] * len(wanted)
        for skeleton, bar in zip(self.args, bars[1:]):
            unnest(skeleton, bar, wanted, flat)
        return flat

    def push(self, arrays: Sequence[Array], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The outputs and their tangents."""
        self._refuse_settings([t is not None for t in tangents])
        dots = (NoTangent(), *[nest(skeleton, tangents) for skeleton in self.args])
        y, y_dot = run_frule(self.table, dots, *self._arguments(arrays))
        outputs = self._outputs(y)
        flat = [None] * len(outputs)
        unnest(self.output, y_dot, [True] * len(outputs), flat)
        return outputs, flat

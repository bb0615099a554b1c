"""Converting between a container's tangent and a flat list with one tangent per array.

In the flat list, None is zero. A skeleton, as `trees.flatten` returns it, gives the structure.
"""

from collections.abc import Sequence
from typing import Any

from rules.backends.arrays import LIBRARY
from rules.core.values.tangents import AbstractZero, MissingTangent, Thunk, ZeroTangent, unthunk
from rules.core.values.trees import Node, Slot


def nest(skeleton: Any, tangents: Sequence[Any]) -> Any:
    """Arrange flat tangents as the skeleton is arranged."""
    if type(skeleton) is Slot:
        tangent = tangents[skeleton.index]
        return ZeroTangent() if tangent is None else tangent
    if type(skeleton) is Node:
        return skeleton.layout.build_tangent([nest(c, tangents) for c in skeleton.children])
    return ZeroTangent()


def is_wanted(skeleton: Any, wanted: Sequence[bool]) -> bool:
    """Whether the skeleton has a leaf whose flag in `wanted` is set."""
    if type(skeleton) is Slot:
        return wanted[skeleton.index]
    return type(skeleton) is Node and any(is_wanted(c, wanted) for c in skeleton.children)


def unnest(skeleton: Any, tangent: Any, wanted: Sequence[bool], flat: list[Any]) -> None:
    """The reverse of `nest`, into `flat`. A thunk is forced only if a leaf below it is wanted."""
    if type(skeleton) is not Node or type(tangent) in (Thunk, MissingTangent):
        if not is_wanted(skeleton, wanted):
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
            if type(child) is not Slot or not LIBRARY[type(part)]:
                unnest(child, part, wanted, flat)
            elif wanted[child.index]:
                flat[child.index] = part


def spread(skeletons: Sequence[Any], tangents: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
    """The flat list of the tangents of several values, whose skeletons share one list of leaves."""
    flat = [None] * len(wanted)
    for skeleton, tangent in zip(skeletons, tangents):
        unnest(skeleton, tangent, wanted, flat)
    return flat


def replace(values: Sequence[Any], positions: Sequence[int], new: Sequence[Any]) -> list[Any]:
    values = list(values)
    for position, value in zip(positions, new):
        values[position] = value
    return values

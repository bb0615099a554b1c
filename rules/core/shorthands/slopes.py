"""Applying what a partial of an elementwise function returns to a tangent or a cotangent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rules.backends import conj
from rules.backends.arrays import Array
from rules.core.dispatch.tables import table_of
from rules.core.shorthands.chain_rule import Undefined, rescale, scale
from rules.core.shorthands.partials import Map
from rules.core.values.tangents import (
    AbstractZero,
    MissingTangent,
)

SEQUENCES = tuple, list
_NO_SLOPES = AbstractZero, MissingTangent, *SEQUENCES


class Over(NamedTuple):
    """The partial factor * numerator / divisor, where the factor is a real constant.

    Dividing the tangent saves a pass, and cannot overflow before the product.
    """

    divisor: Array
    numerator: Array | None = None
    factor: float = 1


def count_error(f: Any, results: int, r: Any) -> TypeError:
    given = len(r) if is_sequence(r) else 1
    return TypeError(
        f"{table_of(f).name}: scalar_rule needs one partial for each result, in a tuple if there "
        f"are several, but got {given} for {results}"
    )


def is_sequence(r: Any) -> bool:
    return isinstance(r, SEQUENCES) and type(r) not in (Over, Map)


def _no_slope(f: Any, r: Any) -> Any:
    if isinstance(r, SEQUENCES):
        raise count_error(f, 1, r)
    return r


def push(f: Any, r: Any, dot: Array, undefined: Undefined) -> Any:
    if type(r) is Over:
        return rescale(dot, r.numerator, r.divisor, r.factor, undefined)
    if type(r) is Map:
        return r.push(dot)
    if type(r) is MissingTangent:
        r.refuse()
    return _no_slope(f, r) if isinstance(r, _NO_SLOPES) else scale(dot, r, None, undefined)


def pull(f: Any, r: Any, y_bar: Array, kept: Sequence[Any] | None, undefined: Undefined) -> Any:
    if type(r) is np.ndarray and r.dtype.kind == "f":
        return scale(y_bar, r, kept, undefined)
    if type(r) is Over:
        return rescale(y_bar, conj(r.numerator), conj(r.divisor), r.factor, undefined)
    if type(r) is Map:
        return (r.pull or r.push)(y_bar)
    if isinstance(r, _NO_SLOPES):
        return _no_slope(f, r)
    return scale(y_bar, conj(r), kept, undefined)

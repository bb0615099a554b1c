"""Reading the tangents and the cotangent that a user gives the checker."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rules.authoring import Array, Numeric, is_zero
from rules.backends import backend_of
from rules.core.values.arguments import describe, is_numeric
from rules.core.values.sparse_tensors import is_sparse_tensor
from rules.core.values.tangents import unthunk
from rules.core.values.trees import Node, Slot, atoms
from rules.testing.differences import size


def _fitted(vector: Any, x: Numeric) -> Array:
    if not is_numeric(vector) or is_sparse_tensor(vector):
        raise ValueError(f"expected a dense array or a number, not this {describe(vector)}")
    vector = backend_of(vector).to_numpy(vector)
    if vector.shape != np.shape(x):
        raise ValueError(f"shape {vector.shape} does not fit a value of shape {(*np.shape(x),)}")
    is_complex = backend_of(x).to_numpy(x).dtype.kind == "c"
    if vector.dtype.kind == "c" and not is_complex:
        raise ValueError("it is complex, but its value is real")
    if not np.isfinite(vector := vector.astype(complex if is_complex else float)).all():
        raise ValueError("it is not finite")
    return vector


def per_leaf(what: str, skeleton: Any, leaves: Sequence[Numeric], vector: Any) -> list[Any]:
    """The part of `vector` for each of a value's leaves, in NumPy doubles. None is zero."""
    flat: list[Any] = [None] * len(leaves)

    def visit(skeleton: Any, part: Any) -> None:
        if (part := unthunk(part)) is None or is_zero(part):
            return
        if type(skeleton) is Slot:
            flat[skeleton.index] = _fitted(part, leaves[skeleton.index])
        elif type(skeleton) is Node:
            for pair in zip(skeleton.children, skeleton.layout.split_tangent(part)):
                visit(*pair)
        elif not leaves and any(is_numeric(v) or hasattr(v, "shape") for v in atoms(part)):
            raise ValueError("its value is not perturbed, so it must be None")

    try:
        visit(skeleton, vector)
    except (TypeError, ValueError) as error:
        raise ValueError(f"check_rule: wrong {what}: {error}") from None
    return flat


def near_one(vectors: Sequence[Any]) -> list[Any]:
    """The vectors, scaled by a power of two if they are far from 1, as the tolerances assume."""
    exponent = np.frexp(max((size(v) for v in vectors if v is not None), default=0))[1]
    return [v if v is None or abs(exponent) < 5 else np.asarray(v / 2.0**exponent) for v in vectors]


def with_leaves(skeleton: Any, parts: Sequence[Any]) -> Any:
    """The skeleton with `parts`, which are other slots or constants, in the places of its slots."""
    if type(skeleton) is Node:
        return Node(skeleton.layout, [with_leaves(child, parts) for child in skeleton.children])
    return parts[skeleton.index] if type(skeleton) is Slot else skeleton

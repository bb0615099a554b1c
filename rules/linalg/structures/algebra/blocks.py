"""`block` of parts among which one is a structure or a library's sparse matrix."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rules import base
from rules._internal import Conversion, NoRuleError, Tangent, conversion_of, describe, lookup
from rules.authoring import Array, is_zero, unthunk, untraced
from rules.linalg.structures.algebra.sparse import as_sparse, known_pattern
from rules.linalg.structures.conversions import is_array, one_like
from rules.linalg.structures.sparse import PaddedSparse, Sparse, pattern
from rules.linalg.structures.structure import Structure, batch_of, require_batches


@dataclass(frozen=True, eq=False)
class Blocks:
    """The argument of `block`, in a type of its own, since dispatch does not look into lists."""

    parts: Any


def _is_list(x: Any) -> bool:
    return isinstance(x, (list, tuple))


def _conversions(parts: Any) -> Any:
    """The same nest of lists, with a `Conversion` or None for each part."""
    return [*map(_conversions, parts)] if _is_list(parts) else conversion_of(parts)


def _has_structure(parts: Any) -> bool:
    return any(map(_has_structure, parts)) if _is_list(parts) else isinstance(parts, Structure)


def _mapped(f: Any, found: Any, parts: Any) -> Any:
    """The parts, or their tangents, with `f(conversion, part)` where there is a conversion."""
    if found is None:
        return parts
    if isinstance(found, Conversion):
        return f(found, parts)
    if is_zero(parts := unthunk(parts)):
        return parts
    return type(parts)(map(functools.partial(_mapped, f), found, parts))


def _as_blocks(given: Any) -> Conversion | None:
    found = _conversions(given)
    if not _has_structure(parts := _mapped(lambda c, _: c.value, found, given)):
        return None

    def inward(dot: Any) -> Tangent:
        return Tangent(parts=_mapped(lambda c, d: d if is_zero(d) else c.inward(d), found, dot))

    def outward(bar: Any) -> Any:
        return _mapped(
            lambda c, b: c.outward(unthunk(b)), found, bar if is_zero(bar) else bar.parts
        )

    return Conversion(Blocks(parts), inward, outward)


def _as_rows(parts: Any) -> list[Sequence[Any]]:
    rows = parts if _is_list(parts) else [parts]
    rows = rows if any(map(_is_list, rows)) else [rows]
    if not all(_is_list(row) and row and not any(map(_is_list, row)) for row in rows):
        raise ValueError("block: sparse parts must be in a list of rows, each a list of parts")
    return [*rows]


def _part(x: Any, parts: Any) -> Sparse | None:
    """x as a `Sparse`, or None for zeros whose shape its neighbours give."""
    if x is None or (type(x) in (int, float) and x == 0):
        return None
    if isinstance(untraced(x), (int, float, complex)):
        x = base.multiply(one_like(parts), x)
    if not (is_array(x) or isinstance(x, Structure)):
        raise TypeError(f"block: each part must be a matrix, a number or None, not {describe(x)}")
    if is_array(x) and x.ndim < 2:
        x = base.reshape(x, (*[1] * (2 - x.ndim), *x.shape))
    if isinstance(x, np.ndarray):  # It has no derivative, so its zeros need no place.
        rows, columns = np.nonzero(np.any(x, axis=tuple(range(x.ndim - 2))))
        return Sparse(x[..., rows, columns], rows, columns, x.shape[-2:])
    try:
        return as_sparse(x)
    except NoRuleError as error:
        raise NoRuleError(f"block: {error}") from None


def _length(line: Sequence[Sparse | None], axis: int, where: str) -> int:
    """The length along this axis that the parts in a row or a column have in common."""
    if not (shapes := [A.shape for A in line if A is not None]):
        raise ValueError(f"block: {where} has only zeros of unknown shape")
    if other := next((s for s in shapes if s[axis] != shapes[0][axis]), None):
        raise ValueError(f"block: the shapes {shapes[0]} and {other} in {where} do not fit")
    return shapes[0][axis]


def _laid_out(rows: list[list[Sparse | None]]) -> tuple[list[tuple[Sparse, int, int]], int, int]:
    """Each part with the row and the column where it starts, and then the whole shape."""
    placed, top, shapes = [], 0, []
    for r, row in enumerate(rows):
        height, left = _length(row, -2, f"row {r}"), 0
        for c, A in enumerate(row):
            if A is None:
                column = [other[c] for other in rows if len(other) == len(row)]
                left += _length(column, -1, f"column {c}")
            else:
                placed.append((A, top, left))
                left += A.shape[-1]
        shapes.append((height, left))
        if left != shapes[0][1]:
            raise ValueError(f"block: rows of shapes {shapes[0]} and {shapes[-1]} do not fit")
        top += height
    return placed, top, shapes[0][1]


def _indices(A: Sparse, top: int, left: int) -> tuple[Array, Array]:
    if known := known_pattern(A):
        return known[0].astype(np.intp) + top, known[1].astype(np.intp) + left
    rows, columns = pattern(A)
    return rows + top, columns + left


@base.block.register
def _(arrays: Blocks) -> Sparse:
    rows = [[_part(x, arrays.parts) for x in row] for row in _as_rows(arrays.parts)]
    placed, m, n = _laid_out(rows)
    parts = [A for A, _, _ in placed]
    require_batches("block", *[A.shape for A in parts])
    batch = batch_of("block", *[A.shape[:-2] for A in parts])
    values = base.concat([base.broadcast_to(A.values, (*batch, len(A.rows))) for A in parts], -1)
    i, j = map(base.concat, zip(*[_indices(*place) for place in placed]))
    if not any(isinstance(A, PaddedSparse) for A in parts):
        return Sparse(values, i, j, (m, n))
    flags = [untraced(getattr(A, "is_entry", np.ones(len(A.rows), bool))) for A in parts]
    return PaddedSparse(values, i, j, (m, n), base.concat(flags))


_TABLE: Any = lookup(base.block)
_TABLE.converts_arguments, _TABLE.conversion_of = True, _as_blocks

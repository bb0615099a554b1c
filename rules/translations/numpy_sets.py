"""Translations of `np.unique` and the set functions.

Equal entries that are merged into one share its derivative evenly, as they do in `max`.
"""

from typing import Any

import numpy as np

from rules import base
from rules.authoring import Array, Option, is_complex, untraced
from rules.translations import Translation, Translations, uncovered
from rules.translations.numpy_like import ravel
from rules.translations.numpy_results import derivative_of, floats


def _merged(a: Array, groups: Array) -> Array:
    """One row of `a` for each group of equal rows. `groups` numbers them from 0."""
    if is_complex(untraced(a)):
        return base.complex(_merged(base.real(a), groups), _merged(base.imag(a), groups))
    sizes, members = np.bincount(groups), np.argsort(groups)
    starts = np.cumsum(sizes) - sizes
    # The groups of one size form a block, whose `max` has the conventions for ties.
    blocks = [members[starts[sizes == n, None] + np.arange(n)] for n in np.unique(sizes)]
    by_size = base.concat([base.max(base.take(a, block, 0), axis=1) for block in blocks])
    return base.take(by_size, np.argsort(np.argsort(sizes, stable=True)), 0)


def _drawn_from(y: Any, *arrays: Any) -> Any:
    """The values `y`, or the first of several results, as entries of these arrays."""
    if isinstance(y, tuple):
        return (_drawn_from(y[0], *arrays),)
    if not y.size:
        return None
    entries = base.concat([ravel(floats(a)) for a in arrays])
    distinct, groups = np.unique(untraced(entries), return_inverse=True)
    return base.take(_merged(entries, groups), np.searchsorted(distinct[:-1], y))


@derivative_of(np.unique)
def _unique(
    y: Any,
    ar: Any,
    return_index: Option = False,
    return_inverse: Option = False,
    return_counts: Option = False,
    axis: Option = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    if axis is None or (ar := floats(ar)).ndim == 1:
        return _drawn_from(y, ar)
    if not sorted:
        uncovered("np.unique", axis=axis, sorted=sorted)
    if not ar.size:
        return None
    groups = np.unique(untraced(ar), return_inverse=True, axis=axis)[1].ravel()
    rows = base.moveaxis(_merged(base.moveaxis(ar, axis, 0), groups), 0, axis)
    return (rows,) if isinstance(y, tuple) else rows


def _unique_as(f: Any) -> Translation:
    return derivative_of(f)(lambda y, x: _drawn_from(y, x))


@derivative_of(np.intersect1d)
def _intersect1d(
    y: Any, ar1: Any, ar2: Any, assume_unique: Option = False, return_indices: Option = False
) -> Any:
    return _drawn_from(y, ar1, ar2)


@derivative_of(np.setxor1d)
def _setxor1d(y: Array, ar1: Any, ar2: Any, assume_unique: Option = False) -> Array:
    return _drawn_from(y, ar1, ar2)


@derivative_of(np.setdiff1d)
def _setdiff1d(y: Array, ar1: Any, ar2: Any, assume_unique: Option = False) -> Array:
    return _drawn_from(y, ar1)


@derivative_of(np.sort_complex)
def _sort_complex(y: Array, a: Any) -> Array:
    if not y.size:
        return None
    a, is_new = floats(a), np.ones(y.shape, bool)
    is_new[..., 1:] = y[..., 1:] != y[..., :-1]
    runs = np.cumsum(is_new) - 1
    return base.take(_merged(ravel(base.take_along_axis(a, np.argsort(untraced(a)))), runs), runs)


FUNCTIONS: Translations = {
    "unique": _unique,
    "unique_all": _unique_as(np.unique_all),
    "unique_counts": _unique_as(np.unique_counts),
    "unique_inverse": _unique_as(np.unique_inverse),
    "unique_values": _unique_as(np.unique_values),
    "union1d": derivative_of(np.union1d)(lambda y, ar1, ar2: _drawn_from(y, ar1, ar2)),
    "intersect1d": _intersect1d,
    "setxor1d": _setxor1d,
    "setdiff1d": _setdiff1d,
    "sort_complex": _sort_complex,
}

"""Registers the translations of JAX's functions."""

import functools
import inspect
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
import numpy as np

from rules import base, special
from rules.authoring import Array, Axes, Numeric, Option, elementwise, kind, untraced
from rules.translations import (
    Translation,
    Translations,
    add_constants,
    add_translations,
    jax_linalg,
    log_sums,
    same,
    uncovered,
)
from rules.translations.numpy_like import CONSTANTS, FFT, FUNCTIONS, along, as_dtype
from rules.translations.scipy_like import SPECIAL


@elementwise(lambda y, x: 1)
def _as_jax(x: Numeric) -> Array:
    return jnp.asarray(x)


def _full(shape: Option, fill_value: Numeric, dtype: Any = None) -> Array:
    return base.full(shape, as_dtype(_as_jax(fill_value), dtype))


def _filled(y: Array, indices: Array, length: int, places: tuple[int, ...]) -> Array:
    """`y`, with what JAX reads at an index that is out of range, and no derivative there."""
    dtype, family = y.dtype, kind(untraced(y))
    if family == "i":
        fill = jnp.iinfo(dtype).min or jnp.iinfo(dtype).max
    else:
        fill = True if family == "b" else np.nan
    inside = jnp.take(jnp.ones(length, bool), indices, fill_value=False)
    return base.where(inside.reshape(places), y, np.array(fill, dtype))


def _take(a: Array, indices: Option, axis: Option = None) -> Array:
    (a, axis), indices = along(a, axis), jnp.asarray(indices)
    y = base.take(a, indices, axis=axis)
    later = (1,) * (a.ndim - 1 - axis % a.ndim)
    return _filled(y, indices, a.shape[axis], (1,) * (axis % a.ndim) + indices.shape + later)


def _take_along_axis(arr: Array, indices: Option, axis: Option = -1) -> Array:
    (arr, axis), indices = along(arr, axis), jnp.asarray(indices)
    y = base.take_along_axis(arr, indices, axis=axis)
    return _filled(y, indices, arr.shape[axis], indices.shape)


def _atan2(x1: Numeric, x2: Numeric, /) -> Array:
    if "c" in map(kind, untraced((x1, x2))):
        uncovered("jnp.atan2", dtype="complex")
    return base.atan2(x1, x2)


def _cumulative_prod(
    x: Numeric, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """JAX casts first, even if that truncates."""
    x = as_dtype(x, dtype)
    return base.cumulative_prod(x, axis=axis, dtype=dtype, include_initial=include_initial)


def _cumprod(a: Numeric, axis: int | None = None, dtype: Any = None) -> Array:
    a, axis = along(a, axis)
    return _cumulative_prod(a, axis=axis, dtype=dtype)


def _logsumexp(
    a: Numeric,
    axis: Axes = None,
    b: Numeric | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
    where: Any = None,
) -> Array:
    return log_sums.logsumexp(a, axis, b, keepdims, return_sign, where)


def _softmax(x: Array, axis: Axes = -1, where: Any = None) -> Array:
    return log_sums.normalized(special.softmax, x, axis, where)


def _log_softmax(x: Array, axis: Axes = -1, where: Any = None) -> Array:
    return log_sums.normalized(special.log_softmax, x, axis, where)


def _in_single(f: Translation) -> Translation:
    @functools.wraps(f)
    def translation(a: Array, *args: Any, **kwargs: Any) -> Array:
        return f(jax_linalg.at_least_single(a), *args, **kwargs)

    return translation


def _reduction(f: Translation) -> Translation:
    """`f` with JAX's options: `axis` may be an array, and a traced correction is refused."""
    signature = inspect.signature(f)

    @functools.wraps(f)
    def translation(*args: Any, **kwargs: Any) -> Array:
        given = signature.bind(*args, **kwargs).arguments
        for name in "ddof", "correction":
            if isinstance(given.get(name), jax.Array):
                uncovered("jnp.var", **{name: given[name]})
        if isinstance(given.get("axis"), np.ndarray):
            given["axis"] = given["axis"].tolist()
        return f(**given)

    return translation


_REDUCTIONS = {name: _reduction(FUNCTIONS[name]) for name in ("prod", "var", "std")}
_LOGSUMEXP = {"logsumexp": _reduction(_logsumexp)}
_TO_REAL = {name: _in_single(FFT[name]) for name in ("hfft", "irfft", "irfft2", "irfftn")}
_OWN: Translations = {
    "atan2 arctan2": _atan2,
    "clip": base.clip,
    "cumprod": _cumprod,
    "cumulative_prod": _cumulative_prod,
    "full": _full,
    "take": _take,
    "take_along_axis": _take_along_axis,
}

add_translations("jnp", jnp, _OWN, _REDUCTIONS, FUNCTIONS, jax_linalg.FUNCTIONS)
add_translations("jnp.fft", jnp.fft, _TO_REAL, FFT)
add_translations("jnp.linalg", jnp.linalg, jax_linalg.LINALG)
add_translations("jax.scipy.linalg", jax.scipy.linalg, jax_linalg.SCIPY)
add_translations("jax.scipy.special", jax.scipy.special, _LOGSUMEXP, SPECIAL)
add_translations(
    "jax.nn",
    jax.nn,
    same(special, "sigmoid=expit log_sigmoid=log_expit softplus"),
    {"softmax": _softmax, "log_softmax": _log_softmax},
    _LOGSUMEXP,
)
add_translations("jax.lax", jax.lax, same(base, "rsqrt complex"))
add_translations("jax.lax.linalg", jax.lax.linalg, jax_linalg.LAX)
add_constants("jnp", jnp, CONSTANTS)

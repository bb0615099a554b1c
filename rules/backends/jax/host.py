"""Calling NumPy code from JAX."""

import functools
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rules.backends.arrays import Array
from rules.backends.jax.control import vary, varying_axes
from rules.backends.jax.private import (
    Primitive,
    ShapedArray,
    Tracer,
    ad,
    batching,
    buffer_callback,
    is_for_export,
    mlir,
    sees_one_device,
)

Arrays = Sequence[Array]
Run = Callable[..., Arrays]
Specs = tuple[jax.ShapeDtypeStruct, ...]


def _words(dtype: Any) -> int:
    """Into how many 32-bit words `_by_words` splits an entry, or 0 if it need not be split."""
    return dtype.itemsize // 4 if dtype.itemsize > (8 if dtype.kind == "c" else 4) else 0


def _split(x: Array) -> Array:
    if not _words(x.dtype):
        return x
    parts = jnp.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x
    return jax.lax.bitcast_convert_type(parts, np.uint32).reshape(*x.shape, _words(x.dtype))


def _joined(words: Array, dtype: Any) -> Array:
    if not _words(dtype):
        return words
    if dtype.kind != "c":
        return jax.lax.bitcast_convert_type(words, dtype)
    return jax.lax.complex(*[_joined(w, np.dtype(float)) for w in jnp.split(words, 2, -1)])


def _by_words(run: Run, specs: Specs, *arrays: Array) -> Arrays:
    """`pure_callback`, without losing 64-bit precision.

    JAX rounds a callback's arrays to 32 bits on a thread that is outside `jax.enable_x64`. So wider
    entries are passed as 32-bit words, along a new last axis.
    """
    dtypes = [x.dtype for x in arrays]

    def on_words(*xs: Array) -> Arrays:
        given = [
            np.ascontiguousarray(x).view(d)[..., 0] if _words(d) else x for x, d in zip(xs, dtypes)
        ]
        return [
            np.ascontiguousarray(y[..., None]).view(np.uint32) if _words(y.dtype) else y
            for y in run(*given)
        ]

    likes = [
        jax.ShapeDtypeStruct((*y.shape, _words(y.dtype)), np.uint32) if _words(y.dtype) else y
        for y in specs
    ]
    ys = jax.pure_callback(on_words, likes, *map(_split, arrays))
    return [_joined(y, spec.dtype) for y, spec in zip(ys, specs)]


def _copier(dtype: Any) -> Callable[[Array], Array]:
    """How a NumPy array of this dtype is copied for a function, which may change or keep it."""
    if dtype == jnp.bfloat16:
        return operator.methodcaller("astype", np.float32)
    return np.ndarray.copy


def _filler(f: Run, arrays: Arrays, has_x64: bool) -> Callable[..., None]:
    """A function that writes `f` of copies of its inputs, which are like `arrays`, to `outputs`.

    Its signature is that of `buffer_callback`, whose buffers must not reach `f`.
    """
    copiers = [_copier(x.dtype) for x in arrays]

    def fill(context: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        copies = map(operator.call, copiers, map(np.asarray, inputs))
        if jax.enable_x64.value == has_x64:
            ys = f(*copies)
        else:
            with jax.enable_x64(has_x64):
                ys = f(*copies)
        for output, y in zip(map(np.asarray, outputs), map(np.asarray, ys), strict=True):
            if y.shape != output.shape:
                raise ValueError(f"a host call gave shape {y.shape}, and not {output.shape}")
            output[...] = y

    return fill


def _filled(fill: Callable[..., None], specs: Specs, *xs: Array) -> Arrays:
    outputs = [np.empty(y.shape, y.dtype) for y in specs]
    fill(None, outputs, *xs)
    return outputs


def _at_once(*arrays: Array, f: Run, specs: Specs, has_x64: bool) -> Arrays:
    """The call outside `jit`, where a callback would be compiled anew each time."""
    homes = [
        x.device for x in arrays if getattr(x, "committed", 0) and isinstance(x.device, jax.Device)
    ]
    ys = _filled(_filler(f, arrays, has_x64), specs, *arrays)
    return jax.device_put(ys, homes[0] if homes else None)


def _by_copies(*arrays: Array, f: Run, specs: Specs, has_x64: bool) -> Arrays:
    """The call by `pure_callback`, which gathers the arrays from any devices to one host."""
    run = functools.partial(_filled, _filler(f, arrays, has_x64), specs)
    if has_x64 and not jax.enable_x64.get_global():
        return _by_words(run, specs, *arrays)
    return jax.pure_callback(run, specs, *arrays)


def _in_place(*arrays: Array, f: Run, specs: Specs, has_x64: bool) -> Arrays:
    """The call by `buffer_callback`, which hands over XLA's own memory."""
    return buffer_callback(_filler(f, arrays, has_x64), specs)(*arrays)


def _not_exportable(f: Run) -> NotImplementedError:
    name = getattr(f, "__qualname__", "<unnamed>")
    return NotImplementedError(
        f"jax.export cannot take {'this program' if '<' in name else name}, which computes on the "
        "host: an exported program cannot call Python. The host runs most Bessel functions, "
        "betaincinv, gammaincinv, hyp1f1, hyp2f1, the Riccati solvers, banded and sparse "
        "factorizations, a host_solver, the Schur form off the CPU, and a host primitive that has "
        "no kernel and rules for JaxArray."
    )


def _lowering(ctx: Any, *operands: Any, on_cpu: bool = False, **params: Any) -> Any:
    if is_for_export(ctx):
        raise _not_exportable(params["f"])
    # `buffer_callback` hands over a device's own memory, and every device would run it.
    call = _in_place if on_cpu and sees_one_device(ctx) else _by_copies
    with jax.enable_x64(params["has_x64"]):
        return mlir.lower_fun(functools.partial(call, **params))(ctx, *operands)


def _batched(arrays: Arrays, dims: Sequence[Any], *, specs: Specs, **params: Any) -> Any:
    size = next(x.shape[d] for x, d in zip(arrays, dims) if d is not None)
    arrays = [
        jnp.expand_dims(x, 0) if d is None else jnp.moveaxis(x, d, 0) for x, d in zip(arrays, dims)
    ]
    specs = tuple(jax.ShapeDtypeStruct((size, *y.shape), y.dtype) for y in specs)
    return host_callback_p.bind(*arrays, specs=specs, **params), [0] * len(specs)


def _no_derivative(*args: Any, **params: Any) -> Any:
    raise ValueError("a function that runs on the host has no derivative but by its rules")


host_callback_p = Primitive("host_callback")
host_callback_p.multiple_results = True
host_callback_p.def_impl(_at_once)
host_callback_p.def_abstract_eval(
    lambda *_, specs, **params: [ShapedArray(y.shape, y.dtype) for y in specs]
)
ad.primitive_jvps[host_callback_p] = ad.primitive_transposes[host_callback_p] = _no_derivative
batching.primitive_batchers[host_callback_p] = _batched
# Each callback needs a channel of its own on a TPU, so its lowering is not shared.
mlir.register_lowering(host_callback_p, _lowering, cacheable=False)
mlir.register_lowering(
    host_callback_p, functools.partial(_lowering, on_cpu=True), "cpu", cacheable=False
)


def call_on_host(f: Run, likes: Sequence[Any], arrays: Arrays) -> Arrays:
    specs = [jax.ShapeDtypeStruct(y.shape, jax.dtypes.canonicalize_dtype(y.dtype)) for y in likes]
    params: Any = {"f": f, "specs": tuple(specs), "has_x64": jax.enable_x64.value}
    if not any(isinstance(x, Tracer) for x in arrays):
        return _at_once(*arrays, **params)
    axes = frozenset().union(*(varying_axes(jax.typeof(x)) for x in arrays))
    return [vary(y, axes) for y in host_callback_p.bind(*arrays, **params)]


def tie(x: Array, value: list[Any]) -> bool:
    if isinstance(x, Tracer):
        return False
    weakref.finalize(x, value.clear)
    return True

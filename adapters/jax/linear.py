"""A linear JAX primitive, given by a map and its transpose.

`jax.custom_derivatives.linear_call` would serve, but has no batching rule.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from rules.adapting import Array, Call, Slot, replace
from rules.backends.jax.private import Primitive, ad, batching, mlir, unmapped_aval

Arrays = Sequence[Array]
Map = Callable[[Arrays, Arrays], Arrays]


def jvp_of_nonzero(f: Callable[[Arrays], Arrays], primals: Arrays, tangents: Arrays) -> Any:
    live = [i for i, t in enumerate(tangents) if type(t) is not ad.Zero]
    return jax.jvp(
        lambda *xs: list(f(replace(primals, live, xs))),
        [primals[i] for i in live],
        [tangents[i] for i in live],
    )


_linear = Primitive("chainrules_linear")
_linear.multiple_results = True


def linear(push: Map, pull: Map, residuals: Arrays, tangents: Arrays, avals: Sequence[Any]) -> Any:
    """Evaluates as `push(residuals, tangents)`, transposes as `pull(residuals, cotangents)`."""
    return _linear.bind(
        *residuals, *tangents, push=push, pull=pull, split=len(residuals), avals=tuple(avals)
    )


def transposed(call: Call, f: Callable[..., Arrays], cotangents: Arrays, arrays: Arrays) -> Any:
    """The transpose rule of `f`, which computes `call`, if that has a linear rule.

    The pullback of a linear function is its transpose at any point, so we take it at zero.
    """
    unknown = [i for i, x in enumerate(arrays) if ad.is_undefined_primal(x)]
    if not (call.table.is_linear and type(call.args[0]) is Slot and unknown == [0]):
        raise NotImplementedError(
            f"{call.table.name}: JAX can transpose a function only if it has a `linear_rule`, and "
            "only in its first argument. Use `jax.vjp`."
        )
    aval = arrays[0].aval

    def pull(others: Arrays, vectors: Arrays) -> Arrays:
        return f(ad.zeros_like_aval(aval) if vectors[0] is None else vectors[0], *others)

    def push(others: Arrays, vectors: Arrays) -> Arrays:
        return jax.vjp(lambda x: [*f(x, *others)], ad.zeros_like_aval(aval))[1]([*vectors])

    bars = linear(push, pull, arrays[1:], [*map(ad.instantiate_zeros, cotangents)], [aval])
    return [*bars, *[None] * len(arrays[1:])]


def _evaluate(*args: Array, push: Map, split: int, **_: Any) -> Arrays:
    return push(args[:split], args[split:])


def _transpose(cotangents: Arrays, *args: Array, pull: Map, split: int, **_: Any) -> list[Any]:
    bars = pull(args[:split], [None if type(c) is ad.Zero else c for c in cotangents])
    wanted = [bar if ad.is_undefined_primal(t) else None for bar, t in zip(bars, args[split:])]
    return [None] * split + wanted


def _jvp(args: Arrays, dots: Arrays, *, push: Map, pull: Map, split: int, avals: Any) -> Any:
    residuals, tangents = args[:split], args[split:]
    terms = []
    if any(type(d) is not ad.Zero for d in dots[:split]):
        terms.append(jvp_of_nonzero(lambda r: push(r, tangents), residuals, dots[:split])[1])
    if any(type(d) is not ad.Zero for d in dots[split:]):
        moved = [ad.instantiate_zeros(d) for d in dots[split:]]
        terms.append(linear(push, pull, residuals, moved, avals))
    total = [functools.reduce(jnp.add, parts) for parts in zip(*terms)]
    return linear(push, pull, residuals, tangents, avals), total


def _batch(args: Arrays, dims: Any, *, push: Map, pull: Map, split: int, avals: Any) -> Any:
    size = next(x.shape[d] for x, d in zip(args, dims) if d is not None)
    tangents = [
        jnp.broadcast_to(t, (size, *jnp.shape(t))) if d is None else jnp.moveaxis(t, d, 0)
        for t, d in zip(args[split:], dims[split:])
    ]

    def batched(f: Map) -> Map:
        mapped = jax.vmap(f, (tuple(dims[:split]), 0), axis_size=size)
        return lambda residuals, vectors: mapped(tuple(residuals), vectors)

    avals = [unmapped_aval(size, 0, aval) for aval in avals]
    return linear(batched(push), batched(pull), args[:split], tangents, avals), [0] * len(avals)


_linear.def_impl(_evaluate)
_linear.def_abstract_eval(lambda *args, avals, **_: avals)
mlir.register_lowering(_linear, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_transposes[_linear] = _transpose
ad.primitive_jvps[_linear] = _jvp
batching.primitive_batchers[_linear] = _batch

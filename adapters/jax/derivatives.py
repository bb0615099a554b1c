"""A call's tangent, which evaluates as its frule and transposes as its rrule."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from adapters.jax.kernels import Kernel, coerce, is_traced, without_consts
from adapters.jax.linear import linear
from rules.adapting import Array, Call, NoRuleError, conj, replace
from rules.backends.jax.control import vary, varying_axes
from rules.backends.jax.private import SymbolicZero, ad, eval_jaxpr, zero_from_primal
from rules.backends.jax.strictness import lenient

Arrays = Sequence[Array]
Cotangents = tuple[Any, ...]


def _is_zero(tangent: Any) -> bool:
    if tangent is None or isinstance(tangent, SymbolicZero):
        return True
    return jax.typeof(tangent).dtype == jax.dtypes.float0


def _zeros(aval: Any) -> Array:
    if aval.dtype == jax.dtypes.float0:
        return np.zeros(aval.shape, aval.dtype)
    return vary(jnp.zeros(aval.shape, aval.dtype), varying_axes(aval))


@lenient
def jvp(
    kernel: Kernel, differentiable: Callable[..., Arrays], arrays: Arrays, dots: Arrays
) -> tuple[Arrays, Arrays]:
    """The `custom_jvp` rule of a call: its outputs and their tangents.

    JAX gets reverse mode by transposing these tangents. So they come from a `linear` primitive,
    which runs the frule if it is evaluated, and the pullback if it is transposed.
    """
    call, moving = kernel.call, [i for i, dot in enumerate(dots) if not _is_zero(dot)]
    outputs, vjp = _vjp(kernel, differentiable, arrays, moving)
    unchanged = kernel.watch(arrays, outputs)
    vjp_residuals, vjp_tree = jax.tree.flatten(vjp)
    count = len(arrays)
    avals = [jax.typeof(y).to_tangent_aval() for y in outputs]
    inexact = [i for i, aval in enumerate(avals) if aval.dtype != jax.dtypes.float0]
    zeros = [SymbolicZero(aval) for aval in avals]
    if not (moving and inexact):
        return outputs, zeros

    @lenient
    def push(residuals: Arrays, tangents: Arrays) -> Arrays:
        tangents = replace([None] * count, moving, coerce(tangents))
        again, y_dots = call.push(coerce(residuals[:count]), tangents)
        unchanged(again)
        return [_zeros(avals[i]) if y_dots[i] is None else y_dots[i] for i in inexact]

    @lenient
    def pull(residuals: Arrays, cotangents: Arrays) -> Arrays:
        vjp = vjp_tree.unflatten(residuals[count:])
        cotangents = replace([None] * len(avals), inexact, cotangents)
        if vjp is None:
            # Asking for the missing rule again raises its error.
            bars = _pull_anew(kernel, [i in moving for i in range(count)], residuals, cotangents)
            return [bars[i] for i in moving]
        return list(vjp([ad.Zero(aval) if c is None else c for c, aval in zip(cotangents, avals)]))

    residuals, tangents = [*arrays, *vjp_residuals], [dots[i] for i in moving]
    y_dots = linear(push, pull, residuals, tangents, [avals[i] for i in inexact])
    return outputs, replace(zeros, inexact, y_dots)


def _vjp(
    kernel: Kernel, differentiable: Callable[..., Arrays], arrays: Arrays, moving: Sequence[int]
) -> tuple[Arrays, Any]:
    """The outputs and their vjp, which is None if the rrule is missing or has nothing to do."""
    if moving:
        # A `custom_vjp` shared between differentiations remembers which operands moved last time.
        reverse = _custom_vjp(kernel, differentiable)
        # It is too early to tell the mode, and forward mode needs no rrule.
        with contextlib.suppress(NoRuleError):
            return jax.vjp(
                lambda *xs: reverse(*replace(arrays, moving, xs)), *[arrays[i] for i in moving]
            )
    return differentiable(*arrays), None


def _custom_vjp(kernel: Kernel, primal: Callable[..., Arrays]) -> Any:
    call = kernel.call

    def forward(*operands: Any) -> tuple[Arrays, Any]:
        arrays = coerce([operand.value for operand in operands])
        wanted = [operand.perturbed for operand in operands]
        outputs, pullback = call.rrule(arrays)

        def pull(cotangents: Arrays) -> Cotangents:
            return _pull(call, wanted, pullback, cotangents)

        if not is_traced([*arrays, *outputs]):
            return outputs, Partial(pull)
        if call.keeps_work:
            return outputs, Partial(functools.partial(_resume, call, wanted), pullback)
        anew = functools.partial(_pull_anew, kernel, wanted)
        return outputs, _as_pytree(pull, anew, arrays, outputs)

    # `custom_vjp` copies the attributes of its function, and those of a `custom_jvp` would clash.
    reverse = jax.custom_vjp(lambda *arrays: primal(*arrays))
    reverse.defvjp(forward, lambda pull, cotangents: pull(cotangents), symbolic_zeros=True)
    return reverse


def _pull(call: Call, wanted: Sequence[bool], pullback: Any, cotangents: Arrays) -> Cotangents:
    # JAX's cotangent is the conjugate of ours.
    cotangents = [None if _is_zero(c) else conj(jnp.asarray(c)) for c in cotangents]
    bars = call.pull(pullback, cotangents, wanted)
    return tuple(None if bar is None else conj(bar) for bar in bars)


def _resume(call: Call, wanted: Sequence[bool], kept: Any, cotangents: Arrays) -> Cotangents:
    return _pull(call, wanted, jax.tree.map(jnp.asarray, kept), cotangents)


def _pull_anew(
    kernel: Kernel, wanted: Sequence[bool], arrays: Arrays, cotangents: Arrays
) -> Cotangents:
    """The cotangents by a new run of the rrule, after checking that the kernel has not changed."""
    kernel.retrace()
    return _pull(kernel.call, wanted, kernel.call.rrule(coerce(arrays))[1], cotangents)


def _as_pytree(
    pull: Callable[..., Cotangents],
    anew: Callable[..., Cotangents],
    arrays: Arrays,
    outputs: Arrays,
) -> Any:
    """Trace `pull`, so that the tracers in its closure become residuals that JAX can see.

    `jax.closure_convert` would miss integer ones, such as pivots.
    """
    closed, shapes = jax.make_jaxpr(pull, return_shape=True)([zero_from_primal(y) for y in outputs])
    jaxpr, tree = without_consts(closed), jax.tree.structure(shapes)

    def evaluate(consts: Arrays, arrays: Arrays, cotangents: Arrays) -> Cotangents:
        unused = [v for v, c in zip(jaxpr.invars, cotangents) if isinstance(c, SymbolicZero)]
        # An array of zeros in place of a ZeroTangent could meet an infinite slope and give NaN.
        if arrays and any(v is u for u in unused for eqn in jaxpr.eqns for v in eqn.invars):
            return anew(arrays, cotangents)
        cotangents = [_zeros(c.aval) if isinstance(c, SymbolicZero) else c for c in cotangents]
        return tree.unflatten(eval_jaxpr(jaxpr, consts, *cotangents))

    return Partial(evaluate, list(closed.consts), list(arrays) if len(outputs) > 1 else [])

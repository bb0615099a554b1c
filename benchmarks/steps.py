"""A function's value and gradient as one step, in each mode."""

import autograd
import jax
import jax.numpy as jnp
import numpy as np
import torch

import rules
from rules.core.primitives import composite
from rules.core.trees import atoms


def _floating(inputs):
    return [i for i, x in enumerate(inputs) if x.dtype.kind in "fc"]


def _weights(shape):
    return np.random.default_rng(1).uniform(0.5, 1.5, tuple(shape))


def _torch_step(f, inputs, device):
    tensors = [torch.tensor(x, device=device, requires_grad=x.dtype.kind in "fc") for x in inputs]
    wanted = [tensors[i] for i in _floating(inputs)]
    y_bars = [torch.tensor(_weights(y.shape)).to(y) for y in atoms(f(*tensors))]

    def step():
        bars = torch.autograd.grad(atoms(f(*tensors)), wanted, y_bars)
        if device == "cuda":
            torch.cuda.synchronize()
        return bars

    return step


def eager(f, inputs, device, ours):
    return _torch_step(f, inputs, device)


def compiled(f, inputs, device, ours):
    return _torch_step(
        torch.compile(lambda *xs: f(*xs), fullgraph=True, dynamic=False), inputs, device
    )


def jitted(f, inputs, device, ours):
    arrays, moving = jax.device_put(inputs, jax.devices(device)[0]), _floating(inputs)

    def outputs(*xs):
        return jax.tree.leaves(f(*xs))

    @jax.jit
    def both(arrays, y_bars):
        ys, vjp = jax.vjp(outputs, *arrays)
        bars = vjp(y_bars)
        return ys, [bars[i] for i in moving]

    y_bars = [jnp.asarray(_weights(y.shape), y.dtype) for y in jax.eval_shape(outputs, *arrays)]
    y_bars = jax.device_put(y_bars, jax.devices(device)[0])
    return lambda: jax.block_until_ready(both(arrays, y_bars))[1]


def on_numpy(f, inputs, device, ours):
    """Ours is `rrule` and its pullback; the native one is autograd's `make_vjp`."""
    moving, y = tuple(_floating(inputs)), f(*inputs)
    y_bars = [_weights(np.shape(part)).astype(part.dtype) for part in atoms(y)]
    y_bar = tuple(y_bars) if isinstance(y, tuple) else y_bars[0]
    if not ours:
        return lambda: autograd.make_vjp(f, moving)(*inputs)[0](y_bar)
    key = f if rules.has_rrule(f, *inputs) else composite(f)

    def step():
        bars = rules.rrule(key, *inputs)[1](y_bar)
        return [bars[1 + i] for i in moving]

    return step


MODES = {
    "eager torch": (eager, "torch"),
    "torch.compile": (compiled, "torch"),
    "jitted JAX": (jitted, "jax"),
    "NumPy": (on_numpy, "autograd"),
}
"""For each mode, what makes a step, and the workload's field that holds the native function."""

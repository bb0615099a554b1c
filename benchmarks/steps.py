"""A function's value and gradient as one step, in each mode."""

import itertools
import os
import time
import tracemalloc
from typing import Any, NamedTuple

import autograd
import jax
import jax.numpy as jnp
import numpy as np
import torch

import rules
from rules.core.definitions import composite
from rules.core.values.trees import atoms


class Step(NamedTuple):
    run: Any
    """Returns the gradients, once the device has finished."""
    facts: Any
    """Returns the peak bytes, and perhaps the saved bytes and the seconds to compile."""


def _floating(inputs):
    return [i for i, x in enumerate(inputs) if x.dtype.kind in "fc"]


def _weights(shape):
    return np.random.default_rng(1).uniform(0.5, 1.5, tuple(shape))


def _torch_peak(run):
    os.environ["KINETO_LOG_LEVEL"] = "10"  # It would announce every start and stop.
    with torch.profiler.profile(profile_memory=True) as profile:
        run()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda e: e.start_ns())
    return max(itertools.accumulate(e.nbytes() for e in events), default=0)


def _cuda_peak(run):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return torch.cuda.max_memory_allocated() - before


def _torch_saved(forward):
    storages = {}

    def note(x):
        storages[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
        return x.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
        forward()
    return sum(storages.values())


def eager(f, inputs, device, ours):
    tensors = [torch.tensor(x, device=device, requires_grad=x.dtype.kind in "fc") for x in inputs]
    wanted = [tensors[i] for i in _floating(inputs)]
    y_bars = [torch.tensor(_weights(y.shape)).to(y) for y in atoms(f(*tensors))]

    def run():
        bars = torch.autograd.grad(atoms(f(*tensors)), wanted, y_bars)
        if device == "cuda":
            torch.cuda.synchronize()
        return bars

    peak = _cuda_peak if device == "cuda" else _torch_peak
    return Step(run, lambda: {"peak": peak(run), "saved": _torch_saved(lambda: f(*tensors))})


def compiled(f, inputs, device, ours):
    def graph(*xs):
        return f(*xs)

    # Dynamo keeps few graphs for one code object.
    graph.__code__ = graph.__code__.replace()
    # torch's own `lstsq` breaks the graph.
    return eager(torch.compile(graph, fullgraph=ours, dynamic=False), inputs, device, ours)


def jitted(f, inputs, device, ours):
    place, moving = jax.devices(device)[0], _floating(inputs)
    arrays = jax.device_put(inputs, place)

    def outputs(*xs):
        return jax.tree.leaves(f(*xs))

    def both(arrays, y_bars):
        ys, vjp = jax.vjp(outputs, *arrays)
        bars = vjp(y_bars)
        return ys, [bars[i] for i in moving]

    y_bars = [jnp.asarray(_weights(y.shape), y.dtype) for y in jax.eval_shape(outputs, *arrays)]
    y_bars = jax.device_put(y_bars, place)
    jax.clear_caches()
    start = time.perf_counter()
    program = jax.jit(both).lower(arrays, y_bars).compile()
    seconds, memory = time.perf_counter() - start, program.memory_analysis()
    facts = {"peak": memory.temp_size_in_bytes + memory.output_size_in_bytes, "compile": seconds}
    return Step(lambda: jax.block_until_ready(program(arrays, y_bars))[1], lambda: facts)


def _traced_peak(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def on_numpy(f, inputs, device, ours):
    """Ours is `rrule` and its pullback; the native one is autograd's `make_vjp`."""
    moving, y = tuple(_floating(inputs)), f(*inputs)
    y_bars = [_weights(np.shape(part)).astype(part.dtype) for part in atoms(y)]
    y_bar = tuple(y_bars) if isinstance(y, tuple) else y_bars[0]
    key = composite(f) if ours and not rules.has_rrule(f, *inputs) else f

    def run():
        if not ours:
            return autograd.make_vjp(f, moving)(*inputs)[0](y_bar)
        bars = rules.rrule(key, *inputs)[1](y_bar)
        return [bars[1 + i] for i in moving]

    return Step(run, lambda: {"peak": _traced_peak(run)})


MODES = {
    "eager": (eager, "torch"),
    "compiled": (compiled, "torch"),
    "JAX": (jitted, "jax"),
    "NumPy": (on_numpy, "autograd"),
}
"""For each mode, what makes a step, and the workload's field that holds the native function."""

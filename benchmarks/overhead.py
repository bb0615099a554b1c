"""What our rules cost on small arrays, where Python's time counts, and `import rules`."""

import dataclasses
import subprocess
import sys

import autograd
import autograd.numpy as anp
import jax
import jax.numpy as jnp
import numpy as np
import torch

import rules
from benchmarks import overriding
from benchmarks.timing import interleaved


def by_hand(forward, backward):
    class ByHand(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y = forward(x)
            ctx.save_for_backward(x, y)
            return y

        @staticmethod
        def backward(ctx, y_bar):
            return backward(*ctx.saved_tensors, y_bar)

    return ByHand.apply


@rules.primitive
def cube(x):
    return x * x * x


@rules.rrule.register(cube)
def _(x: rules.Numeric):
    return cube(x), lambda y_bar: (rules.NoTangent(), 3 * x * x * y_bar)


@dataclasses.dataclass
class Point:
    x: rules.Array


@rules.primitive
def cube_of(p):
    return p.x * p.x * p.x


@rules.rrule.register(cube_of)
def _(p: Point):
    return cube_of(p), lambda y_bar: (rules.NoTangent(), rules.Tangent(x=3 * p.x * p.x * y_bar))


CALLS = {
    "`sin`": (rules.base.sin, by_hand(torch.sin, lambda x, y, v: v * x.cos()), anp.sin),
    "`exp`": (rules.base.exp, by_hand(torch.exp, lambda x, y, v: v * y), anp.exp),
    "`norm`": (
        rules.linalg.norm,
        by_hand(torch.linalg.vector_norm, lambda x, y, v: x * torch.where(y == 0, 0, v / y)),
        anp.linalg.norm,
    ),
    "a user's cube": (
        cube,
        by_hand(cube.__wrapped__, lambda x, y, v: 3 * x * x * v),
        lambda x: x**3,
    ),
}


def _repeated(f, *args):
    def run():
        for _ in range(50):
            f(*args)

    return run


def _ratios(ours, hand_written, native):
    x, a = torch.linspace(1, 2, 10, requires_grad=True), np.linspace(1, 2, 10)
    v, w = torch.ones_like(ours(x)), np.ones_like(ours(a))

    def step(f):
        return torch.autograd.grad(f(x), x, v)

    in_torch = interleaved(_repeated(step, ours), _repeated(step, hand_written))[2]
    theirs = _repeated(lambda: autograd.make_vjp(native)(a)[0](w))
    return in_torch, interleaved(theirs, _repeated(lambda: rules.rrule(ours, a)[1](w)))[2]


def _in_a_dataclass():
    x = torch.linspace(1, 2, 10, requires_grad=True)
    v = torch.ones_like(x)
    steps = [
        lambda f=f: torch.autograd.grad(f(x), x, v)
        for f in (lambda x: cube_of(Point(x)), CALLS["a user's cube"][1])
    ]
    return interleaved(*map(_repeated, steps))[2]


OUTSIDE_JIT = {
    "`det`, 8×8": (rules.linalg.det, jnp.linalg.det, (8, 8)),
    "`norm`, ten elements": (rules.linalg.norm, jnp.linalg.norm, (10,)),
}


def _outside_jit(ours, native, shape):
    x = jnp.asarray(np.random.default_rng(0).normal(size=shape), "float32")
    return interleaved(*[lambda f=f: jax.grad(f)(x).block_until_ready() for f in (ours, native)])[2]


def _import_seconds(module):
    program = f"from time import *; t = perf_counter(); import {module}; print(perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", program]))


def table():
    lines = [
        "| Ten elements | Ours / a hand-written `autograd.Function` | autograd / ours on NumPy |",
        "|---|---|---|",
        *["| {} | {:.2f} | {:.2f} |".format(name, *_ratios(*fs)) for name, fs in CALLS.items()],
        f"| the same, in a dataclass | {_in_a_dataclass():.2f} | |",
        "",
        "| `jax.grad` outside `jit` | Ours / native |",
        "|---|---|",
        *[f"| {name} | {_outside_jit(*case):.2f} |" for name, case in OUTSIDE_JIT.items()],
        "",
        overriding.table(),
    ]
    ours, numpy = np.median([[*map(_import_seconds, ("rules", "numpy"))] for _ in range(7)], 0)
    return "\n".join(
        [*lines, "", f"`import rules` takes {ours:.2f} s, {ours / numpy:.1f}× NumPy's."]
    )


if __name__ == "__main__":
    print(table())

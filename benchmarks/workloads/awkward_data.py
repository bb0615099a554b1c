"""Data that real programs meet, and that sends a rule to its repair."""

import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.workloads.table import rows, workload
from rules.base import cumulative_prod, hypot, prod, rsqrt, std
from rules.special import log_softmax, logsumexp, softmax

TARGETS = (0.5, 0.5)
"""A repair may double the time."""


def with_one(value, where, ordinary=lambda x: x):
    def inputs(scale):
        x = ordinary(*rows(scale))
        x[where] = value
        return [x]

    return inputs


def near_one(x):
    return 1 + x / 100


def after_relu(scale):
    return [np.maximum(x, 0) for x in rows(scale)]


def causally_masked(scale):
    (x,) = rows(scale)
    return [np.where(np.arange(1000) > np.arange(len(x))[:, None] % 1000, -np.inf, x)]


def confident(scale):
    return [10 * x for x in rows(scale)]


def over_rows(note, inputs, ours, in_torch, in_jax):
    workload(
        f"{ours.__name__} of 4000×1000, {note}",
        inputs,
        ours=lambda x: ours(x, axis=-1),
        torch=lambda x: in_torch(x, dim=-1),
        jax=lambda x: in_jax(x, axis=-1),
        targets=TARGETS,
    )


def biased_std(x, dim):
    return torch.std(x, dim, correction=0)


over_rows("causal mask", causally_masked, softmax, torch.softmax, jax.nn.softmax)
over_rows("confident rows", confident, log_softmax, torch.log_softmax, jax.nn.log_softmax)
over_rows("one masked row", with_one(-np.inf, 1), logsumexp, torch.logsumexp, jax.nn.logsumexp)
over_rows("one constant row", with_one(1, 1), std, biased_std, jnp.std)
over_rows("after a ReLU", after_relu, prod, torch.prod, jnp.prod)
over_rows("one zero", with_one(0, (1, 7), near_one), cumulative_prod, torch.cumprod, jnp.cumprod)
workload(
    "rsqrt, 4M, one zero",
    with_one(0, (1, 7), near_one),
    rsqrt,
    torch.rsqrt,
    jax.lax.rsqrt,
    targets=TARGETS,
)
workload(
    "hypot, 4M, after a ReLU",
    lambda scale: [*after_relu(scale), after_relu(scale)[0][::-1].copy()],
    hypot,
    torch.hypot,
    lambda a, b: jnp.sqrt(a * a + b * b),  # jnp.hypot has another slope at the origin.
    targets=TARGETS,
)

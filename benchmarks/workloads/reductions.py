import jax
import jax.numpy as jnp
import torch

from benchmarks.workloads.table import rows, workload
from rules.base import cumulative_prod, max, prod, sort, sum, var
from rules.special import log_softmax, logsumexp, softmax


def near_one(scale):
    return [1 + x / 100 for x in rows(scale)]


def over_rows(ours, in_torch, in_jax, targets=(0.8, 0.8), inputs=rows, note=""):
    workload(
        f"{ours.__name__} over rows of 4000×1000{note}",
        inputs,
        ours=lambda x: ours(x, axis=-1),
        torch=lambda x: in_torch(x, dim=-1),
        jax=lambda x: in_jax(x, axis=-1),
        targets=targets,
    )


over_rows(prod, torch.prod, jnp.prod, (2, 3), near_one)
over_rows(prod, torch.prod, jnp.prod, note=", underflowing")
over_rows(logsumexp, torch.logsumexp, jax.nn.logsumexp, (1.2, 0.9))
over_rows(sum, torch.sum, jnp.sum)
over_rows(var, lambda x, dim: torch.var(x, dim, correction=0), jnp.var)
over_rows(max, torch.amax, jnp.max)
over_rows(cumulative_prod, torch.cumprod, jnp.cumprod, (0.85, 0.85))
over_rows(sort, lambda x, dim: torch.sort(x, dim=dim, stable=True).values, jnp.sort)
over_rows(softmax, torch.softmax, jax.nn.softmax, (0.85, 0.85))
over_rows(log_softmax, torch.log_softmax, jax.nn.log_softmax, (0.85, 0.8))

import operator

import jax.numpy as jnp
import torch

from benchmarks.workloads.table import normal, vector, workload
from rules.base import abs, clip, divide, hypot, maximum, multiply


def pair(scale):
    return [normal(4e6 * scale), normal(4e6 * scale, seed=1) + 8]


workload("multiply, 4M", pair, multiply, operator.mul, operator.mul)
workload("divide, 4M", pair, divide, operator.truediv, operator.truediv)
workload("hypot, 4M", pair, hypot, torch.hypot, jnp.hypot)
workload("maximum, 4M", pair, maximum, torch.maximum, jnp.maximum)
workload("abs, 4M", vector, abs, torch.abs, jnp.abs)
workload(
    "clip, 4M",
    vector,
    lambda x: clip(x, -1.0, 1.0),
    lambda x: torch.clip(x, -1.0, 1.0),
    lambda x: jnp.clip(x, -1.0, 1.0),
)

import jax.numpy as jnp
import torch

from benchmarks.workloads.table import positive_vector, workload
from rules.base import pow, sqrt


def native(x):
    return x**2.5


workload(
    "x ** 2.5, 4M",
    positive_vector,
    lambda x: pow(x, 2.5),
    *[native] * 3,
    targets=(0.9, 0.8),
)
workload("sqrt, 4M", positive_vector, sqrt, torch.sqrt, jnp.sqrt, targets=(0.8, 0.9))

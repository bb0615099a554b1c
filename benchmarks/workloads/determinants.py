import autograd.numpy as anp
import jax.numpy as jnp
import torch

from benchmarks.workloads.table import matrix, normal, workload
from rules.linalg import det

NATIVE = torch.linalg.det, jnp.linalg.det, anp.linalg.det

workload("det, 512×512 float64", matrix, det, *NATIVE, targets=(0.9, 0.8))
workload(
    "det, 100,000 of 3×3", lambda scale: [normal(1e5 * scale, 3, 3)], det, *NATIVE, targets=(2, 0.8)
)

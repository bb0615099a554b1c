"""Neither framework differentiates a general root, logarithm or Sylvester equation."""

import jax.scipy.linalg
import torch

from benchmarks.workloads.table import matrix, workload
from rules.linalg.functions.exponential import expm

workload(
    "expm, 256×256 float64",
    lambda scale: matrix(scale, 256),
    expm,
    torch.linalg.matrix_exp,
    jax.scipy.linalg.expm,
    targets=(3, 0.9),
)

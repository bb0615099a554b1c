import autograd.numpy as anp
import jax.numpy as jnp
import torch

from benchmarks.workloads.table import matrix, normal, workload
from rules.linalg.products.einstein import einsum
from rules.linalg.products.matrix_products import matmul

workload(
    "matmul, 512×512",
    lambda scale: 2 * matrix(scale),
    ours=matmul,
    torch=torch.matmul,
    jax=jnp.matmul,
    autograd=anp.matmul,
)

workload(
    "einsum, attention scores of 32×256×64",
    lambda scale: [normal(4, 256 * scale**0.5, 8, 64, seed=seed) for seed in (0, 1)],
    ours=lambda q, k: einsum("bihd,bjhd->bhij", q, k),
    torch=lambda q, k: torch.einsum("bihd,bjhd->bhij", q, k),
    jax=lambda q, k: jnp.einsum("bihd,bjhd->bhij", q, k),
)

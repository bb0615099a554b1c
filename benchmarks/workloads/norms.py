import autograd.numpy as anp
import jax.numpy as jnp
import torch

from benchmarks.workloads.table import normal, rows, vector, workload
from rules.linalg import cdist, norm, normalize, pdist, sqdist

for p, target in ((2, 1.5), (3, 3)):
    workload(
        f"{p}-norm, 4M",
        vector,
        ours=lambda x, p=p: norm(x, p),
        torch=lambda x, p=p: torch.linalg.vector_norm(x, p),
        jax=lambda x, p=p: jnp.linalg.norm(x, p),
        autograd=lambda x, p=p: anp.linalg.norm(x, p),
        targets=(target, 0.8),
    )


def two_sets(scale):
    return [normal(1024 * scale**0.5, 128, seed=seed) for seed in (0, 1)]


workload(
    "cdist, 1024×128 both sides",
    two_sets,
    ours=cdist,
    torch=torch.cdist,
    jax=lambda x, y: jnp.linalg.norm(x[:, None] - y, axis=-1),
    targets=(0.8, 10),
)

for p in 1.0, 3.0, float("inf"):
    workload(
        f"cdist, p = {p:g}, 1024×128 both sides",
        two_sets,
        ours=lambda x, y, p=p: cdist(x, y, p),
        torch=lambda x, y, p=p: torch.cdist(x, y, p),
        jax=lambda x, y, p=p: jnp.linalg.norm(x[:, None] - y, p, axis=-1),
    )

workload(
    "sqdist, 1024×128 both sides",
    two_sets,
    ours=sqdist,
    torch=lambda x, y: torch.cdist(x, y).square(),
    jax=lambda x, y: jnp.square(x[:, None] - y).sum(-1),
)

workload(
    "pdist, 1024×128",
    lambda scale: [normal(1024 * scale**0.5, 128)],
    ours=pdist,
    torch=torch.pdist,
)

workload(
    "normalize, rows of 4000×1000",
    rows,
    ours=lambda x: normalize(x, axis=-1),
    torch=lambda x: torch.nn.functional.normalize(x, dim=-1),
    jax=lambda x: x / jnp.linalg.norm(x, axis=-1, keepdims=True),
    targets=(1.5, 0.9),
)

import autograd.numpy as anp
import jax.numpy as jnp
import numpy as np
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
        targets=(0.8 if p == 3 else 1, 0.8),
    )

for p in 1.0, 2.0, float("inf"):
    workload(
        f"cdist, p = {p:g}, 1000×3 both sides",
        lambda scale: [normal(1000 * scale**0.5, 3, seed=seed) for seed in (0, 1)],
        ours=lambda x, y, p=p: cdist(x, y, p),
        torch=lambda x, y, p=p: torch.cdist(x, y, p),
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


def clustered(scale):
    """Two clusters, a thousand times as far apart as they are wide."""
    sides = np.random.default_rng(2).choice(
        np.float32([-500, 500]), (2, len(two_sets(scale)[0]), 1)
    )
    return [x + side for x, side in zip(two_sets(scale), sides)]


def with_rows(inputs, value, which=slice(3, 4), sets=1):
    """The same inputs, with `value` in some rows of the first `sets` of them."""

    def spoiled(scale):
        arrays = inputs(scale)
        for x in arrays[:sets]:
            x[which] = value
        return arrays

    return spoiled


for name, inputs, target in (
    ("two tight clusters", clustered, 0.4),
    ("one NaN row", with_rows(two_sets, np.nan), 0.5),
    ("a quarter of the rows zero", with_rows(two_sets, 0, slice(None, None, 4), 2), 0.25),
):
    workload(f"cdist, {name}", inputs, ours=cdist, torch=torch.cdist, targets=(target, 0.8))

for name, value in ("zero", 0), ("NaN", np.nan):
    workload(
        f"norm of rows of 4000×1000, one {name}",
        with_rows(rows, value),
        ours=lambda x: norm(x, axis=-1),
        torch=lambda x: torch.linalg.vector_norm(x, dim=-1),
        jax=lambda x: jnp.linalg.norm(x, axis=-1),
    )

import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.workloads.table import normal, rows, vector, workload
from rules.base.manipulation.indexing import getitem
from rules.base.manipulation.joining import concat
from rules.base.manipulation.padding import pad
from rules.fft.transforms import fft, rfft

SLICES = np.s_[1:, ::2]


def table_and_indices(scale):
    count = round(4000 * scale)
    return [normal(count, 256), np.random.default_rng(0).integers(count, size=4 * count)]


def signals(scale):
    return [normal(4000 * scale, 1024)]


workload("gather with repeats, 16k rows", table_and_indices, getitem, *[lambda x, i: x[i]] * 2)
workload("slice, 4M", rows, lambda x: getitem(x, SLICES), *[lambda x: x[1:, ::2]] * 3)
workload(
    "concat, 2 × 2M",
    lambda scale: vector(scale / 2) * 2,
    ours=lambda x, y: concat([x, y]),
    torch=lambda x, y: torch.cat([x, y]),
    jax=lambda x, y: jnp.concatenate([x, y]),
)
workload(
    "pad, 4M",
    rows,
    ours=lambda x: pad(x, 2),
    torch=lambda x: torch.nn.functional.pad(x, (2, 2, 2, 2)),
    jax=lambda x: jnp.pad(x, 2),
)
workload("fft, 4000 × 1024", signals, fft, torch.fft.fft, jnp.fft.fft)
workload("rfft, 4000 × 1024", signals, rfft, torch.fft.rfft, jnp.fft.rfft)

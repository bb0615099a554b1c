import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
import torch

from benchmarks.workloads.table import normal, workload
from rules.linalg.determinants.determinant import det
from rules.linalg.determinants.log_determinants import slogdet
from rules.linalg.factorizations.elimination import cholesky
from rules.linalg.functions.exponential import expm
from rules.linalg.solves.general import inv, solve


def regular(scale, n=3):
    """Well conditioned, with the rows of each member in an order of its own."""
    A = normal(1e5 * scale, n, n) / 8 + np.eye(n, dtype="float32")
    order = normal(len(A), n, 1, seed=1).argsort(axis=1)
    return [np.take_along_axis(A, order, axis=1)]


def definite(scale):
    (A,) = regular(scale)
    return [A @ A.mT]


def system(scale):
    return [*regular(scale, 4), normal(1e5 * scale, 4, 1, seed=2)]


workload("inv, 100,000 of 3×3", regular, inv, torch.linalg.inv, jnp.linalg.inv, targets=(4, 4))
workload(
    "cholesky, 100,000 of 3×3",
    definite,
    cholesky,
    torch.linalg.cholesky,
    jnp.linalg.cholesky,
    targets=(12, 4),
)
workload(
    "solve, 100,000 of 4×4", system, solve, torch.linalg.solve, jnp.linalg.solve, targets=(4, 2)
)
workload(
    "det, 100,000 of 4×4", lambda scale: regular(scale, 4), det, torch.linalg.det, jnp.linalg.det
)
workload(
    "slogdet, 100,000 of 3×3",
    regular,
    lambda A: slogdet(A)[1],
    lambda A: torch.linalg.slogdet(A)[1],
    lambda A: jnp.linalg.slogdet(A)[1],
)
workload(
    "expm, 20,000 of 3×3",
    lambda scale: [normal(2e4 * scale, 3, 3)],
    expm,
    torch.linalg.matrix_exp,
    jsl.expm,
    targets=(8, 3),
)

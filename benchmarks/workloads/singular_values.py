import functools

import jax.numpy as jnp
import jax.scipy.linalg
import torch

from benchmarks.workloads.table import matrix, normal, workload
from rules.linalg import lstsq, pinv
from rules.linalg.factorizations.polar_factors import polar
from rules.linalg.factorizations.singular_values import svd, svdvals
from rules.linalg.norms.matrix_norms import matrix_norm


def at_512(name, inputs, *spellings):
    workload(f"{name}, 512×512 float64", inputs, *spellings, targets=(0.9, 0.9))


def without_signs(svd):
    def f(A):
        U, S, Vh = svd(A, full_matrices=False)
        return U * U, S, Vh * Vh

    return f


def torch_polar(A):
    U, S, Vh = torch.linalg.svd(A, full_matrices=False)
    return U @ Vh, (Vh.mT * S) @ Vh


def system(scale):
    (A,) = matrix(scale)
    return [A, normal(len(A), 1, dtype="float64")]


at_512("svd", matrix, *map(without_signs, (svd, torch.linalg.svd, jnp.linalg.svd)))
at_512("svdvals", matrix, svdvals, torch.linalg.svdvals, jnp.linalg.svdvals)
at_512("polar", matrix, polar, torch_polar, functools.partial(jax.scipy.linalg.polar, method="svd"))
at_512("pinv", matrix, pinv, torch.linalg.pinv, jnp.linalg.pinv)
at_512(
    "lstsq",
    system,
    lstsq,
    lambda A, b: torch.linalg.lstsq(A, b).solution,
    lambda A, b: jnp.linalg.lstsq(A, b)[0],
)
for label, order in ("nuclear", "nuc"), ("spectral", 2):
    norms = matrix_norm, torch.linalg.matrix_norm, jnp.linalg.matrix_norm
    at_512(f"{label} norm", matrix, *[functools.partial(f, ord=order) for f in norms])

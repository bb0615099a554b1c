import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.workloads.eigenvalues import phase_free, through_eigh, torch_eigh
from benchmarks.workloads.singular_values import without_signs
from benchmarks.workloads.table import normal, workload
from rules.linalg import eigh, logmh, polar, sqrtmh, svd, svdvals


def deformations(n, dtype="float32"):
    return lambda scale: [np.eye(n, dtype=dtype) + normal(1e5 * scale, n, n, dtype=dtype) / 4]


def tensors(dtype="float32"):
    def inputs(scale):
        (F,) = deformations(3, dtype)(scale)
        return [F @ F.mT + np.eye(3, dtype=dtype) / 10]

    return inputs


def rotation(decompose):
    def f(A):
        U, _, Vh = decompose(A)
        return U @ Vh

    return f


SVDS = torch.linalg.svd, jnp.linalg.svd
EIGHS = torch_eigh, jnp.linalg.eigh
ROTATIONS = lambda A: polar(A).U, *map(rotation, SVDS)
VALUES = svdvals, torch.linalg.svdvals, jnp.linalg.svdvals
ROOTS = sqrtmh, *map(through_eigh, EIGHS, (torch.sqrt, jnp.sqrt))
LOGARITHMS = logmh, *map(through_eigh, EIGHS, (torch.log, jnp.log))

workload("polar, 100,000 of 3×3", deformations(3), *ROTATIONS, targets=(20, 6))
workload("polar, 100,000 of 2×2 float64", deformations(2, "float64"), *ROTATIONS, targets=(15, 6))
workload("svdvals, 100,000 of 3×3", deformations(3), *VALUES, targets=(20, 4))
workload("sqrtmh, 100,000 of 3×3", tensors(), *ROOTS, targets=(15, 4))
workload("logmh, 100,000 of 3×3 float64", tensors("float64"), *LOGARITHMS, targets=(8, 2))
workload("svd, 100,000 of 3×3", deformations(3), *map(without_signs, (svd, *SVDS)))
workload("eigh, 100,000 of 3×3", tensors(), *map(phase_free, (eigh, *EIGHS)))

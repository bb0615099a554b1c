import jax
import jax.numpy as jnp
import torch

from benchmarks.workloads.table import matrix, positive_definite, workload
from rules.base import tanh
from rules.linalg import eig, eigh, eigvals, eigvalsh
from rules.linalg.functions.hermitian_functions import expmh, funmh, logmh, powmh, sqrtmh

TARGETS = 0.9, 0.9


def symmetrized(f):
    """torch reads one triangle, where we and JAX take the Hermitian part."""
    return lambda A: f((A + A.mT) / 2)


def phase_free(decompose):
    def f(A):
        w, V = decompose(A)
        return w, (V * V.conj()).real

    return f


def through_eigh(decompose, f):
    def function(A):
        w, V = decompose(A)
        return (V * f(w)[..., None, :]) @ V.mT

    return function


def jax_eig(A):
    return jax.lax.linalg.eig(A, compute_left_eigenvectors=False, enable_eigvec_derivs=True)


def small_matrix(scale):
    return matrix(scale, side=256)


torch_eigh = symmetrized(torch.linalg.eigh)

for name, inputs, *functions in [
    ("eigh, 512", positive_definite, *map(phase_free, (eigh, torch_eigh, jnp.linalg.eigh))),
    ("eigvalsh, 512", positive_definite, eigvalsh, lambda A: torch_eigh(A)[0], jnp.linalg.eigvalsh),
    ("eig, 256", small_matrix, *map(phase_free, (eig, torch.linalg.eig, jax_eig))),
    ("eigvals, 256", small_matrix, eigvals, torch.linalg.eigvals, jnp.linalg.eigvals),
]:
    workload(f"{name} float64", inputs, *functions, targets=TARGETS)

for name, ours, in_torch, in_jax in [
    ("expmh", expmh, torch.exp, jnp.exp),
    ("logmh", logmh, torch.log, jnp.log),
    ("sqrtmh", sqrtmh, torch.sqrt, jnp.sqrt),
    ("powmh", lambda A: powmh(A, 0.3), lambda w: w**0.3, lambda w: w**0.3),
    ("funmh of tanh", lambda A: funmh(A, tanh), torch.tanh, jnp.tanh),
]:
    native = through_eigh(torch_eigh, in_torch), through_eigh(jnp.linalg.eigh, in_jax)
    workload(f"{name}, 512 float64", positive_definite, ours, *native, targets=TARGETS)

"""General matrices in JAX. `rules.backends.numpy.matrix_functions` documents the contract."""

import functools

import jax
import jax.numpy as jnp

from rules.backends.arrays import Array
from rules.backends.jax.host import call_on_host
from rules.backends.jax.private import Tracer
from rules.backends.jax.sharding import sharded_alike
from rules.backends.numpy import matrix_functions as on_numpy


def schur_on_host(A: Array) -> tuple[Array, Array]:
    T, Q = sharded_alike([A, *call_on_host(on_numpy.schur, [A, A], [A])])[1:]
    return T, Q


def schur(A: Array) -> tuple[Array, Array]:
    """The complex Schur form. XLA has one for the CPU only, so other devices call SciPy."""
    return jax.lax.platform_dependent(
        A.astype(jnp.result_type(A, 1j)),
        cpu=lambda A: tuple(jax.lax.linalg.schur(A)),
        default=schur_on_host,
    )


def largest_if_known(counts: Array) -> int:
    return 0 if isinstance(counts, Tracer) else int(jax.device_get(counts).max())


jit = functools.cache(jax.jit)

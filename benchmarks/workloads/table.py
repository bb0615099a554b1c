"""How a workload is written.

`inputs(scale)` gives NumPy arrays with `scale` times the usual number of entries. Every floating
one is differentiated. `torch`, `jax` and `autograd` are the fastest native spellings, or None.
"""

from typing import Any, NamedTuple

import numpy as np


class Workload(NamedTuple):
    name: str
    inputs: Any
    ours: Any
    torch: Any = None
    jax: Any = None
    autograd: Any = None
    targets: tuple[float, float] = (0.8, 0.8)
    """The least native time / our time at the usual size, in eager torch and in jitted JAX."""

    @property
    def every_size(self):
        """Whether it stands for its family at the small and the tenfold size."""
        return self.name.startswith(FAMILIES)


FAMILIES = (
    "sqrt,",
    "tanh",
    "erf",
    "logsumexp",
    "gather",
    "rfft",
    "2-norm",
    "det, 512",
    "expm,",
    "eigh",
    "solve, pos",
)


WORKLOADS = []


def workload(*args, **kwargs):
    WORKLOADS.append(Workload(*args, **kwargs))


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(tuple(map(round, shape))).astype(dtype)


def vector(scale):
    return [normal(4e6 * scale)]


def positive_vector(scale):
    return [abs(normal(4e6 * scale)) + 0.5]


def rows(scale):
    return [normal(4000 * scale, 1000)]


def matrix(scale, side=512):
    """Well conditioned, with a determinant that stays in range."""
    n = round(side * scale**0.5)
    return [np.eye(n) + normal(n, n, dtype="float64") / (2 * n**0.5)]


def positive_definite(scale):
    (A,) = matrix(scale)
    return [A @ A.T]

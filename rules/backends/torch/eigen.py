"""Hermitian matrix functions in torch. `rules.backends.numpy.eigen` documents the contract."""

from collections.abc import Callable

import torch

from rules.backends.arrays import Array


def slope(f: Callable[[Array], Array], x: Array) -> Array:
    # Reverse mode, because torch cannot nest `jvp` inside a `dual_level`.
    return torch.func.grad(lambda x: f(x).sum())(x)

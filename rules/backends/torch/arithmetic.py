"""Elementwise kernels. `rules.backends.numpy.arithmetic` documents the contract."""

import torch

from rules.backends.arrays import Array
from rules.backends.torch.branching import are_plain, branches_cheaply, zero_with

__all__ = ["are_plain", "branches_cheaply", "zero_with"]

clip = torch.clamp
rsqrt = torch.rsqrt
from_parts = torch.complex


def cbrt(x: Array) -> Array:
    wide = x if x.dtype.itemsize > 2 else x.float()
    root = wide.abs().pow(1 / 3).copysign(wide)
    # The rounding of 1/3 costs log|x| / 3 ulp, which one Newton step recovers.
    step = (wide / (root * root) - root).nan_to_num(0.0)
    return torch.add(root, step, alpha=1 / 3).copysign(wide).to(x.dtype)


def add_product(y: Array, a: Array, b: Array, *, sign: int, overwrite: bool) -> Array:
    if overwrite and are_plain(y, a, b):
        return y.addcmul_(a, b, value=sign)
    return torch.addcmul(y, a, b, value=sign)

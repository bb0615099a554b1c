"""The energy of the 2D Ising model, as the derivative of a CTMRG fixed point, against Onsager's.

The corner C and the edge T stand for a quarter and a half-row of the infinite lattice. One step
absorbs a site and truncates back to `CHI` states. Eigenvectors have arbitrary signs, so a step
fixes them by a constant vector, and the iteration then converges entry by entry.
"""

import jax
import numpy as np
import scipy.special
import torch

import rules
from rules import base, linalg

CHI = 4


def site(beta):
    """The Boltzmann weight of one spin, with half of each of its four bonds."""
    c, s = base.sqrt(base.cosh(beta)), base.sqrt(base.sinh(beta))
    half = base.stack([base.stack([c, s]), base.stack([c, -s])])
    return linalg.einsum("su,sl,sd,sr->uldr", half, half, half, half)


def grown(C, T, a, chi):
    n = 2 * len(C)
    corner = linalg.einsum("ab,aui,blj,uldr->irjd", C, T, T, a).reshape(n, n)
    V = linalg.eigh(corner).eigenvectors[:, -chi:]
    generic = base.cos(rules.namespace(C).arange(n, dtype=C.dtype) + 0.3)
    V = V * base.sign(rules.ignore_derivatives(generic @ V))
    P = V.reshape(n // 2, 2, -1)
    C, T = V.T @ corner @ V, linalg.einsum("aui,uldr,alx,iry->xdy", T, a, P, P)
    return C / linalg.norm(C), T / linalg.norm(T)


def log_partition(beta):
    """Per site, as a ratio of the partition functions of lattices that differ by one."""
    a = site(beta)
    C, T = rules.ignore_derivatives((a[0, 0], a[0]))
    C, T = grown(C, T, rules.ignore_derivatives(a), CHI)
    C, T = rules.fixed_point(lambda state, a: grown(*state, a, CHI), (C, T), a, tol=1e-9)
    side = linalg.einsum("ab,buc,cd->aud", C, T, C)
    full = linalg.einsum("alb,aui,bdj,uldr,irj->", side, T, T, a, side)
    return base.log(full * linalg.trace(C @ C @ C @ C) / (side * side).sum() ** 2)


def onsager(beta):
    k = 2 * np.sinh(2 * beta) / np.cosh(2 * beta) ** 2
    bracket = 1 + 2 / np.pi * (2 * np.tanh(2 * beta) ** 2 - 1) * scipy.special.ellipk(k * k)
    return -bracket / np.tanh(2 * beta)


def energies(beta):
    """The energy per site, as torch and as JAX compute it."""
    with jax.enable_x64(True):
        in_jax = -jax.jit(jax.grad(log_partition))(beta)
    return -rules.grad(log_partition)(torch.tensor(beta, dtype=torch.float64)).item(), float(in_jax)


if __name__ == "__main__":
    for beta in 0.3, 0.35:
        print(
            f"β = {beta}: torch {{:.7f}}, JAX {{:.7f}}, Onsager {onsager(beta):.7f}".format(
                *energies(beta)
            )
        )

"""The Laplacian of a Slater determinant on its node, where the matrix of orbitals is singular.

Four fermions in a plane occupy the orbitals 1, x, y and y - x², each times a Gaussian. The
determinant vanishes when they all lie on the parabola y = x². Its Laplacian, which is the kinetic
energy in quantum Monte Carlo, does not.
"""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import torch

import rules
from rules.linalg import det

jax.config.update("jax_enable_x64", True)

WIDTHS = 1.0, 1.5, 1.5, 2.0
ON_THE_NODE = np.array([[0.0, 0], [1, 1], [-1, 1], [0.5, 0.25]])


def psi(determinant, positions):
    """The wave function at the flattened positions."""
    xp, x, y = rules.namespace(positions), positions[0::2], positions[1::2]
    r2 = x**2 + y**2
    orbitals = [p * xp.exp(-r2 / w**2) for p, w in zip([1, x, y, y - x**2], WIDTHS)]
    return determinant(xp.stack(orbitals, axis=-1))


def leibniz(A):
    """The determinant as a polynomial, which is slow but has no special points."""
    total = 0
    for order in itertools.permutations(range(len(A))):
        swaps = sum(a > b for a, b in itertools.combinations(order, 2))
        total = total + (-1) ** swaps * math.prod(A[i, j] for i, j in enumerate(order))
    return total


def in_torch(determinant):
    def laplacian(positions):
        return torch.func.hessian(lambda r: psi(determinant, r))(torch.tensor(positions)).trace()

    return laplacian


def in_jax(determinant):
    return jax.jit(lambda positions: jax.hessian(lambda r: psi(determinant, r))(positions).trace())


def main():
    places = {"off the node": ON_THE_NODE + 0.25, "on the node": ON_THE_NODE}
    print(f"{'Laplacian':15}" + "".join(f"{place:>18}" for place in places))
    results = {}
    for label, laplacian in [
        ("exact", in_torch(leibniz)),
        ("torch, ours", in_torch(det)),
        ("torch, native", in_torch(torch.linalg.det)),
        ("JAX, ours", in_jax(det)),
        ("JAX, native", in_jax(jnp.linalg.det)),
    ]:
        results[label] = [float(laplacian(positions.ravel())) for positions in places.values()]
        print(f"{label:15}" + "".join(f"{value:18.12f}" for value in results[label]))
    return results


if __name__ == "__main__":
    main()

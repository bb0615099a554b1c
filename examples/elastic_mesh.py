"""The corotational elastic energy of a tetrahedral mesh, and the forces that are its gradient.

Each tetrahedron has a 3×3 deformation gradient F = R S, and stores μ |F - R|² + λ tr(S - I)² / 2.
At rest every F is the identity, whose singular values are all tied. There the forces are zero, but
the derivative of R = U Vh divides by the gaps between those values. That of `polar` does not.
"""

import functools
import itertools
import timeit

import jax
import jax.numpy as jnp
import numpy as np
import torch

import rules
from rules.linalg import polar

MU, LAMBDA = 1.0, 4.0


def cube(cells):
    """The vertices of a unit cube with so many cells a side, and six tetrahedra for each cell."""
    index = np.arange((cells + 1) ** 3).reshape([cells + 1] * 3)
    vertices = np.indices(index.shape).reshape(3, -1).T / cells
    strides = (cells + 1) ** np.arange(3)
    paths = np.array([np.cumsum([0, *order]) for order in itertools.permutations(strides)])
    return vertices, (index[:-1, :-1, :-1].reshape(-1, 1, 1) + paths).reshape(-1, 4)


def twisted(vertices, angle=1.0):
    x, y, z = (vertices - 0.5).T
    c, s = np.cos(angle * z), np.sin(angle * z)
    return np.stack([c * x - s * y, s * x + c * y, 1.2 * z], axis=-1)


def edges(positions, tetrahedra):
    corners = positions[tetrahedra]
    return (corners[:, 1:] - corners[:, :1]).mT


def ours(F):
    return polar(F).U


def native(F):
    U, _, Vh = rules.namespace(F).linalg.svd(F)
    return U @ Vh


def energy(rotation, tetrahedra, inverse_rest, positions):
    """No tetrahedron is turned inside out, and all have the same volume."""
    F = edges(positions, tetrahedra) @ inverse_rest
    R = rotation(F)
    dilation = (R * F).sum((-2, -1)) - 3
    return (MU * ((F - R) ** 2).sum((-2, -1)) + LAMBDA / 2 * dilation**2).mean()


def in_torch(rotation, *mesh):
    slope = torch.func.grad(functools.partial(energy, rotation, *map(torch.tensor, mesh)))
    return lambda positions: -slope(torch.tensor(positions)).numpy()


def in_jax(rotation, *mesh):
    slope, mesh = jax.jit(jax.grad(functools.partial(energy, rotation), 2)), jax.device_put(mesh)
    return lambda positions: -np.asarray(slope(*mesh, jnp.asarray(positions)))


def main(cells=26, frameworks=(("torch", in_torch), ("JAX", in_jax)), repeats=3):
    vertices, tetrahedra = cube(cells)
    poses = [pose.astype("float32") for pose in (vertices, twisted(vertices))]
    mesh = tetrahedra, np.linalg.inv(edges(poses[0], tetrahedra))
    print(f"{len(tetrahedra):,} tetrahedra")
    print(f"{'largest force':15}{'at rest':>12}{'twisted':>12}{'ms':>8}")
    results = {}
    for (name, make), rotation in itertools.product(frameworks, (ours, native)):
        label, forces = f"{name}, {rotation.__name__}", make(rotation, *mesh)
        results[label] = [forces(pose) for pose in poses]
        seconds = min(timeit.repeat(functools.partial(forces, poses[1]), repeat=repeats, number=1))
        sizes = "".join(f"{abs(f).max():12.2e}" for f in results[label])
        print(f"{label:15}{sizes}{seconds * 1e3:8.0f}")
    return results


if __name__ == "__main__":
    main()

"""Topology optimisation: where to put a beam's material, so that it bends least under its load.

The beam rests on its two ends and is pressed in the middle, so its right half is enough. Each
square element has a density between 0 and 1, and a stiffness that goes as the cube of it. With B
the matrix that takes the nodes' displacements to the elements' strains, the stiffness matrix is

    K = B' diag(stiffness) B.

The supports remove some rows and columns of K, and the loss is the compliance f' K^-1 f.
"""

import itertools
import sys
from typing import NamedTuple

import jax
import numpy as np
import scipy.ndimage
import scipy.optimize
import torch
from matplotlib.figure import Figure

import rules
from rules.linalg import Diagonal, PositiveDefinite, Sparse, solve

POISSON, VOID, VOLUME = 0.3, 1e-9, 0.5
"""Poisson's ratio, the stiffness of an empty element, and the share of the beam to be filled."""

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


class Beam(NamedTuple):
    shape: tuple
    strains: Sparse
    free: np.ndarray
    load: np.ndarray


def element_strains():
    """Three strains at each of four Gauss points, scaled so that their squares sum to u' K u."""
    elasticity = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]])
    root, rows = np.linalg.cholesky(elasticity / (1 - POISSON**2)).T, []
    for point in itertools.product(0.5 + np.array([-1, 1]) / 12**0.5, repeat=2):
        hats = 1 - np.abs(CORNERS - point)
        dy, dx = ((2 * CORNERS - 1) * hats[:, ::-1]).T
        strains = np.array([[dx, 0 * dx], [0 * dy, dy], [dy, dx]])
        rows.append(root @ strains.mT.reshape(3, 8) / 2)
    return np.concatenate(rows)


def half_beam(height, width):
    """Each node has two unknowns, its displacements to the right and downwards."""
    unknowns = np.arange(2 * (height + 1) * (width + 1)).reshape(height + 1, width + 1, 2)
    corners = [unknowns[i : i + height, j : j + width] for i, j in CORNERS]
    columns = np.concatenate(corners, -1).reshape(-1, 1, 8)
    rows = np.arange(12 * height * width).reshape(-1, 12, 1)
    entries = [x.ravel() for x in np.broadcast_arrays(element_strains(), rows, columns)]
    free, load = np.ones(unknowns.size, bool), np.zeros(unknowns.size)
    free[unknowns[:, 0, 0]] = free[unknowns[-1, -1, 1]] = False
    load[unknowns[0, 0, 1]] = 1
    return Beam((height, width), Sparse(*entries, (rows.size, unknowns.size)), free, load)


def compliance(density, beam):
    B, free = beam.strains, beam.free
    stiffness = rules.base.repeat(VOID + density.reshape(-1) ** 3, 12)
    K = B.T @ Diagonal(stiffness) @ B
    f = rules.namespace(density).asarray(beam.load[free])
    return f @ solve(PositiveDefinite(K[free][:, free]), f)


def in_torch(beam):
    def step(density):
        value = compliance(density := torch.tensor(density, requires_grad=True), beam)
        return value.item(), torch.autograd.grad(value, density)[0].numpy(force=True)

    return step


def in_jax(beam):
    step = jax.jit(jax.value_and_grad(lambda density: compliance(density, beam)))
    return lambda density: jax.device_get(step(density))


def blurred(x):
    """This keeps the design from forming a checkerboard. It is its own transpose."""
    return scipy.ndimage.gaussian_filter(x, 0.8)


def updated(design, slope):
    """The optimality criterion: move material to where it helps most, and keep the volume."""

    def moved(log_price):
        wanted = design * np.sqrt(np.maximum(-slope, 0) / np.exp(log_price))
        return np.clip(np.clip(wanted, design - 0.2, design + 0.2), 0, 1)

    return moved(scipy.optimize.brentq(lambda p: moved(p).mean() - VOLUME, -50, 50))


def optimise(step, shape, iterations):
    design, history = np.full(shape, VOLUME), []
    for _ in range(iterations):
        value, slope = step(blurred(design))
        design = updated(design, blurred(slope))
        history.append(float(value))
    return blurred(design), history


def main(path="topology.png", shape=(30, 90), iterations=60):
    beam, figure, results = half_beam(*shape), Figure((9, 4), layout="constrained"), {}
    for axes, (name, make) in zip(figure.subplots(2), {"torch": in_torch, "JAX": in_jax}.items()):
        density, history = results[name] = optimise(make(beam), shape, iterations)
        title = f"{name}: the compliance falls from {history[0]:.1f} to {history[-1]:.1f}"
        axes.imshow(np.hstack([density[:, ::-1], density]), cmap="gray_r", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
        print(title)
    figure.savefig(path)
    return results


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    main(*sys.argv[1:2])

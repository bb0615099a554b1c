"""Tuning a chime bar: where to add weights, so that its overtones are in harmony.

A uniform bar rings at frequencies in the ratios 1 : 2.76 : 5.40. Weights along it bring the three
to 220, 660 and 1,320 Hz. With the stiffness matrix K and the mass matrix M, the modes solve

    K v = (2 pi f)^2 M v.

The bar hangs free, so K is singular, and the two lowest modes are rigid motions with f = 0.
"""

import sys
from typing import NamedTuple

import jax
import numpy as np
import scipy.optimize
import torch
from matplotlib.figure import Figure

import rules
from rules.linalg import Diagonal, Sparse, eigsh

LENGTH, RIGIDITY, DENSITY = 0.44, 233.0, 1.08
"""Of an aluminium bar of 40 mm by 10 mm, in m, N m^2 and kg / m."""

TARGETS = 220.0, 660.0, 1320.0

STIFFNESS = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]])
MASS = np.array([[156, 22, 54, -13], [22, 4, 13, -3], [54, 13, 156, -22], [-13, -3, -22, 4]]) / 420
"""Of a cubic element of unit length. Each node has two unknowns, its deflection and its slope."""


class Bar(NamedTuple):
    stiffness: Sparse
    mass: Sparse
    deflections: Sparse
    """The matrix that picks each node's deflection from the unknowns."""


def uniform_bar(elements):
    h, n, nodes = LENGTH / elements, 2 * elements + 2, np.arange(elements + 1)
    places, units = 2 * nodes[:-1, None] + np.arange(4), np.outer([1, h, 1, h], [1, h, 1, h])

    def assembled(element):
        entries = np.broadcast_arrays(units * element, places[:, :, None], places[:, None])
        return Sparse(*[x.ravel() for x in entries], (n, n))

    picks = Sparse(np.ones(len(nodes)), nodes, 2 * nodes, (len(nodes), n))
    return Bar(assembled(RIGIDITY / h**3 * STIFFNESS), assembled(DENSITY * h * MASS), picks)


def modes(weights, bar):
    """The frequencies and the shapes of the three lowest modes that bend the bar."""
    P = bar.deflections
    w, V = eigsh(bar.stiffness, 5, M=bar.mass + P.T @ Diagonal(weights) @ P, which="SA")
    return w[2:] ** 0.5 / (2 * np.pi), P @ V[:, 2:]


def mistuning(weights, bar):
    """The sum of the squared errors, in semitones."""
    xp, frequencies = rules.namespace(weights), modes(weights, bar)[0]
    return ((12 * xp.log2(frequencies / xp.asarray(TARGETS))) ** 2).sum()


def in_torch(bar):
    def step(weights):
        value = mistuning(weights := torch.tensor(weights, requires_grad=True), bar)
        return value.item(), torch.autograd.grad(value, weights)[0].numpy(force=True)

    return step


def in_jax(bar):
    step = jax.jit(jax.value_and_grad(lambda weights: mistuning(weights, bar)))
    return lambda weights: jax.device_get(step(weights))


def tune(step, nodes):
    """The weights in kg, of which none is negative. The search is in units of a node's own mass."""
    unit = DENSITY * LENGTH / nodes

    def scaled(x):
        value, slope = step(unit * x)
        return value, unit * slope

    bounds = scipy.optimize.Bounds(0, np.inf)
    return unit * scipy.optimize.minimize(scaled, np.zeros(nodes), jac=True, bounds=bounds).x


def main(path="tuned_masses.png", elements=200):
    bar, figure, results = uniform_bar(elements), Figure((10, 5), layout="constrained"), {}
    x, columns = np.linspace(0, LENGTH, elements + 1), figure.subplots(2, 2, sharex=True).T
    for (above, below), (name, make) in zip(columns, {"torch": in_torch, "JAX": in_jax}.items()):
        weights = results[name] = tune(make(bar), len(x))
        frequencies, shapes = modes(weights, bar)
        labels = [f"{f:.1f} Hz" for f in frequencies]
        title = f"{name}: {1000 * weights.sum():.0f} g give {', '.join(labels)}"
        above.bar(x, 1000 * weights, x[1], color="gray")
        above.set(title=title, ylabel="weight at each node (g)")
        below.plot(x, shapes / shapes[0], label=labels)
        below.set(xlabel="position (m)", ylabel="mode shape")
        below.legend()
        print(title)
    figure.savefig(path)
    return results


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    main(*sys.argv[1:2])

"""Kepler's equation, solved by SciPy and differentiated implicitly, fits an orbit.

The eccentric anomaly E solves E - e sin E = M. Differentiating that equation gives the partials,
so the solver's steps are never differentiated.
"""

import jax
import numpy as np
import scipy.optimize
import torch

import rules
from rules.base import cos, sin, sqrt


@rules.primitive(host=True)
def anomaly(M, e):
    def solve(M, e):
        return scipy.optimize.brentq(lambda E: E - e * np.sin(E) - M, M - 1, M + 1, xtol=1e-15)

    return np.vectorize(solve, [float])(M, e)


rules.scalar_rule(
    anomaly,
    lambda E, M, e: 1 / (1 - e * cos(E)),
    lambda E, M, e: sin(E) / (1 - e * cos(E)),
)


def position(orbit, t):
    a, e, period = orbit[0], orbit[1], orbit[2]
    E = anomaly(2 * np.pi * t / period, e)
    return a * (cos(E) - e), a * sqrt(1 - e * e) * sin(E)


def misfit(orbit, t, seen_x, seen_y):
    x, y = position(orbit, t)
    return ((x - seen_x) ** 2 + (y - seen_y) ** 2).mean()


def in_torch(orbit, *data):
    gradient, value = torch.func.grad_and_value(misfit)(*map(torch.tensor, (orbit, *data)))
    return value.item(), gradient.numpy(force=True)


in_jax = jax.jit(jax.value_and_grad(misfit))

TRUTH = np.array([1.5, 0.6, 2.0])


def fit(value_and_gradient):
    t = np.linspace(0, 2, 20)
    data = t, *position(TRUTH, t)
    options = {"jac": True, "bounds": [(0.1, 5), (0, 0.95), (1, 3)], "tol": 1e-14}
    return scipy.optimize.minimize(value_and_gradient, [1.0, 0.2, 2.2], data, **options).x


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    print("       semi-major axis, eccentricity, period")
    for name, orbit in ("truth", TRUTH), ("torch", fit(in_torch)), ("JAX", fit(in_jax)):
        print(f"{name:6}", orbit.round(6))

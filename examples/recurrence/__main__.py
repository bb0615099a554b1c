"""Fits the time constant of a moving average over uneven times, in torch and in JAX."""

import jax
import numpy as np
import scipy.optimize
import torch

import rules

from . import recurrence, xla  # noqa: F401

TRUTH = 0.7


def smoothed(time_constant, gaps, x):
    decay = rules.base.exp(-gaps / time_constant)
    return recurrence(decay, (1 - decay) * x, 0.0)


def misfit(time_constant, gaps, x, seen):
    return ((smoothed(time_constant, gaps, x) - seen) ** 2).mean()


def in_torch(*args):
    gradient, value = torch.func.grad_and_value(misfit)(*map(torch.tensor, args))
    return value.item(), gradient.numpy(force=True)


in_jax = jax.jit(jax.value_and_grad(misfit))


def fit(value_and_gradient, n=10_000):
    rng = np.random.default_rng(0)
    gaps, x = rng.exponential(0.1, n), rng.normal(size=n)
    data = gaps, x, smoothed(TRUTH, gaps, x)
    options = {"jac": True, "bounds": [(0.01, 10)], "tol": 1e-14}
    return scipy.optimize.minimize(value_and_gradient, [0.2], data, **options).x[0]


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    print(f"truth {TRUTH}, torch {fit(in_torch):.6f}, JAX {fit(in_jax):.6f}")

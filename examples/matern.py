"""A Gaussian process that learns the smoothness of its Matérn kernel, in torch and in JAX.

The smoothness is the order of a Bessel function, so the likelihood needs the slope of `log_kv` in
its order. The data are drawn from a process of known smoothness, once rough and once smooth.
"""

import math

import jax
import numpy as np
import torch
from scipy.optimize import minimize

import rules
from rules import linalg, special

jax.config.update("jax_enable_x64", True)

NOISE = 0.01


def matern(distance, smoothness, length):
    """The correlation 2^(1 - v) z^v K_v(z) / Γ(v), where z = √(2v) distance / length.

    At distance 0 that is 0 times infinity. The limit is 1 for every v and length, so the formula
    gets a harmless distance there, and its result is dropped.
    """
    xp, v, apart = rules.namespace(distance), smoothness, distance > 0
    z = xp.sqrt(2 * v) * xp.where(apart, distance, 1) / length
    log = (1 - v) * math.log(2) - special.gammaln(v) + v * xp.log(z) + special.log_kv(v, z)
    return xp.where(apart, xp.exp(log), 1)


def covariance(parameters, X):
    """The parameters are the logs of the smoothness, the length and the signal's scale."""
    xp = rules.namespace(parameters)
    smoothness, length, signal = xp.unstack(xp.exp(parameters))
    K = signal**2 * matern(linalg.cdist(X, X), smoothness, length)
    return K + NOISE**2 * xp.eye(len(X), dtype=X.dtype)


def loss(parameters, X, y):
    """The negative log likelihood, up to a constant."""
    K = covariance(parameters, X)
    return (y @ linalg.solve(K, y, assume_a="pos") + linalg.logdet(K, assume_a="pos")) / 2


def data(smoothness, count):
    """The first input is measured twice, so a distance off the diagonal is 0 too."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0, count / 6, (count, 1))
    X[1] = X[0]
    K = covariance(np.log([smoothness, 1, 1]), X)
    return X, np.linalg.cholesky(K) @ rng.standard_normal(count)


def in_torch(parameters, X, y):
    parameters = torch.tensor(parameters, requires_grad=True)
    value = loss(parameters, torch.tensor(X), torch.tensor(y))
    return value.item(), torch.autograd.grad(value, parameters)[0].numpy(force=True)


in_jax = jax.jit(jax.value_and_grad(loss))


def fit(step, X, y):
    """The smoothness, length and scale of greatest likelihood, from a start of 1 for each."""
    found = minimize(step, np.zeros(3), (X, y), method="L-BFGS-B", jac=True, bounds=[(-3, 3)] * 3)
    return np.exp(found.x)


if __name__ == "__main__":
    for smoothness in 0.6, 2.5:
        X, y = data(smoothness, 120)
        for name, step in ("torch", in_torch), ("JAX", in_jax):
            v, length, signal = fit(step, X, y)
            print(f"{name:6} v = {v:.3f} for {smoothness}, length {length:.3f}, scale {signal:.3f}")

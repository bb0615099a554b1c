"""A Matérn Gaussian process, fitted to data that measure each input three times.

The likelihood is written once. Its distances are zero between repeated inputs, where the square
root in the usual spelling has an infinite slope, although the kernel is smooth.
"""

import math
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import torch
from scipy.optimize import minimize

import rules
from rules import linalg

jax.config.update("jax_enable_x64", True)


def native(xp):
    """The same three functions in a framework's own operations."""
    return SimpleNamespace(
        cdist=lambda x, y: xp.sqrt(((x[:, None] - y[None]) ** 2).sum(-1)),
        solve=lambda K, y, assume_a: xp.linalg.solve(K, y),
        logdet=lambda K, assume_a: xp.linalg.slogdet(K)[1],
    )


def loss(ops, parameters, X, y):
    """The negative log likelihood. The parameters are the logs of two lengths and two scales."""
    xp = rules.namespace(parameters)
    scales = xp.exp(parameters)
    Z, signal, noise = X / scales[:2], scales[2], scales[3]
    r = math.sqrt(3) * ops.cdist(Z, Z)
    K = signal**2 * (1 + r) * xp.exp(-r) + noise**2 * xp.eye(len(y), dtype=y.dtype)
    misfit = y @ ops.solve(K, y, assume_a="pos")
    return (misfit + ops.logdet(K, assume_a="pos") + len(y) * math.log(2 * math.pi)) / 2


def in_torch(ops, X, y):
    def step(parameters):
        parameters = torch.tensor(parameters, requires_grad=True)
        value = loss(ops, parameters, torch.tensor(X), torch.tensor(y))
        return value.item(), torch.autograd.grad(value, parameters)[0].numpy(force=True)

    return step


def in_jax(ops, X, y):
    both = jax.jit(jax.value_and_grad(lambda parameters: loss(ops, parameters, X, y)))
    return lambda parameters: jax.tree.map(np.array, both(parameters))


def data():
    """The function varies faster along the first axis, and the noise is 0.1."""
    rng = np.random.default_rng(0)
    X = np.repeat(rng.uniform(-2, 2, (30, 2)), 3, axis=0)
    return X, np.sin(2 * X[:, 0]) + np.cos(X[:, 1] / 2) + 0.1 * rng.standard_normal(len(X))


@np.printoptions(precision=4, suppress=True)
def main():
    (X, y), start, results = data(), np.zeros(4), {}
    print(f"{'':15}{'gradient at the start':40}fitted lengths, signal and noise")
    for label, step in [
        ("torch, ours", in_torch(linalg, X, y)),
        ("torch, native", in_torch(native(torch), X, y)),
        ("JAX, ours", in_jax(linalg, X, y)),
        ("JAX, native", in_jax(native(jnp), X, y)),
    ]:
        gradient, fitted = step(start)[1], None
        if np.isfinite(gradient).all():
            fitted = np.exp(minimize(step, start, jac=True, method="L-BFGS-B").x)
        print(f"{label:15}{gradient!s:40}{'no fit' if fitted is None else fitted}")
        results[label] = gradient, fitted
    return results


if __name__ == "__main__":
    main()

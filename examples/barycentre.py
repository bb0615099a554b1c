"""The Bures–Wasserstein barycentre of three covariances, by gradient descent from the identity.

The loss is written once. The square root of the starting point has one repeated eigenvalue, where
a square root built on the framework's own `eigh` has no gradient.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import torch

from rules.linalg import sqrtmh

jax.config.update("jax_enable_x64", True)

COVARIANCES = np.array(
    [
        [[2.0, 0.6, 0.0], [0.6, 1.0, 0.2], [0.0, 0.2, 0.5]],
        [[1.0, -0.3, 0.4], [-0.3, 2.5, 0.0], [0.4, 0.0, 1.5]],
        [[0.7, 0.1, -0.2], [0.1, 0.9, 0.5], [-0.2, 0.5, 3.0]],
    ]
)


def loss(S, C, sqrt):
    """The mean squared Wasserstein distance from N(0, S) to each N(0, C[k])."""
    R = sqrt(S)
    return (S + C - 2 * sqrt(R @ C @ R)).mean(0).trace()


def native_sqrt(xp, A):
    w, V = xp.linalg.eigh(A)
    return (V * xp.sqrt(w)[..., None, :]) @ V.mT


def torch_gradient(sqrt):
    def gradient(S):
        S = torch.tensor(S, requires_grad=True)
        loss(S, torch.tensor(COVARIANCES), sqrt).backward()
        return S.grad.numpy(force=True)

    return gradient


def jax_gradient(sqrt):
    return jax.jit(jax.grad(lambda S: loss(S, COVARIANCES, sqrt)))


def descend(gradient, steps=20):
    """The barycentre, by steps along geodesics; None if a gradient is not finite."""
    S = eye = np.eye(3)
    for _ in range(steps):
        G = np.asarray(gradient(S))
        if not np.isfinite(G).all():
            return None
        S = (eye - G) @ S @ (eye - G).T
    return S


def residual(S):
    """How far S is from the mean of the sqrt(R C[k] R), which the barycentre equals."""
    R = sqrtmh(S)
    return np.abs(S - sqrtmh(R @ COVARIANCES @ R).mean(0)).max()


@np.printoptions(precision=4, suppress=True)
def main():
    for label, gradient in [
        ("torch, ours", torch_gradient(sqrtmh)),
        ("torch, native", torch_gradient(functools.partial(native_sqrt, torch))),
        ("JAX, ours", jax_gradient(sqrtmh)),
        ("JAX, native", jax_gradient(functools.partial(native_sqrt, jnp))),
    ]:
        first, S = np.asarray(gradient(np.eye(3)))[0], descend(gradient)
        end = "no step" if S is None else f"variances {np.diag(S)}, residual {residual(S):.0e}"
        print(f"{label:15}first row of the gradient at I {first!s:27}{end}")


if __name__ == "__main__":
    main()

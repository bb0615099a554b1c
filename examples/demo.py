"""Gradients at hard points: ours beside each framework's own, all computed now."""

import operator

import jax
import jax.numpy as jnp
import numpy as np
import torch

import rules
from rules.base import pow
from rules.linalg import cdist, det, norm

jax.config.update("jax_enable_x64", True)


def on_numpy(f, args, i):
    y, pullback = rules.rrule(f, *args)
    return y, pullback(1.0)[1 + i]


def in_torch(f, args, i):
    args = [torch.tensor(x, requires_grad=True) if isinstance(x, np.ndarray) else x for x in args]
    y = f(*args)
    y.sum().backward()
    return y.numpy(force=True), args[i].grad.numpy(force=True)


def in_jax(f, args, i):
    def total(x):
        y = f(*args[:i], x, *args[i + 1 :])
        return y.sum(), y

    gradient, y = jax.jit(jax.grad(total, has_aux=True))(args[i])
    return np.asarray(y), np.asarray(gradient)


def both(y, gradient):
    return f"value {y:<12.7g} gradient {gradient} {gradient.dtype}"


def show(title, ours, torch_own, jax_own, *args, report=both):
    """The gradient is that in the first array among `args`."""
    print(f"\n{title}")
    i = [isinstance(x, np.ndarray) for x in args].index(True)
    for label, run, f in [
        ("NumPy, ours", on_numpy, ours),
        ("torch, ours", in_torch, ours),
        ("torch, native", in_torch, torch_own),
        ("JAX, ours", in_jax, ours),
        ("JAX, native", in_jax, jax_own),
    ]:
        print(f"  {label:15}{report(*run(f, args, i))}")


@np.printoptions(precision=4)
def main():
    rng = np.random.default_rng(0)
    norms = norm, torch.linalg.norm, jnp.linalg.norm
    show("The norm at 0", *norms, np.zeros(2, "float32"))
    show("The norm of (3e25, 4e25)", *norms, np.array([3e25, 4e25], "float32"))
    show("The norm of (3e-25, 4e-25)", *norms, np.array([3e-25, 4e-25], "float32"))
    x = rng.standard_normal(4_000_000).astype("float32")
    exact = np.linalg.norm(x.astype(float), 3)
    show(
        "The 3-norm of 4M float32 entries",
        *norms,
        x,
        3,
        report=lambda y, _: f"relative error {abs(y / exact - 1):.1e}",
    )

    show("x ** 0.0 at 0", pow, operator.pow, operator.pow, np.zeros(()), 0.0)
    show(
        "(-2) ** p at p = 2, in the exponent",
        pow,
        operator.pow,
        operator.pow,
        -2.0,
        np.array(2.0),
    )

    points = rng.standard_normal((1, 27, 32)).astype("float32")
    show(
        "The distances from 27 points to a copy of them",
        cdist,
        torch.cdist,
        lambda x, y: jnp.linalg.norm(x[..., None, :] - y[..., None, :, :], axis=-1),
        points,
        points.copy(),
        report=lambda D, gradient: (
            f"largest on the diagonal {np.diagonal(D[0]).max():<10.2g}"
            f"gradient finite: {np.isfinite(gradient).all()}"
        ),
    )

    determinants = det, torch.linalg.det, jnp.linalg.det
    show(
        "det at diag(0, 1, 2, 3)",
        *determinants,
        np.diag([0.0, 1, 2, 3]),
        report=lambda _, gradient: f"diagonal of the gradient {np.diagonal(gradient) + 0}",
    )
    show(
        "det at diag(1e200, 1e200, 1e-200, 1e-200)",
        *determinants,
        np.diag([1e200, 1e200, 1e-200, 1e-200]),
        report=lambda y, _: f"value {y:.7g}",
    )


if __name__ == "__main__":
    main()

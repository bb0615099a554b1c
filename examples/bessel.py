"""A SciPy function given a rule by its user: Bessel's J, to any order of derivative in x.

The recurrence 2 J'(v) = J(v - 1) - J(v + 1) calls the primitive again, so it can be differentiated.
The built-in `rules.special.jv` has the derivatives in the order too, which this one refuses.
"""

import jax
import numpy as np
import scipy.special
import torch

import rules


@rules.primitive(host=True)
def jv(v, x):
    return scipy.special.jv(v, x)


rules.scalar_rule(
    jv,
    lambda y, v, x: rules.not_implemented("the derivative of jv in its order"),
    lambda y, v, x: (jv(v - 1, x) - jv(v + 1, x)) / 2,
)


def derivatives(framework, v, x):
    """J and its first two derivatives. `framework` is `torch.func` or `jax`."""
    slope = framework.grad(lambda x: jv(v, x))
    return jv(v, x), framework.vmap(slope)(x), framework.vmap(framework.grad(slope))(x)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    v, x = 1.5, np.array([0.5, 2.0, 7.0])
    for name, framework, array in (
        ("torch", torch.func, torch.tensor),
        ("JAX", jax, jax.numpy.array),
    ):
        J, slope, curvature = map(np.asarray, derivatives(framework, v, array(x)))
        residual = x**2 * curvature + x * slope + (x**2 - v**2) * J
        print(f"{name:6} J'' = {curvature}, and Bessel's equation leaves {abs(residual).max():.0e}")

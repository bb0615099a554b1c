"""Moving NumPy values to each library and back, and the routes to a gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import torch

import rules

LIBRARIES = ["numpy", "torch", "jax"]
ROUTES = ["numpy", "torch", "jax", "autograd", "jit"]
"""`rrule` on each library, `torch.autograd`, and `jax.vjp` under `jit`."""


def to(library, value, dtype=None):
    """`value` as an array of the library. `dtype` is a name, and may be "bfloat16"."""
    x = np.asarray(value, None if dtype == "bfloat16" else dtype)
    if library == "torch":
        return torch.tensor(x.copy(), dtype=dtype and getattr(torch, dtype))
    return jnp.asarray(x, dtype) if library == "jax" else x


def host(x):
    """An array of any library as a NumPy array; bfloat16 as float32."""
    if isinstance(x, torch.Tensor):
        return (x.float() if x.dtype is torch.bfloat16 else x).numpy(force=True)
    return np.asarray(x, np.float32 if getattr(x, "dtype", None) == jnp.bfloat16 else None)


def _moved(library, values):
    return [to(library, v) if isinstance(v, np.ndarray | np.generic) else v for v in values]


def gradient(route, f, *args, wrt=0, y_bar=1.0, **kwargs):
    """The cotangent of `args[wrt]` by one of ROUTES, as a NumPy array. `f` has one output."""
    library = {"autograd": "torch", "jit": "jax"}.get(route, route)
    *args, y_bar = _moved(library, [*args, y_bar])

    def g(x):
        return f(*args[:wrt], x, *args[wrt + 1 :], **kwargs)

    if route == "autograd":
        y = g(args[wrt].requires_grad_())
        return host(torch.autograd.grad(y, args[wrt], torch.ones_like(y) * y_bar)[0])
    if route == "jit":

        def pull(x, y_bar):
            y, vjp = jax.vjp(g, x)
            return vjp(jnp.broadcast_to(y_bar, y.shape).astype(y.dtype).conj())[0].conj()

        return host(jax.jit(pull)(args[wrt], y_bar))
    return host(rules.rrule(f, *args, **kwargs)[1](y_bar)[1 + wrt])


def hessian(framework, f, x):
    """The Hessian of a real scalar function: reverse over reverse in torch, forward in JAX."""
    if framework == "torch":
        return host(torch.autograd.functional.hessian(f, to("torch", x)))
    return host(jax.jit(jax.hessian(f))(to("jax", x)))

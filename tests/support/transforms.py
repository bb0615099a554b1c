"""Each framework's transforms, as ways to the slope or the curvature of an elementwise function."""

import jax
import jax.numpy as jnp
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

OBJECTS_BREAK_GRAPHS = torch.__version__.startswith("2.11.")
"""The limit of that version which docs/torch.md states."""


def _backward(f, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(f(x).sum(), x)[0]


def _double_backward(f, x):
    x = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(f(x).sum(), x, create_graph=True)
    return torch.autograd.grad(slope.sum(), x)[0]


def _dual(f, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, torch.ones_like(x)))).tangent


def _compiled(f, x):
    torch.compiler.reset()
    return _backward(torch.compile(lambda x: f(x), fullgraph=True, backend="aot_eager"), x)


def _total(f):
    return lambda x: f(x).sum()


def _scanned(f):
    return lambda x: jax.lax.scan(lambda total, x: (total + f(x), None), 0.0, x)[0]


func = torch.func

# Each is a framework, a name, the order of the derivative, and `transform(f, x)`.
TRANSFORMS = [
    ("torch", "backward", 1, _backward),
    ("torch", "forward AD", 1, _dual),
    ("torch", "func.grad", 1, lambda f, x: func.grad(_total(f))(x)),
    ("torch", "func.jvp", 1, lambda f, x: func.jvp(f, (x,), (torch.ones_like(x),))[1]),
    ("torch", "func.vmap", 1, lambda f, x: func.vmap(func.grad(f))(x)),
    (
        "torch",
        "checkpoint",
        1,
        lambda f, x: _backward(lambda x: checkpoint(f, x, use_reentrant=False), x),
    ),
    ("torch", "compile(fullgraph=True)", 1, _compiled),
    ("torch", "double backward", 2, _double_backward),
    ("torch", "func.hessian", 2, lambda f, x: func.hessian(_total(f))(x).diagonal()),
    (
        "torch",
        "func.jacfwd twice",
        2,
        lambda f, x: func.jacfwd(func.jacfwd(_total(f)))(x).diagonal(),
    ),
    ("jax", "grad", 1, lambda f, x: jax.grad(_total(f))(x)),
    ("jax", "jvp", 1, lambda f, x: jax.jvp(f, (x,), (jnp.ones_like(x),))[1]),
    ("jax", "jit", 1, lambda f, x: jax.jit(jax.grad(_total(f)))(x)),
    ("jax", "vmap", 1, lambda f, x: jax.jit(jax.vmap(jax.grad(f)))(x)),
    ("jax", "scan", 1, lambda f, x: jax.grad(_scanned(f))(x)),
    ("jax", "checkpoint", 1, lambda f, x: jax.jit(jax.grad(_total(jax.checkpoint(f))))(x)),
    ("jax", "grad twice", 2, lambda f, x: jax.jit(jax.vmap(jax.grad(jax.grad(f))))(x)),
    ("jax", "hessian", 2, lambda f, x: jax.jit(jax.hessian(_total(f)))(x).diagonal()),
    (
        "jax",
        "jacfwd twice",
        2,
        lambda f, x: jax.jit(jax.jacfwd(jax.jacfwd(_total(f))))(x).diagonal(),
    ),
]

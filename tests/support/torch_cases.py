"""Functions with rules, points to differentiate them at, and finite differences to compare with."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import pytest
import torch

import rules
from adapters.torch import wrap
from rules import NoTangent, Thunk, ZeroTangent
from rules.base import cos, exp, log, pow, sin, sqrt
from rules.linalg import cdist, cofactor, det, norm, slogdet
from tests.support.flat import is_data

# `torch.jit.trace`. torch 2.16 still has the tracer, but no public name for it.
jit_trace = torch.jit._trace.trace


def tensor(values, requires_grad=False):
    return torch.tensor(values, dtype=torch.float64, requires_grad=requires_grad)


def random(*shape, dtype=torch.float64, seed=0):
    """Drawn on the CPU, so that every device gets the same numbers."""
    x = torch.randn(shape, dtype=dtype, device="cpu", generator=torch.Generator().manual_seed(seed))
    return x.to(torch.get_default_device())


def diagonal(*entries):
    return torch.diag(tensor(entries))


def grad(f, x, **options):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(f(x).sum(), x, **options)[0]


def close(actual, expected):
    torch.testing.assert_close(actual, torch.as_tensor(expected, dtype=actual.dtype))


def with_rrule(kernel, rule):
    f = rules.primitive(kernel)
    rules.rrule.register(f)(rule)
    return f


# The kernels detach, so a gradient that bypassed the rule would be missing.


@rules.primitive
def smooth_abs(x, eps):
    return (x * x + eps * eps).sqrt().detach()


@rules.rrule.register(smooth_abs)
def _(x, eps):
    y = smooth_abs(x, eps)
    return y, lambda y_bar: (NoTangent(), y_bar * x / y, Thunk(lambda: y_bar * eps / y))


@rules.frule.register(smooth_abs)
def _(dots, x, eps):
    y = smooth_abs(x, eps)
    return y, (x * dots[1] + eps * dots[2]) / y


@rules.primitive
def cube(x):
    return (x * x * x).detach()


@rules.rrule.register(cube)
def _(x):
    slope = (3 * x * x).conj()  # Neither an input nor an output.
    return cube(x), lambda y_bar: (NoTangent(), y_bar * slope)


@rules.frule.register(cube)
def _(dots, x):
    return cube(x), 3 * x * x * dots[1]


@rules.primitive
def several(x):
    """Two floating outputs, an integer one and a piecewise constant one."""
    return x.sin().detach(), x.exp().detach(), x.argmax(), x.floor().detach()


@rules.rrule.register(several)
def _(x):
    y = several(x)
    return y, lambda bars: (NoTangent(), bars[0] * x.cos() + bars[1] * y[1])


@rules.frule.register(several)
def _(dots, x):
    y = several(x)
    return y, (dots[1] * x.cos(), dots[1] * y[1], NoTangent(), ZeroTangent())


def linear(kernel, adjoint):
    f = rules.primitive(kernel)
    rules.linear_rule(f, adjoint)
    return f


identity = linear(lambda x: x, lambda y_bar, x: y_bar)
transposed = linear(lambda x: x.mT, lambda y_bar, x: y_bar.mT)
flat_double = linear(lambda x: (2 * x).view(-1), lambda y_bar, x: 2 * y_bar.reshape(x.shape))


@rules.primitive
def twice(x):
    y = x.exp().detach()
    return y, y


@rules.rrule.register(twice)
def _(x):
    y, z = twice(x)
    return (y, z), lambda bars: (NoTangent(), bars[0] * y + bars[1] * z)


@rules.frule.register(twice)
def _(dots, x):
    y, z = twice(x)
    return (y, z), (dots[1] * y, dots[1] * z)


@rules.primitive
def second_of(a, b):
    return b


rules.rrule.register(second_of)(lambda a, b: (b, lambda y_bar: (NoTangent(), ZeroTangent(), y_bar)))
rules.frule.register(second_of)(lambda dots, a, b: (b, 1 * dots[2]))


class Case(NamedTuple):
    f: Callable
    x: torch.Tensor


def _weighted(outputs):
    return sum((i + 1) * y for i, y in enumerate(outputs))


_positive, _complex = random(3).abs() + 0.5, functools.partial(random, dtype=torch.complex128)
_det, _norm = wrap(torch.linalg.det), wrap(torch.norm)

REAL = {
    "elementwise": Case(lambda x: sin(x) * cos(x) + exp(x) * log(x) + sqrt(x), _positive),
    "sin squared at 0": Case(lambda x: pow(sin(x), 2), tensor([0.0, 1.0])),
    "pow": Case(lambda x: pow(x, x[0]) + pow(x, 2.5) + pow(2.0, x), _positive),
    "pow at 0": Case(lambda x: pow(x, 0) + pow(x, 1) + pow(x, 2), tensor([0.0, -2.0])),
    "norm": Case(lambda x: norm(x) + norm(x, 3, axis=0) + norm(x, 1), random(2, 2)),
    "norm in p": Case(lambda x: norm(x[1:], 1 + x[0]), _positive),
    "cdist": Case(lambda x: cdist(x[:1], x[1:]) + cdist(x[:1], x[1:], 3), random(3, 2)),
    "det, closed form": Case(det, random(2, 2, 2)),
    "det at rank 3": Case(det, diagonal(0, 1, 2, 3)),
    "det at rank 2": Case(det, diagonal(0, 0, 2, 3)),
    "cofactor": Case(cofactor, diagonal(0, 1, 2)),
    "slogdet": Case(lambda A: _weighted(slogdet(A)), random(2, 2)),
    "wrapped": Case(lambda A: _det(A) * _norm(A), random(2, 2)),
    "user": Case(lambda x: smooth_abs(x, x[0]) + smooth_abs(x, eps=0.5), random(3)),
    "intermediate": Case(cube, random(3)),
    "several outputs": Case(lambda x: _weighted(several(x)), random(3)),
    "unused outputs": Case(lambda x: several(x)[1], random(3)),
    "identity": Case(lambda x: identity(x) * x, random(3)),
    "second input": Case(lambda x: second_of(x.sin(), x * x) * x, random(3)),
    "view of the input": Case(lambda x: transposed(x) * x, random(2, 2)),
    "view of a temporary": Case(lambda x: flat_double(x) ** 2, random(2, 2)),
    "one output twice": Case(lambda x: _weighted(twice(x)), random(3)),
    "not contiguous": Case(lambda x: norm(x.mT[::2]) * cube(x[0].expand(2, 3)), random(2, 3)),
}
COMPLEX = {
    "complex elementwise": Case(lambda z: sin(z) * exp(z) + log(z) * sqrt(z), _complex(2)),
    "complex pow": Case(lambda z: pow(z, z[0]) + pow(z, 3), _complex(2)),
    "complex norm": Case(lambda z: norm(z) + norm(z, 3), _complex(2)),
    "complex cdist": Case(lambda z: cdist(z[:1], z[1:]), _complex(2, 2)),
    "complex det": Case(det, _complex(2, 2)),
    "complex slogdet": Case(lambda A: _weighted(slogdet(A)), _complex(2, 2)),
    "complex user": Case(cube, _complex(2)),
}


def each(cases):
    return pytest.mark.parametrize(("f", "x"), cases.values(), ids=cases)


def differences(f, x, h=1e-3):
    """The Jacobian, to fourth order in `h`."""
    steps = h * torch.eye(x.numel(), dtype=x.dtype).reshape(-1, *x.shape)
    columns = [(8 * (f(x + e) - f(x - e)) - f(x + 2 * e) + f(x - 2 * e)) / (12 * h) for e in steps]
    return torch.stack(columns, -1).reshape(*columns[0].shape, *x.shape)


def hard_points(A, x, points, base):
    """One sum, whose native gradient at `HARD_POINTS` is wrong or NaN in part."""
    return det(A) + norm(x) + cdist(points, points).sum() + (pow(base, 0.0) + pow(base, 2.5)).sum()


HARD_POINTS = diagonal(0, 1, 2, 3), tensor([0, 0]), tensor([[0, 0], [3, 4]]), tensor([0, 4])
HARD_GRADIENTS = diagonal(6, 0, 0, 0), [0, 0], [[-1.2, -1.6], [1.2, 1.6]], [0, 20]


def check_hard_points(f):
    inputs = [x.clone().requires_grad_() for x in HARD_POINTS]
    y = f(*inputs)
    close(y, 44)
    for actual, expected in zip(torch.autograd.grad(y, inputs), HARD_GRADIENTS):
        close(actual, expected)


def results(call, inputs):
    outputs, pull = call.reverse(inputs)
    x_bars = pull([torch.ones_like(y) if is_data(y) else None for y in outputs])
    x_dots = [torch.ones_like(x) if i in call.free else None for i, x in enumerate(inputs)]
    again, y_dots = call.forward(inputs, x_dots)
    return [x for x in (*outputs, *x_bars, *again, *y_dots) if isinstance(x, torch.Tensor)]

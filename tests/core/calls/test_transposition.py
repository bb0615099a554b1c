"""One mode from the other."""

import itertools

import jax
import numpy as np
import pytest
import torch

import rules
from rules import NoTangent, Thunk, ignore_derivatives
from rules.backends import conj
from tests.support.libraries import host, to

FRAMEWORKS = {"torch": torch.func, "jax": jax}


def define(mode):
    """Two outputs, a broadcast, a real argument among complex ones, and an integer."""

    @rules.primitive
    def f(a, z, n=2):
        return ignore_derivatives((a * z**n, z.real.sum()))

    def reverse(a, z, n):
        def pullback(y_bar):
            z_bar = y_bar[0] * conj(n * a * z ** (n - 1)) + y_bar[1] / 2
            return NoTangent(), Thunk(lambda: y_bar[0] * conj(z**n)), z_bar, NoTangent()

        return f(a, z, n), pullback

    def forward(dots, a, z, n):
        total = dots[2] if isinstance(dots[2], rules.ZeroTangent) else dots[2].real.sum()
        return f(a, z, n), (dots[1] * z**n + n * a * z ** (n - 1) * dots[2], total)

    getattr(rules, mode).register(f)(reverse if mode == "rrule" else forward)
    return f


@pytest.mark.parametrize("mode", ["rrule", "frule"])
@pytest.mark.parametrize("library", FRAMEWORKS)
def test_hessian(mode, library):
    def loss(f):
        def g(x):
            y, total = f(x[:2, None], x[2:4] + 1j * x[4:])
            return (y * y * (1 + 2j)).real.sum() + total**2

        return g

    x, framework = to(library, np.linspace(-1, 2, 6)), FRAMEWORKS[library]
    expected = jax.jit(jax.hessian(loss(lambda a, z: (a * z**2, z.real.sum()))))(host(x))
    jit = jax.jit if framework is jax else lambda f: f
    np.testing.assert_allclose(host(jit(framework.hessian(loss(define(mode))))(x)), expected)


@pytest.mark.parametrize(
    ("library", "leave"),
    [*itertools.product(FRAMEWORKS, [float, np.asarray]), ("torch", torch.detach)],
)
def test_the_error_names_the_missing_rule(library, leave):
    @rules.primitive
    def reverse_only(x):
        return 2 * x

    @rules.primitive
    def forward_only(x):
        return 2 * x

    rules.rrule.register(reverse_only)(lambda x: (2 * x, lambda v: (NoTangent(), 2 * leave(v))))
    rules.frule.register(forward_only)(lambda dots, x: (2 * x, 2 * leave(dots[1])))
    x, framework = to(library, 1.0), FRAMEWORKS[library]
    with pytest.raises(rules.NoRuleError, match="reverse_only has no frule"):
        framework.jvp(reverse_only, (x,), (x,))
    with pytest.raises(rules.NoRuleError, match="forward_only has no rrule"):
        framework.grad(forward_only)(x)

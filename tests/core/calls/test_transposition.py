"""One mode from the other."""

import functools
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
    [*itertools.product(FRAMEWORKS, [float, np.asarray, ignore_derivatives])],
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


def with_rule(mode, linear, kernel=None):
    """The symmetric map `linear`, with one rule."""
    f = rules.primitive(lambda x: (kernel or linear)(x))
    if mode == "rrule":
        rules.rrule.register(f)(lambda x: (f(x), lambda v: (NoTangent(), linear(v))))
    else:
        rules.frule.register(f)(lambda dots, x: (f(x), linear(dots[1])))
    return f


def by_transposition(library, mode):
    return getattr(FRAMEWORKS[library], "jacfwd" if mode == "rrule" else "jacrev")


def without_grad(v):
    with torch.no_grad():
        return 1 * v


DETACHES = {"torch": [torch.detach, without_grad], "jax": [jax.lax.stop_gradient]}
SPOILED = {
    "all": lambda cut, v: cut(v),
    "a term": lambda cut, v: v + cut(v) / 100,
    "what is 0 for equal entries": lambda cut, v: v + cut(v - v.mean()),
    "a tiny map": lambda cut, v: 1e-30 * (v + cut(v)),
    "clipped": lambda cut, v: v.clip(-1, 1),
}


@pytest.mark.parametrize("name", SPOILED)
@pytest.mark.parametrize("mode", ["rrule", "frule"])
@pytest.mark.parametrize("library", FRAMEWORKS)
def test_a_rule_that_detaches_part_of_its_tangent_is_loud(library, mode, name):
    x, jacobian = to(library, [1, 2, 3], "float32"), by_transposition(library, mode)
    for cut in DETACHES[library]:
        f = with_rule(mode, functools.partial(SPOILED[name], cut), lambda x: 2 * x)
        if library == "jax":
            assert np.isnan(jax.jit(jacobian(f))(x)).all()
        try:
            assert np.isnan(host(jacobian(f)(x))).all()
        except rules.NoRuleError as error:
            assert "detaches its tangent" in str(error)


@pytest.mark.parametrize("library", FRAMEWORKS)
def test_a_detached_imaginary_part_is_loud(library):
    f = with_rule("rrule", lambda v: v.real + 1j * ignore_derivatives(v.imag), lambda z: 1 * z)
    z = to(library, 1 + 1j)
    with pytest.raises(rules.NoRuleError, match="detaches its tangent"):
        FRAMEWORKS[library].jvp(f, (z,), (z,))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("library", FRAMEWORKS)
def test_rounding_and_a_detached_scale_raise_no_alarm(library, dtype):
    """The first is the pullback of a saturated softmax, which is all rounding."""
    eps = float(np.finfo(dtype).eps)
    y, x = to(library, [1 - eps, eps / 2, eps / 2], dtype), to(library, [1, 2, 3], dtype)

    def rescaled(v):
        size = ignore_derivatives(abs(v).max())
        return v / size * size

    for linear, expected in (lambda v: y * (v - (y * v).sum()), 0), (rescaled, np.eye(3)):
        jacobian = by_transposition(library, "rrule")(with_rule("rrule", linear))
        found = (jax.jit(jacobian) if library == "jax" else jacobian)(x)
        assert found.dtype == x.dtype
        np.testing.assert_allclose(host(found), expected, atol=4 * eps)


def test_a_transposed_rule_can_be_exported_and_transposed_again():
    f, x = with_rule("frule", lambda v: 2 * v), to("jax", [1.0, 2])
    exported = jax.export.export(jax.jit(jax.grad(lambda x: f(x).sum())))(x)
    np.testing.assert_allclose(exported.call(x), 2)
    again = jax.jit(lambda x: jax.linear_transpose(jax.vjp(f, x)[1], x)((x,))[0])
    np.testing.assert_allclose(again(x), 2 * x)

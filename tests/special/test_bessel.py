"""The Bessel functions of real order, at their hard points."""

import subprocess
import sys
import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import torch
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal

import rules
from benchmarks.truths_bessel import NAMES, truth
from rules import special
from tests.support.libraries import gradient, hessian, to

MODIFIED = NAMES[2:]
inf, nan = np.inf, np.nan


@pytest.mark.parametrize("name", NAMES[:6])
def test_negative_orders_and_arguments_are_as_in_scipy(name):
    v, x = (
        np.array([-7.5, -3, -2, -1.3, -0.5, 0, 0.5, 1, 2])[:, None],
        np.array([-30, -1.5, 0.2, 6, 40]),
    )
    assert_allclose(getattr(special, name)(v, x), getattr(scipy.special, name)(v, x), 1e-11)


@pytest.mark.parametrize(
    ("name", "at_zero", "at_infinity"),
    [
        ("jv", [1, 0, 0, 0, inf], 0),
        ("yv", [-inf, -inf, -inf, inf, 0], 0),
        ("iv", [1, 0, 0, 0, inf], inf),
        ("ive", [1, 0, 0, 0, inf], 0),
        ("log_iv", [0, -inf, -inf, -inf, inf], inf),
        ("kv", inf, 0),
        ("kve", inf, 0),
        ("log_kv", inf, -inf),
    ],
)
def test_limits(name, at_zero, at_infinity):
    f, v = getattr(special, name), np.array([0, 0.5, 40, -1, -0.5])
    assert_array_equal(f(v, 0.0), at_zero)
    assert_array_equal(f(v, inf), at_infinity)


@pytest.mark.parametrize(("name", "sign"), [("iv", 1), ("jv", -1)])
def test_derivatives_at_zero_are_those_of_the_power_series(name, sign):
    f, v = getattr(special, name), np.array([0.0, 1, 2, 3, 40, -1, -2])
    assert_allclose(gradient("numpy", f, v, 0 * v, wrt=1), [0, 0.5, 0, 0, 0, sign / 2, 0])
    assert_array_equal(gradient("numpy", f, v[:5], 0 * v[:5]), [-inf, 0, 0, 0, 0])
    curvatures = hessian("torch", lambda x: f(to("torch", v), x).sum(), 0 * v).diagonal()
    assert_allclose(curvatures, [sign / 2, 0, 0.25, 0, 0, 0, 0.25])


@pytest.mark.parametrize(
    ("name", "fixed", "v"), [("iv", "i1", 1.0), ("ive", "i0e", 0.0), ("ive", "i1e", 1.0)]
)
def test_whole_orders_agree_with_their_own_functions_on_both_sides(name, fixed, v):
    x, f, g = np.array([-40, -2, 0, 3.0]), getattr(special, name), getattr(special, fixed)
    assert_allclose(gradient("numpy", f, v, x, wrt=1), gradient("numpy", g, x), 1e-11)
    got, want = (hessian("torch", h, x) for h in (lambda x: f(v, x).sum(), lambda x: g(x).sum()))
    assert_allclose(got, want, 1e-10)
    assert np.isnan(gradient("numpy", f, np.float64(v), -2.0))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_second_derivatives(name, framework):
    f = getattr(special, name)
    for v, x in [(1, 1e-6), (-2.3, 7), (120.5, 110)][: 3 if framework == "torch" else 1]:
        want = [[truth(name, wrt, v, x) for wrt in row] for row in (("vv", "vx"), ("vx", "xx"))]
        assert_allclose(
            hessian(framework, lambda z: f(z[0], z[1]), np.array([v, x], float)), want, 1e-8
        )


@pytest.mark.parametrize("name", MODIFIED)
@pytest.mark.parametrize("framework", [torch.func, jax])
def test_a_third_derivative_raises(name, framework):
    f, x = getattr(special, name), to("jax" if framework is jax else "torch", 2.0)
    with pytest.raises(
        NotImplementedError, match=f"{name} has derivatives of the first and second"
    ):
        framework.grad(framework.grad(framework.grad(lambda x: f(1.5, x))))(x)


def test_jv_has_every_order():
    grad, v, x = torch.func.grad, to("torch", -1.0), to("torch", 2.0)
    want = mp.diff(mp.besselj, (-1, 2), (3, 1))
    assert_allclose(grad(grad(grad(grad(special.jv, 1))))(v, x), float(want), 1e-10)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 2e-6)])
@pytest.mark.parametrize("route", ["autograd", "jit"])
def test_von_mises_fisher_in_2002_dimensions(route, dtype, tolerance):
    """The slope of the log normalizer is minus the mean resultant length."""

    def log_normalizer(kappa):
        return (
            1000 * rules.base.log(kappa)
            - 1001 * float(mp.log(2 * mp.pi))
            - special.log_iv(1000, kappa)
        )

    kappa, bessel = np.array(1e4, dtype), mp.besseli(1000, 10_000, maxterms=10**5)
    value, slope = log_normalizer(kappa), gradient(route, log_normalizer, kappa)
    assert value.dtype == slope.dtype == dtype
    want = 1000 * mp.log(10_000) - 1001 * mp.log(2 * mp.pi) - mp.log(bessel)
    assert_allclose(value, float(want), tolerance)
    assert_allclose(slope, -float(mp.besseli(1001, 10_000, maxterms=10**5) / bessel), tolerance)


def test_jax_needs_neither_double_precision_nor_a_callback():
    def f(v, x):
        return special.log_kv(v, x) + special.ive(v, x)

    with jax.enable_x64(False):
        v, x = jnp.array([0.3, -1.5, 40]), jnp.array([0.01, 2, 30])
        assert "callback" not in str(jax.make_jaxpr(jax.vmap(jax.grad(f, (0, 1))))(v, x))
        got = jax.jit(jax.vmap(jax.grad(special.log_kv)))(v, x)
    assert got.dtype == "float32"
    assert_allclose(got, [truth("log_kv", "v", *p) for p in zip(v, x)], 1e-5)


@pytest.mark.parametrize("name", ["iv", "kv", "jv"])
def test_a_long_array_goes_in_blocks(name):
    v, x = np.linspace(-0.9, 30, 1100), np.linspace(2000, 1001, 1100) / (1 if name == "jv" else 50)
    assert_allclose(getattr(special, name)(v, x), getattr(scipy.special, name)(v, x), 1e-9)


def test_a_users_rule_comes_before_the_key():
    script = """
        import rules, scipy.special as special
        rules.scalar_rule(special.jv, None, lambda y, v, x: 7 + 0 * x)
        assert rules.grad(lambda x: special.kv(0, x))(2.0) < 0
        rules.scalar_rule(special.kv, None, lambda y, v, x: 7 + 0 * x)
        assert rules.grad(lambda x: special.jv(0, x) + special.kv(0, x))(2.0) == 14
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_complex_order_is_refused_and_a_logarithm_of_complex_input(name):
    with pytest.raises(TypeError, match=f"{name}: complex"):
        getattr(special, name)(*((1.0, 1j) if name.startswith("log") else (1j, 1.0)))

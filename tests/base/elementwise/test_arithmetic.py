"""Hard points of arithmetic, roots, complex parts and remainders."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules import base, masked
from tests.support.libraries import ROUTES, gradient, hessian, host, to

INF, NAN = math.inf, math.nan
routes = pytest.mark.parametrize("route", [r for r in ROUTES if r != "jax"])


def single(*values):
    return np.array(values, np.complex64 if np.iscomplexobj(values) else np.float32)


@routes
@masked()
def test_divisor_slope_needs_no_intermediate_in_range(route):
    x1, x2 = single(2e25, 1, 1, 1e-35, 1), single(1e25, 1e-25, 1e25, 1e-25, 0)
    y_bar = single(1, 1e-20, 1e20, 1e20, 0)
    found = gradient(route, base.divide, x1, x2, wrt=1, y_bar=y_bar)
    assert_allclose(found, [-2e-25, -1e30, -1e-30, -1e35, 0], rtol=1e-6)


@routes
@pytest.mark.parametrize(
    ("name", "x", "y_bar", "expected"),
    [
        ("reciprocal", [1e-25, 1e25, 0, INF], [1e-20, 1e20, 0, 1], [-1e30, -1e-30, 0, 0]),
        ("rsqrt", [1e-24, 0, 0, INF], [1, 1, 0, 1], [-5e35, -INF, 0, 0]),
        ("cbrt", [-1e36, 0, 0, 1e-36], [3, 1, 0, 3], [1e-24, INF, 0, 1e24]),
        ("square", [3e38, INF, NAN, 1e-30], [0.25, 0, 1, 1], [1.5e38, 0, NAN, 2e-30]),
        ("abs", [0, -INF, NAN, NAN], [1, 1, 1, 0], [0, -1, NAN, 0]),
        ("abs", [0, 3e-25 + 4e-25j, 2.4e38 + 3.2e38j, -INF], [1] * 4, [0, *[0.6 + 0.8j] * 2, -1]),
        ("angle", [0, 1e-25j, 1e25, INF], [1] * 4, [0, -1e25, 1e-25j, 0]),
        ("sign", [0, 1e-25, 1e25, INF + 0j], [1j] * 4, [0, 1e25j, 1e-25j, 0]),
    ],
)
@masked()
def test_slopes_at_hard_points(route, name, x, y_bar, expected):
    found = gradient(route, getattr(base, name), single(*x), y_bar=single(*y_bar))
    assert_allclose(found, expected, rtol=2e-6)


@pytest.mark.parametrize("name", ["ceil", "floor", "round", "trunc", "sign"])
def test_flat_functions(name):
    f, x = getattr(base, name), single(0, 0.5, -1e30, INF)
    assert rules.rrule(f, x)[1](INF)[1] == rules.ZeroTangent()
    assert_array_equal(gradient("jit", f, x, y_bar=INF), 0)


@routes
def test_hypot_over_the_whole_range(route):
    x1, x2 = single(0, 3e-25, 2.4e38, -INF, 1, NAN), single(0, 4e-25, 3.2e38, 1, INF, 1)
    assert_allclose(gradient(route, base.hypot, x1, x2), [0, 0.6, 0.6, -1, 0, NAN], rtol=1e-6)


@pytest.mark.parametrize("route", ["numpy", "autograd"])
def test_hypot_of_subnormals(route):
    x = single(1e-45)
    assert_allclose(gradient(route, base.hypot, x, x), [0.5**0.5], rtol=1e-6)


@routes
def test_ldexp_with_a_power_that_is_out_of_range(route):
    x, e = single(2.0**-120, 2.0**120, 0), np.array([240, -240, 2**30])
    found = gradient(route, base.ldexp, x, e, y_bar=x)
    assert_array_equal(found, [2.0**120, 2.0**-120, 0])


@routes
def test_remainders_use_the_quotient_of_their_value(route):
    # 1 / 0.1 rounds to 10, but only nine of that 0.1 fit in 1.
    x1, x2 = np.array([1.0, -1.0, -1.0, 6.0]), np.array([0.1, 0.1, INF, -3.0])
    assert_array_equal(gradient(route, base.fmod, x1, x2, wrt=1), [-9, 9, 0, 2])
    assert_array_equal(gradient(route, base.remainder, x1, x2, wrt=1), [-9, 10, 1, 2])


@pytest.mark.parametrize("framework", ["torch", "jax"])
@pytest.mark.parametrize(
    ("f", "curvature"),
    [
        (base.reciprocal, 2),
        (base.rsqrt, 3 / 4),
        (base.cbrt, -2 / 9),
        (lambda x: base.divide(3.0, x), 6),
        (lambda x: base.hypot(x, x), 0),
    ],
)
@masked()
def test_an_unused_singular_entry_leaves_the_hessian_finite(framework, f, curvature):
    found = hessian(framework, lambda x: f(x)[1], [0.0, 1.0])
    assert_allclose(found, [[0, 0], [0, curvature]], atol=1e-14)


def test_values(library):
    x = to(library, [-1e30, -8, 0, INF], "float32")
    assert_allclose(host(base.cbrt(x)), [-1e10, -2, 0, INF], rtol=3e-7)
    assert_array_equal(host(base.sign(to(library, [NAN, -2, 0, INF]))), [NAN, -1, 0, 1])
    assert_array_equal(host(base.round(to(library, [0.5 + 1.5j]))), [2j])
    assert host(base.complex(1.0, x))[-1] == complex(1, INF)
    assert host(base.angle(x, deg=True)).tolist() == [180, 180, 0, 0]


@pytest.mark.parametrize("name", ["add", "multiply", "remainder", "maximum"])
def test_integers_stay_integers_with_floating_cotangents(library, name):
    x = to(library, [7, 9], "int32")
    y, pullback = rules.rrule(getattr(base, name), x, 2)
    x_bar = host(pullback(0.5)[1])
    assert y.dtype == x.dtype
    assert x_bar.tolist() == [1 if name == "multiply" else 0.5] * 2


@pytest.mark.parametrize(
    ("name", "args", "value", "slope"),
    [
        ("divide", (1, 0), INF, INF),
        ("abs", (-2,), 2, -1),
        ("abs", (3 + 4j,), 5.0, 0.6 + 0.8j),
        ("imag", (3 + 4j,), 4.0, 1j),
        ("imag", (3.0,), 0.0, 0),
        ("conj", (3 + 4j,), 3 - 4j, 1),
        ("angle", (2j,), math.pi / 2, -0.5),
        ("complex", (1, 2), 1 + 2j, 1),
        ("hypot", (3, 4), 5.0, 0.6),
        ("ldexp", (3, 200), 3 * 2.0**200, 2.0**200),
        ("square", (3,), 9, 6),
        ("fmod", (-7, 2), -1, 1),
        ("clip", (1.0, 1, 2), 1.0, 0.5),
        ("copysign", (2, -1), -2.0, -1),
        ("nan_to_num", (NAN,), 0.0, 0),
        ("polyval", (2.0, [1, 2, 3]), 17.0, 14),
    ],
)
def test_python_numbers(name, args, value, slope):
    y, pullback = rules.rrule(getattr(base, name), *args)
    assert (y, type(y)) == (value, type(value))
    assert pullback(1.0)[1] == pytest.approx(slope)


@pytest.mark.parametrize("name", ["hypot", "fmod", "floor_divide", "maximum", "clip", "complex"])
def test_real_functions_refuse_complex_input(name):
    with pytest.raises(TypeError, match=f"{name}: not defined for complex"):
        getattr(base, name)(np.ones(2), 1j)


def test_ldexp_refuses_a_floating_exponent():
    with pytest.raises(TypeError, match="ldexp: the exponent must be an integer"):
        base.ldexp(1.0, 0.5)

"""The analytic elementwise functions, at the points that the accuracy sweep does not reach."""

import math

import jax
import numpy as np
import pytest
import torch
from mpmath import mp

import rules
from rules import base, masked
from tests.support.libraries import ROUTES, gradient, host, to

INF, NAN = math.inf, math.nan

CIRCULAR = ["sin", "cos", "tan", "sec", "csc", "cot"]
INVERSES = [f"a{name}{h}" for name in CIRCULAR for h in ("", "h")]
FUNCTIONS = {
    **{n: getattr(mp, n) for n in [*CIRCULAR, *[n + "h" for n in CIRCULAR], *INVERSES]},
    **{n: getattr(mp, n) for n in ["sinpi", "cospi", "exp", "expm1", "log", "log1p", "log10"]},
    **{n + "d": lambda x, n=n: getattr(mp, n)(x * mp.degree) for n in CIRCULAR},
    **{f"a{n}d": lambda x, n=n: getattr(mp, "a" + n)(x) / mp.degree for n in CIRCULAR},
    "sinc": mp.sincpi,
    "exp2": lambda x: 2**x,
    "exp10": lambda x: 10**x,
    "log2": lambda x: mp.log(x, 2),
}


def derivatives(name, x, count):
    """The value and the first derivatives, with digits enough for any float32 input."""
    with mp.workprec(800):
        x = mp.mpmathify(x)
        step = mp.ldexp(min(abs(x), 1), -140)
        values = [FUNCTIONS[name](x + k * step) for k in range(count)]
        return [complex(mp.difference(values, n) / step**n) for n in range(count)]


def assert_accurate(got, x, truth, slope):
    """Within 16 float32 ulp, scaled by the condition number, wherever the truth is normal."""
    info = np.finfo("float32")
    with np.errstate(all="ignore"):
        normal = (abs(truth) > 4 * info.tiny) & (abs(truth) < info.max / 4)
        allowed = 16 * info.eps * np.maximum(abs(truth), abs(x * slope))
        wrong = normal & ~(abs(got - truth) <= allowed)
    assert normal.any()
    assert list(zip(x[wrong], got[wrong], truth[wrong])) == []


def second_derivatives(f, x):
    """Reverse over reverse in torch, and forward over reverse under `jit`."""
    t = torch.tensor(x, requires_grad=True)
    (slope,) = torch.autograd.grad(f(t).sum(), t, create_graph=True)
    slope_of = jax.grad(lambda x: f(x).sum())
    jitted = jax.jit(lambda x: jax.jvp(slope_of, [x], [np.ones(x.shape, x.dtype)])[1])
    return host(torch.autograd.grad(slope.sum(), t)[0]), host(jitted(x))


SIZES = [1e-30, 1e-12, 1e-4, 0.1, 0.49, 0.51, 0.9999, 1.0001, 2.3, 12.2, 40.4, 80.1, 1e12, 1e25]
REAL = np.float32([*SIZES, *np.negative(SIZES)])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_real_values_and_second_derivatives(name):
    f = getattr(base, name)
    with np.errstate(all="ignore"):
        x = REAL[np.isfinite(f(REAL))]
    value, slope, curvature, third = np.array([derivatives(name, float(v), 4) for v in x]).T
    for got in (f(x), host(f(to("torch", x)))):
        assert got.dtype == "float32"
        assert_accurate(got, x, value, slope)
    for got in second_derivatives(f, x):
        assert_accurate(got, x, curvature, third)


PARTS = [(1e-20, 2e-20), (1e-4, 1e-3), (0.3, 0.6), (1.0001, 1e-5), (1e-5, 0.9999), (15.2, 0.7)]
PARTS += [(0.7, 15.2), (40.1, 1.3), (1.3, 40.1), (0.4, 2000.0), (1e15, 3e14), (1e25, 2e25)]
COMPLEX = np.complex64([complex(s * a, t * b) for a, b in PARTS for s, t in [(1, -1), (-1, 1)]])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_complex_values_and_slopes(name):
    f = getattr(base, name)
    value, slope, curvature = np.array([derivatives(name, complex(z), 3) for z in COMPLEX]).T
    assert_accurate(f(COMPLEX), COMPLEX, value, slope)
    for route in ("numpy", "autograd", "jit"):
        got = gradient(route, f, COMPLEX).conj()
        assert_accurate(got, COMPLEX, slope, curvature)
        assert not np.isnan(got[abs(slope) < 1]).any()


@pytest.mark.parametrize("name", [*INVERSES, "asind", "acotd", "log", "log1p", "log2", "log10"])
def test_a_signed_zero_picks_the_side_of_a_cut(name):
    f = getattr(base, name)
    pairs = [(v, zero) for v in (-2.0, -0.5, 0.5, 2.0) for zero in (0.0, -0.0)]
    pairs += [pair[::-1] for pair in pairs]
    z = np.array([complex(*pair) for pair in pairs])
    beside = [complex(*[v or math.copysign(1e-20, v) for v in pair]) for pair in pairs]
    value, slope = np.array([derivatives(name, w, 2) for w in beside]).T
    for got in (f(z), f(to("torch", z)), jax.jit(f)(z)):
        np.testing.assert_allclose(host(got), value, rtol=1e-13)
    for route in ("numpy", "autograd", "jit"):
        np.testing.assert_allclose(gradient(route, f, z).conj(), slope, rtol=1e-13)


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (base.atan, 1e25, 1e-20),
        (base.acot, -1e25, -1e-20),
        (base.atand, 1e25, math.degrees(1e-20)),
        (base.tanh, 60.0, 4e30 * math.exp(-120)),
    ],
)
def test_a_large_cotangent_lifts_a_slope_from_below_the_range(route, f, x, expected):
    got = gradient(route, f, np.float32([x]), y_bar=np.float32([1e30]))
    np.testing.assert_allclose(got, expected, rtol=1e-5)


POLES = {"asin": 1, "acos": -1, "acosh": 1, "atanh": 1, "asec": 1, "asech": 1, "acoth": 1}
POLES |= {"log1p": -1, "tand": 90, "secd": 90, "cscd": 180, "cotd": 0}
POLES |= dict.fromkeys(["csc", "cot", "csch", "coth", "acsch", "log2", "log10"], 0)


@pytest.mark.parametrize(("name", "pole"), POLES.items())
@masked()
def test_a_zero_cotangent_switches_off_a_pole(name, pole):
    f, x = getattr(base, name), np.float64([pole, pole])
    for route in ("numpy", "autograd"):
        got = gradient(route, f, x, y_bar=np.float64([0, 1]))
        np.testing.assert_array_equal(abs(got), [0, INF])
    t = torch.tensor(x, requires_grad=True)
    (slope,) = torch.autograd.grad(f(t)[0], t, create_graph=True)
    assert torch.autograd.grad(slope[0], t)[0][1] == 0


@pytest.mark.parametrize("name", ["tanh", "sech", "csch", "coth", "atan", "asinh", "asec", "acoth"])
def test_slopes_vanish_at_infinity_and_keep_nan(name):
    f, x = getattr(base, name), np.float64([INF, -INF, NAN])
    for got in (gradient("numpy", f, x), gradient("jit", f, x), *second_derivatives(f, x)):
        np.testing.assert_array_equal(got, [0, 0, NAN])


def test_exact_reduction(library):
    def check(f, x, expected):
        got = host((jax.jit(f) if library == "jax" else f)(to(library, x, "float32")))
        np.testing.assert_allclose(got, expected, rtol=3e-7)
        np.testing.assert_array_equal(np.signbit(got), np.signbit(expected))

    check(base.sinpi, [1, -3, 2**22 + 1.5, 3e38], [0, -0.0, -1, 0])
    check(base.cospi, [0.5, -1.5, 2**23 + 1, 3e38], [0, 0, -1, 1])
    check(base.sind, [180, -360, 3600030, 2.0**100], [0, -0.0, 0.5, math.sin(math.radians(16))])
    check(base.cosd, [90, 270, -3600060, 2.0**100], [0, 0, 0.5, math.cos(math.radians(16))])
    check(base.tand, [90, 270, 45, -45], [INF, -INF, 1, -1])


def test_sinc_has_the_derivatives_of_its_series_at_zero():
    x = torch.zeros((), dtype=torch.float64, requires_grad=True)
    y = base.sinc(x)
    for expected in (1, 0, -(math.pi**2) / 3, 0, math.pi**4 / 5):
        assert y.item() == pytest.approx(expected, rel=1e-14)
        (y,) = torch.autograd.grad(y, x, create_graph=True)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("f", "a", "b", "a_bar", "b_bar"),
    [
        (
            base.atan2,
            [0, 0, INF, 1, INF, 1e-200, NAN],
            [0, -2, 1, -INF, INF, 1e-200, 0],
            [0, -0.5, 0, 0, 0, 5e199, NAN],
            [0, 0, 0, 0, 0, -5e199, NAN],
        ),
        (
            base.logaddexp,
            [-INF, INF, INF, -INF, 1e308, 1e300, NAN],
            [-INF, INF, 1, 1, -1e308, 1e300, 0],
            [0.5, 0.5, 1, 0, 1, 0.5, NAN],
            [0.5, 0.5, 0, 1, 0, 0.5, NAN],
        ),
    ],
    ids=["atan2", "logaddexp"],
)
def test_extreme_pairs(route, f, a, b, a_bar, b_bar):
    for wrt, expected in enumerate([a_bar, b_bar]):
        got = gradient(route, f, np.float64(a), np.float64(b), wrt=wrt)
        np.testing.assert_allclose(got, expected, rtol=1e-15)


def test_second_derivatives_of_pairs_at_extremes():
    x = np.float64([1e-100, 1e100, 0, INF])
    for got in second_derivatives(lambda a: base.atan2(a, 1e-100), x):
        np.testing.assert_allclose(got, [-5e199, 0, 0, 0], rtol=1e-14)
    for got in second_derivatives(lambda a: base.logaddexp(a, 0.0), np.float64([600, -INF, 0])):
        np.testing.assert_allclose(got, [math.exp(-600), 0, 0.25], rtol=1e-14)


@pytest.mark.parametrize("name", [*FUNCTIONS, "deg2rad", "rad2deg"])
def test_integers_and_python_numbers_are_real_numbers(name):
    f = getattr(base, name)
    y, pullback = rules.rrule(f, 2)
    slope = gradient("numpy", f, np.float64([2]))
    assert type(y) is type(pullback(1.0)[1]) is float
    np.testing.assert_allclose([y, pullback(1.0)[1]], [*f(np.float64([2])), *slope], rtol=1e-14)
    np.testing.assert_allclose(rules.frule((rules.NoTangent(), 1.0), f, 2)[1], slope, rtol=1e-14)
    for route in ("numpy", "torch"):
        np.testing.assert_allclose(gradient(route, f, np.int64([2])), slope, rtol=1e-5, atol=1e-7)


def test_atan2_must_be_real():
    with pytest.raises(TypeError, match="atan2: not defined for complex"):
        base.atan2(np.ones(2), 1j)


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_complex_logaddexp_at_extremes(route):
    a = np.array([900 + 7j, 1j, -INF, INF, -INF, 0])
    b = np.array([-1j, 900 + 7j, -INF, INF, 1 + 4j, -40 + 1j])
    tail = np.exp(-40 + 1j)
    y = base.logaddexp(to({"autograd": "torch", "jit": "jax"}.get(route, route), a), b)
    np.testing.assert_allclose(host(y), [900 + 7j, 900 + 7j, -INF, INF, 1 + 4j, tail], rtol=1e-14)
    got = gradient(route, base.logaddexp, a, b, wrt=1)
    np.testing.assert_allclose(got, [0, 1, 0.5, 0.5, 1, tail.conj()], rtol=1e-14)

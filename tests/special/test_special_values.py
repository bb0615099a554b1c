"""Values of the elementwise special functions against SciPy, and their errors."""

import jax
import numpy as np
import pytest
import scipy.special

import rules
from rules import special
from tests.support.libraries import host, to

SIZES = np.array([1e-30, 1e-9, 0.01, 0.3, 0.499, 0.9, 2.6, 5.5, 9.3, 26.6, 91.1, 712.5, 1e30])
LINE = np.concatenate([SIZES, -SIZES, [0, 1, np.inf, -np.inf, np.nan]])
PLANE = np.array([1e-9 + 2e-9j, 0.3 - 0.4j, -1.2 + 2j, 3 + 0.1j, -7 - 5j, 0.1 + 6j, 12 - 9j, 4j])
SHAPES = np.array([0, 1e-20, 1e-3, 0.4, 1, 2, 2.5, 7.3, 11, 40, 1e4, 1.01e4, np.inf, -1])

COMPLEX = ["erf", "erfc", "erfcx", "ndtr", "log_ndtr", "digamma"]
REAL = ["erfinv", "ndtri", "gammaln", "expit", "logit", "log_expit", "softplus", "entr"]
GROWING = ["exprel", "i0", "i1"]


def call(library, f, *args):
    return host((jax.jit(f) if library == "jax" else f)(*[to(library, x) for x in args]))


@pytest.mark.parametrize("name", [*COMPLEX, *REAL, *GROWING, "i0e", "i1e"])
def test_real_values(library, name):
    x = LINE[np.isfinite(LINE) & (abs(LINE) < 700)] if name in GROWING else LINE
    with np.errstate(all="ignore"):
        expected = getattr(scipy.special, name)(x)
    # XLA's gammaln is NaN or infinite at -inf, as the platform has it.
    live = (x != -np.inf) | (name != "gammaln")
    got = call(library, getattr(special, name), x)
    np.testing.assert_allclose(
        got[live], expected[live], rtol=1e-12, atol=2e-15 * (name == "gammaln") + 1e-307
    )


@pytest.mark.parametrize("name", GROWING)
def test_no_early_overflow(library, name):
    x = np.float32([91.0, np.inf])
    expected = [getattr(scipy.special, name)(91.0), np.inf]
    np.testing.assert_allclose(call(library, getattr(special, name), x), expected, rtol=2e-6)


@pytest.mark.parametrize("name", COMPLEX)
def test_complex_values(library, name):
    expected = getattr(scipy.special, name)(PLANE)
    np.testing.assert_allclose(call(library, getattr(special, name), PLANE), expected, rtol=1e-12)


def test_complex_logistic_functions_do_not_overflow(library):
    z = np.array([800 + 1j, -800 + 1j, 800 + 7j])
    np.testing.assert_allclose(call(library, special.expit, z), [1, 0, 1])
    expected = [800 + 1j, 0, 800 + (7 - 2 * np.pi) * 1j]
    np.testing.assert_allclose(call(library, special.softplus, z), expected)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma_values(library, name):
    a, x = SHAPES[:, None], SHAPES
    got, expected = call(library, getattr(special, name), a, x), getattr(scipy.special, name)(a, x)
    np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-300)


def test_incomplete_gamma_across_blocks():
    x = np.linspace(0, 30, 5000)
    np.testing.assert_allclose(special.gammainc(4.5, x), scipy.special.gammainc(4.5, x), rtol=1e-13)


def test_betaln_values(library):
    a = np.array([1e-20, 0.4, 2.5, 9.0, 11.0, 40.0, -0.7])
    expected = scipy.special.betaln(a[:, None], a)
    np.testing.assert_allclose(call(library, special.betaln, a[:, None], a), expected, rtol=1e-13)


def test_betaln_of_unequal_arguments(library):
    b = np.array([1e5, 1e12, 1e300, np.inf])
    np.testing.assert_allclose(call(library, special.betaln, np.ones(4), b), -np.log(b), rtol=1e-14)


def test_polygamma_of_an_array_of_orders(library):
    n, x = np.array([[0], [1], [2], [7], [30]]), np.array([-3.3, 0.01, 1.7, 25.0, 1e4])
    got = call(library, special.polygamma, n, x)
    np.testing.assert_allclose(got, scipy.special.polygamma(n, x), rtol=1e-12)


def test_multigammaln(library):
    got = call(library, lambda a: special.multigammaln(a, 3), np.array([1.2, 40.0, 0.9]))
    np.testing.assert_allclose(got, [*scipy.special.multigammaln([1.2, 40.0], 3), np.nan])


@pytest.mark.parametrize("name", ["xlogy", "xlog1py"])
def test_products_with_a_logarithm(library, name):
    x, y = np.array([[0.0], [2.0]]), np.array([-1, 0, 1e-20, 3, np.inf, np.nan])
    got = call(library, getattr(special, name), x, y)
    np.testing.assert_allclose(got, getattr(scipy.special, name)(x, y))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        *[(name, (0.75,)) for name in [*COMPLEX, *REAL, *GROWING, "i0e", "i1e"]],
        *[(name, (2, 3)) for name in ["polygamma", "betaln", "gammainc", "xlogy", "multigammaln"]],
    ],
)
def test_python_numbers_and_integer_arrays(name, args):
    f, expected = getattr(special, name), getattr(scipy.special, name)
    y, pullback = rules.rrule(f, *args)
    assert type(y) is float
    assert y == pytest.approx(expected(*args), rel=1e-13)
    assert float in map(type, pullback(1.0))
    integers = (np.array([2, 3]), *args[1:])
    np.testing.assert_allclose(
        host(f(to("torch", integers[0]), *args[1:])), expected(*integers), rtol=1e-5
    )


@pytest.mark.parametrize("name", ["erfinv", "ndtri", "gammaln", "entr", "i0", "i0e", "i1", "i1e"])
def test_real_functions_refuse_complex_input(library, name):
    with pytest.raises(TypeError, match=f"{name}: complex"):
        getattr(special, name)(to(library, PLANE))


@pytest.mark.parametrize("name", ["kv", "jv", "log_iv", "gammaincinv", "betaln", "betainc"])
def test_shapes_that_do_not_broadcast_are_named(library, name):
    lengths = (3, 4, 1) if name == "betainc" else (3, 4)
    with pytest.raises(ValueError, match=rf"{name}: the shapes \(3,\) and \(4,\)"):
        getattr(special, name)(*[to(library, np.full(n, 0.5)) for n in lengths])


@pytest.mark.parametrize(
    ("name", "args", "error"),
    [
        ("betaln", (1.0, 1j), TypeError),
        ("gammainc", (1j, 1.0), TypeError),
        ("gammaincc", (1.0, 1j), TypeError),
        ("polygamma", (1.5, 1.0), TypeError),
        ("polygamma", (-1, 1.0), ValueError),
        ("multigammaln", (3.0, 2.0), TypeError),
        ("multigammaln", (3.0, 0), ValueError),
    ],
)
def test_bad_arguments(name, args, error):
    with pytest.raises(error, match=f"{name}: "):
        getattr(special, name)(*args)

import numpy as np
import pytest
import scipy.fft

import rules
from rules import fft
from tests.support.libraries import gradient, host, to
from tests.support.linear import assert_matches
from tests.support.samples.table import CUBE, X, values

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
SEVERAL = ["fftn", "ifftn", "rfftn", "irfftn"]
REAL_ONLY = ["rfft", "rfftn", "ihfft"]


def check(route, name, x, *args):
    for data in [x.real] if name in REAL_ONLY else [x.real, x]:
        assert_matches(route, getattr(fft, name), getattr(scipy.fft, name), data, *args)


@pytest.mark.parametrize("route", ["numpy", "torch"])
class TestAgainstSciPy:
    @pytest.mark.parametrize("name", ONE_AXIS)
    @pytest.mark.parametrize(
        "args",
        [(), (None, 0), (1,), (2, 1, "ortho"), (4, 1, None), (5, -2, "forward"), (8,)],
        ids=str,
    )
    def test_one_axis(self, route, name, args):
        check(route, name, X, *args)

    @pytest.mark.parametrize("name", SEVERAL)
    @pytest.mark.parametrize(
        "args", [(), ((4, 3),), ((2, 5), (2, 0), "ortho"), ((-1, 2), (1, 2), "forward")], ids=str
    )
    def test_several_axes(self, route, name, args):
        check(route, name, CUBE, *args)

    @pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
    @pytest.mark.parametrize("axes", [None, 1, (-1, 0)])
    def test_shifts(self, route, name, axes):
        check(route, name, X, axes)


@pytest.mark.parametrize("name", ["rfftn", "irfftn"])
def test_four_axes_under_jit(name):
    check("jit", name, values(2, 2, 2, 3), (2, 3, 2, 4), (0, 1, 2, 3), "ortho")


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
@pytest.mark.parametrize("f", [fft.irfft, fft.hfft])
def test_ignored_imaginary_parts_have_no_slope(route, f):
    x_bar = gradient(route, f, X[0], y_bar=np.array([1.0, 2, 4, 8]))
    assert x_bar[0].imag == x_bar[2].imag == 0 != x_bar[1].imag


@pytest.mark.parametrize("name", ONE_AXIS + SEVERAL)
def test_an_empty_batch_in_single_precision(library, name):
    x, options = np.ones((0, 4), np.float32), {"axes": (1,)} if name in SEVERAL else {}
    y, pullback = rules.rrule(getattr(fft, name), to(library, x), **options)
    np.testing.assert_array_equal(host(y), getattr(scipy.fft, name)(x, **options), strict=True)
    np.testing.assert_array_equal(host(pullback(y)[1]), x, strict=True)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("rfft", (X,), "must be real"),
        ("fft", (X, 0), "at least one point"),
        ("irfft", (X[:, :1],), "at least one point"),
        ("fft", (X, None, 2), "out of range"),
        ("fft", (X, None, 0, "none"), "norm"),
        ("fftn", (X, (2,), (0, 1)), "do not match"),
        ("fftn", (X, None, (0, 0)), "repeated"),
    ],
)
def test_bad_input(name, args, message):
    with pytest.raises((TypeError, ValueError), match=f"{name}: .*{message}"):
        getattr(fft, name)(*args)

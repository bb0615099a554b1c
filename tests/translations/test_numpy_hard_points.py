"""NumPy's functions at ties, NaNs, zeros and extreme scales, with gradients worked out by hand."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import adapters.numpy
import rules
from rules import grad, hessian, value_and_grad

GAPS = [[1, nan, 4], [nan, nan, nan], [2, 2, nan]]
THIRD = 1 / 3

# An expression in x, the point, and the gradient of the sum of the entries that are not NaN.
CASES = [
    ("np.fmax(x, [1, nan, 3, 0])", [1, 2, nan, 5], [0.5, 1, 0, 1]),
    ("np.fmin([1, nan, 3, 0], x)", [1, 2, nan, 5], [0.5, 1, 0, 0]),
    ("np.nansum(x, 1)", GAPS, [[1, 0, 1], [0, 0, 0], [1, 1, 0]]),
    ("np.nansum(np.sqrt(x))", [4, -1], [0.25, 0]),
    ("np.nanprod(x)", [2, nan, 0, 3], [0, 0, 6, 0]),
    ("np.nancumprod(x)", [2, nan, 3], [5, 0, 2]),
    ("np.nanmean(x, 1)", GAPS, [[0.5, 0, 0.5], [0, 0, 0], [0.5, 0.5, 0]]),
    ("np.nanvar(x, 1)", GAPS, [[-1.5, 0, 1.5], [0, 0, 0], [0, 0, 0]]),
    ("np.nanstd(x, 1)", GAPS, [[-0.5, 0, 0.5], [0, 0, 0], [0, 0, 0]]),
    ("np.nanmax(x, 1)", GAPS, [[0, 0, 1], [0, 0, 0], [0.5, 0.5, 0]]),
    ("np.nanmin(x, 1)", GAPS, [[1, 0, 0], [0, 0, 0], [0.5, 0.5, 0]]),
    ("np.nanmedian(x, 1)", GAPS, [[0.5, 0, 0.5], [0, 0, 0], [0.5, 0.5, 0]]),
    ("np.nanquantile(x, 0.25, 1)", GAPS, [[0.75, 0, 0.25], [0, 0, 0], [0.5, 0.5, 0]]),
    ("np.quantile(x, 0.5, 1)", [[1, 2, nan], [3, 1, 2]], [[0, 0, 0], [0, 0, 1]]),
    ("np.quantile(x, 0.5)", [2, 1, 2, 2, 7], [THIRD, 0, THIRD, THIRD, 0]),
    ("np.percentile(x, 25)", [-inf, 1, 2, 3, inf, 0], [0, 0.25, 0, 0, 0, 0.75]),
    ("np.quantile([0, 1, 4], x)", [0, 0.2, 0.5, 1], [2, 2, 4, 6]),
    ("np.quantile([0, 1, 4], x, method='hazen')", [0.1, 0.4, 0.9], [0, 3, 0]),
    ("np.nanquantile([[5, nan], [1, 3]], x, 1)", [0.3], [2]),
    ("np.unique(x) * [1, 10, 100]", [3, 1, 3, 2, 3, 1], [100 / 3, 0.5, 100 / 3, 10, 100 / 3, 0.5]),
    ("np.unique(x)", [nan, inf, 1, nan], [0, 1, 1, 0]),
    ("np.unique(x, axis=0) * [[1], [4]]", [[2, 1], [1, 1], [2, 1]], [[2, 2], [1, 1], [2, 2]]),
    ("np.intersect1d(x[:2], x[2:])", [1, 2, 2, 3], [0, 0.5, 0.5, 0]),
    ("np.setdiff1d(x, [2])", [1, 2, 1], [0.5, 0, 0.5]),
    ("np.setxor1d(x, [2, 0])", [1, 2, 3], [1, 0, 1]),
    ("np.sort_complex(x + 1j).real * [1, 2, 4]", [5, 1, 5], [3, 1, 3]),
    ("np.trim_zeros(x) * [1, 2, 3]", [0, 0, 4, 0, 5, 0], [0, 0, 1, 2, 3, 0]),
    ("np.trim_zeros(x, 'b') * [1, 2]", [0, 4, 0], [1, 2, 0]),
    ("np.trim_zeros(x)", [0, 0], [0, 0]),
    ("np.select([x > 0, x < 0], [np.log(x), x * x])", [2, 0, -3], [0.5, 0, -6]),
    ("np.piecewise(x, [x > 0], [np.sqrt, lambda x: -x])", [4, 0, -1], [0.25, -1, -1]),
    ("np.compress(x > 0, np.log(x))", [2, 0, -1], [0.5, 0, 0]),
    ("np.gradient([1, 2, 5], x)[1]", [0, 1, 2], [0, 2, -2]),
    ("np.unwrap(x[1:], period=x[0])", [3, 0, 4, 8], [-3, 1, 1, 1]),
    ("np.logaddexp2(x[0], x[1])", [1e15, 1e15 + 1], [THIRD, 2 * THIRD]),
    ("np.logaddexp2(x, -inf)", [3], [1]),
    ("np.geomspace(x[0], x[1], 3)[1]", [1e-150, 1e150], [5e149, 5e-151]),
    ("np.corrcoef(x, [2, 4, 6])[0, 1]", [1, 2, 3], [0, 0, 0]),
    ("np.corrcoef(x, [-1e9, 0, 1e9])[0, 1] / 1e9", [0, 1e-9, 0], np.sqrt(0.75) * np.r_[-1, 0, 1]),
    ("np.vander(x, 3)", [0, 2], [1, 5]),
    ("np.roots(x) @ [0, 1]", [1, -2, 0], [0, 0, 0.5]),
    ("np.poly(x)[-1]", np.eye(2), np.eye(2)),
    ("np.linalg.cond(x)", np.diag([1, 1e-20]), np.diag([1e20, -1e40])),
    ("np.histogram([0, 1, 2, 3, nan], [0, 1, 2], weights=x)[0] @ [1, 2]", [1] * 5, [1, 2, 2, 0, 0]),
    ("np.bincount([1, 1, 0], x) @ [3, 5]", [1, 2, 3], [5, 5, 3]),
    ("np.heaviside(x, x + 1)", [-1, 0, 1], [0, 1, 0]),
    ("divmod(x, 2)[1] + divmod(7, x)[1]", [3, 4], [-1, 0]),
    ("np.atleast_2d(x[0], [x[1], 2 * x[1]])[1]", [1, 2], [0, 3]),
    ("x[x.argpartition(1)[1]] + x[x.searchsorted(2.5)]", [1, 2, 3], [0, 1, 1]),
    ("np.histogram2d(x, x, [x, [0, 9]])[1]", [1, 2, 3], [1, 1, 1]),
    ("np.histogramdd([x, 2 * x], 1)[1][1]", [1, 2, 3], [2, 0, 2]),
    ("np.corrcoef(x, [[0, 1, 0], [7, 7, 7]])[0, 1]", [-1, 0, 1], np.r_[-1, 2, -1] / 12**0.5),
    ("np.interp([0, 0.25, 1, 2], [0, 0, 1, 1], x)", [1, 2, 3, 4], [0, 1.75, 0.25, 2]),
    ("np.interp(x, np.array([-100, 100], 'int8'), [0, 1])", [0, 101], [0.005, 0]),
    ("np.interp(x, [-inf, 0, 1, inf], [5, 5, 7, 7])", [-1, 0.5, 3], [0, 2, 0]),
    ("np.interp([1, 3], [0, 1, 2], x)", [nan, 1, 2], [0, 1, 1]),
    ("np.interp([-1, 0, 5, 6], [0, 1], x, left=x[1], right=x[0])", [3, 4], [3, 1]),
    ("np.maximum.accumulate(x)", [1, 3, 2, 3, 0, 4, -inf], [1, 3, 0, 1, 0, 2, 0]),
    ("np.fmax.accumulate(x)", [nan, 1, nan, 2, 0], [0, 2, 0, 2, 0]),
    ("np.logaddexp.accumulate(x)[2:]", [-inf, -inf, 1e3, 1e3], [0, 0, 1.5, 0.5]),
    ("np.logaddexp2.reduce(x)", [1e15, 1e15 + 1], [THIRD, 2 * THIRD]),
    ("np.multiply.reduceat(x, [0, 2])", [0, 2, 3, 4, 5], [2, 0, 20, 15, 12]),
    ("np.pad(x[2:], (1, 2), constant_values=(x[0], x[1]))", [1, 2, 3], [1, 2, 1]),
    ("np.pad(x, 2, 'maximum', stat_length=2)", [1, 2, 4, 3], [1, 3, 3, 1]),
    ("x[np.where(x)]", [1, 0, 2], [1, 0, 1]),
    ("np.pad(x, (1, 0), 'median')", [1, 4, 3], [1, 1, 2]),
]


@pytest.fixture(autouse=True)
def without_numpys_warnings():
    with warnings.catch_warnings(action="ignore"):
        yield


def summed(expression):
    return eval(f"lambda x: np.nansum({expression})")


@pytest.mark.parametrize(("expression", "x", "expected"), CASES, ids=[case[0] for case in CASES])
def test_value_and_gradient(expression, x, expected):
    f, x = summed(expression), np.array(x, float)
    y, x_bar = value_and_grad(f)(x)
    assert_allclose(y, f(x), rtol=1e-15)
    assert_allclose(x_bar, expected, rtol=1e-12, atol=1e-15)
    if "sqrt(x)" not in expression and "log(x)" not in expression:
        v = np.arange(1.0, x.size + 1).reshape(x.shape) ** 2
        y_dot = rules.jvp(f, (x,), (v,))[1]
        assert_allclose(y_dot, np.sum(v * expected), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    "f",
    [lambda x: np.quantile(x, 0.2), lambda x: np.nanmax(x[1:]), lambda x: np.nanmedian(x[1:])],
)
def test_a_result_of_nan_has_a_gradient_with_nan(f):
    assert np.isnan(grad(f)(np.array([1, nan, nan]))).any()


@pytest.mark.parametrize(
    ("expression", "x"),
    [
        ("np.fmax(x[0], x[1])", [1, 1]),
        ("np.nanmax(x)", [1, 1, nan]),
        ("np.unique(x)", [1, 1]),
        ("np.quantile(x, 0.2)", [1, 1, 2]),
        ("np.quantile([0, 1, 4], x)", [0.5]),
    ],
)
def test_a_second_derivative_that_breaks_a_tie_is_nan(expression, x):
    assert np.isnan(hessian(summed(f"{expression} ** 2"))(np.array(x, float))).any()


@pytest.mark.parametrize(
    ("expression", "diagonal"),
    [
        ("np.fmax(x, 0)", [2, 0, 2]),
        ("np.nanmax(x)", [0, 0, 2]),
        ("np.nanquantile(x, 0)", [2, 0, 0]),
    ],
)
def test_a_skipped_nan_stays_out_of_the_hessian(expression, diagonal):
    assert_array_equal(hessian(summed(f"{expression} ** 2"))(np.r_[1, nan, 3]), np.diag(diagonal))


@pytest.mark.parametrize(
    "expression",
    [
        "np.roots(x)",
        "np.polymul(x, [1, 2])",
        "np.polydiv([1, 1, 1, 1] + x[0], [1, 0, 1])[1]",
        "np.polyadd(x, np.poly1d([1, 2]))",
        "np.quantile(x, 0.5, out=np.zeros(()))",
    ],
)
def test_what_would_lose_a_derivative_is_refused(expression):
    with pytest.raises(rules.NoRuleError):
        grad(summed(expression))(np.array([0.0, 1, 2]))


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("np.interp(0.5, x[::-1], x)", ValueError),
        ("np.interp(0.5, x[:2], x)", ValueError),
        ("np.average(x, weights=x - 1)", ZeroDivisionError),
    ],
)
def test_what_has_no_meaning_is_refused(expression, error):
    with pytest.raises(error):
        grad(summed(expression))(np.array([0.0, 1, 2]))


@pytest.mark.parametrize(("f", "expected"), [(np.angle, 2), (np.std, 2), (np.median, 8)])
def test_the_second_derivative_in_a_python_number(f, expected):
    slope = grad(lambda x: (f(x) + x) ** 2)
    assert grad(slope)(0.5) == rules.jvp(slope, (0.5,), (1.0,))[1] == expected


@pytest.mark.skipif(not hasattr(np, "row_stack"), reason="this NumPy has removed it")
def test_row_stack():
    assert grad(lambda x: np.row_stack([x, x]).sum())(np.ones(2)).tolist() == [2, 2]


def test_numpy_cannot_write_into_an_argument():
    x, counts = np.array([3.0, 1, 2]), np.array([1.0, 2, 1])
    f = summed("np.quantile(x, 0, overwrite_input=True) + x * x / 2")
    assert grad(f)(x).tolist() == [3, 4, 2]
    grad(lambda x: np.cov(x, fweights=counts, aweights=x))(x)
    assert counts.tolist() == [1, 2, 1]


def test_single_precision_stays_single():
    def f(x):
        ys = np.quantile(x, 0.3), np.gradient(x), np.nanstd(x), np.correlate(x, x), np.fmax(x, 0.5)
        assert {y.dtype for y in ys} == {x.dtype}
        return sum(y.sum() for y in ys)

    x = np.array([0.25, 2, 1, 5])
    assert_allclose(grad(f)(x.astype("float32")), grad(f)(x).astype("float32"), 1e-6, strict=True)


def test_an_autocorrelation_takes_memory_in_proportion_to_its_length():
    x, f = np.linspace(0, 1, 3000), grad(lambda x: np.correlate(x, x, "full").sum())
    f(x[:3])
    tracemalloc.start()
    x_bar, peak = f(x), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(x_bar, 2 * x.sum())
    assert peak < 100 * x.nbytes


@pytest.mark.parametrize("make", [np.array, adapters.numpy.array, list])
def test_the_mirror_follows_what_a_callback_closes_over(make):
    def hinge(p):
        t = make([0.0, 1, 2, 3])
        pieces = [lambda t: p[0] * t, lambda t: p[1] ** 2 * t]
        return adapters.numpy.piecewise(t, [np.less(t, 1.5)], pieces).sum()

    def rows(p):
        A = make([[1.0, 2], [3, 4]])
        assert adapters.numpy.apply_along_axis(lambda r: f"{r[0]:.0f}", 1, A).tolist() == ["1", "3"]
        return adapters.numpy.apply_along_axis(lambda r: r @ p**2, 1, arr=A).sum()

    p = np.array([2.0, 3])
    for f, expected in (hinge, [1, 30]), (rows, [16, 36]):
        y, p_bar = value_and_grad(f)(p)
        assert y == f(p) and p_bar.tolist() == expected


@pytest.mark.parametrize("f", [np.floor, np.round, np.sign])
def test_a_rounded_python_number_has_numpys_methods(f):
    assert rules.jvp(lambda t: [3, 5][f(t).astype(int)] * t, (1.25,), (1.0,)) == (6.25, 5)

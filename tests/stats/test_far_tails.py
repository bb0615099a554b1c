"""Values and slopes against mpmath, where a probability underflows or terms cancel."""

import mpmath as mp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import rules
from rules import stats


def beta(a, b, x):
    """I(a, b, x), by a series that converges quickly in the lower tail."""
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * mp.hyp2f1(a + b, 1, a + 1, x)


def student(t, df):
    if abs(t) < 3:
        return 0.5 + t * t_density(0, df) * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df)
    return beta(df / 2, mp.mpf(0.5), df / (df + t * t)) / 2


def lower(a, x):
    return x**a * mp.exp(-x) / mp.gamma(a + 1) * mp.hyp1f1(1, a + 1, x)


def upper(a, x):
    return mp.gammainc(a, x, regularized=True)


def mass(a, b):
    return mp.ncdf(-a) - mp.ncdf(-b)


def t_density(t, df):
    return (1 + t * t / df) ** (-(df + 1) / 2) / mp.sqrt(df) / mp.beta(df / 2, 0.5)


def beta_density(x, a, b):
    return x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b)


TAILS = {
    "norm.logcdf": (mp.ncdf, [(-50,)]),
    "norm.logsf": (lambda x: mp.ncdf(-x), [(1e3,), (-9,)]),
    "lognorm.logsf": (lambda x, s: mp.ncdf(-mp.log(x) / s), [(1e30, 0.5)]),
    "lognorm.logcdf": (lambda x, s: mp.ncdf(mp.log(x) / s), [(1e-30, 0.5)]),
    "expon.logcdf": (lambda x: -mp.expm1(-x), [(1e-200,), (40,)]),
    "t.logcdf": (student, [(-1e200, 3.5), (-1e7, 60.5), (-60, 2000.5), (-1e9, 0.3)]),
    "t.logsf": (lambda t, df: 1 - student(t, df), [(-1e4, 3.5)]),
    "t.logpdf": (t_density, [(1e200, 3.5), (2, 1e4)]),
    "gamma.logsf": (lambda x, a: upper(a, x), [(2000, 2.5), (1e-8, 2.5)]),
    "gamma.logcdf": (lambda x, a: lower(a, x), [(1e-200, 2.5), (10, 900.5)]),
    "gamma.logpdf": (lambda x, a: x ** (a - 1) * mp.exp(-x) / mp.gamma(a), [(1e8 + 2e4, 1e8)]),
    "chi2.logsf": (lambda x, df: upper(df / 2, x / 2), [(5000, 3)]),
    "chi2.logcdf": (lambda x, df: lower(df / 2, x / 2), [(1e-3, 401)]),
    "beta.logcdf": (lambda x, a, b: beta(a, b, x), [(1e-100, 7.5, 2.5)]),
    "beta.logsf": (lambda x, a, b: beta(b, a, 1 - x), [(0.9, 2.5, 900.5)]),
    "beta.logpdf": (beta_density, [(0.25 + 2**-14, 1e8, 3e8)]),
    "f.logsf": (lambda x, n, m: beta(m / 2, n / 2, m / (m + n * x)), [(1e60, 3, 21)]),
    "f.logcdf": (lambda x, n, m: beta(n / 2, m / 2, n * x / (m + n * x)), [(1e-60, 21, 3)]),
    "weibull_min.logcdf": (lambda x, c: -mp.expm1(-(x**c)), [(1e-100, 7.5), (2, 5)]),
    "weibull_min.logsf": (lambda x, c: mp.exp(-(x**c)), [(100, 2.5)]),
    "truncnorm.logsf": (lambda x, a, b: mass(x, b) / mass(a, b), [(70, 40, 70.5)]),
    "truncnorm.logcdf": (lambda x, a, b: mass(a, x) / mass(a, b), [(2e-20, 1e-20, 3)]),
    "poisson.logsf": (lambda k, mu: lower(k + 1, mu), [(400, 2.5)]),
    "poisson.logcdf": (lambda k, mu: upper(k + 1, mu), [(3, 2000), (0, 900)]),
    "binom.logsf": (lambda k, n, p: beta(k + 1, n - k, p), [(900, 1000, 0.01)]),
    "binom.logcdf": (lambda k, n, p: beta(n - k, k + 1, 1 - p), [(2, 5000, 0.5)]),
    "nbinom.logsf": (lambda k, n, p: beta(k + 1, n, 1 - p), [(3000, 2.5, 0.5)]),
    "nbinom.logcdf": (lambda k, n, p: beta(n, k + 1, p), [(2, 900.5, 0.1)]),
}
COUNTS = {"poisson": 1, "binom": 2, "nbinom": 1}


def method(case):
    name, key = case.split(".")
    return getattr(getattr(stats, name), key)


@pytest.mark.parametrize(("case", "args"), [(c, a) for c in TAILS for a in TAILS[c][1]], ids=str)
def test_logarithms_and_their_slopes(case, args):
    wrt = tuple(range(COUNTS.get(case.split(".")[0], 0), len(args)))
    value, found = rules.value_and_grad(method(case), wrt)(*map(float, args))

    def exact(i=0, factor=1):
        moved = [mp.mpf(x) * (factor if j == i else 1) for j, x in enumerate(args)]
        return mp.log(TAILS[case][0](*moved))

    with mp.workdps(80):
        h = mp.mpf(10) ** -25
        expected = [float((exact(i, 1 + h) - exact(i, 1 - h)) / (2 * h * args[i])) for i in wrt]
        assert value == pytest.approx(float(exact()), rel=1e-12, abs=0)
    assert_allclose(found, expected, 1e-9)


CURVED = [
    ("gamma.logsf", (1e9, 2.5)),
    ("chi2.logcdf", (1, 1e6)),
    ("poisson.logcdf", (3, 1e8)),
    ("binom.logsf", (9e5, 1e6, 0.25)),
    ("binom.logcdf", (0, 68244, 2**-16)),
    ("nbinom.logcdf", (2, 1e6, 0.25)),
    ("t.logcdf", (-2, 1e9)),
    ("t.logcdf", (-1.7, 301)),
    ("t.logcdf", (-50, 1e4)),
    ("t.logpdf", (2, 1e9)),
    ("t.logpdf", (1.7, 301)),
    ("f.logcdf", (1e-12, 21, 3)),
    ("f.logsf", (1e12, 3, 5)),
    ("truncnorm.logsf", (1000 + 2**-8, 1000, 1000 + 2**-7)),
    ("truncnorm.logcdf", (1 - 2**-20, 0.25, 1)),
]


@pytest.mark.parametrize(("case", "args"), CURVED, ids=str)
def test_curvatures_in_both_precisions(case, args):
    args, first = np.float32(args), COUNTS.get(case.split(".")[0], 0)
    fixed, point = args[:first].tolist(), args[first:]
    probability = TAILS[case][0]
    for i in range(len(point)):

        def along(x, i=i):
            moved = [*map(mp.mpf, point[:i].tolist()), x, *map(mp.mpf, point[i + 1 :].tolist())]
            return mp.log(probability(*fixed, *moved))

        with mp.workdps(75):
            x = mp.mpf(float(point[i]))
            ahead, here, behind = (along(x * (1 + k * mp.mpf(1e-18))) for k in (1, 0, -1))
            expected = float((ahead - 2 * here + behind) / (x * 1e-18) ** 2)
        curvature = rules.grad(rules.grad(method(case), first + i), first + i)
        assert_allclose(curvature(*args.astype(float)), expected, 1e-9)
        assert_allclose(curvature(*args), expected, 3e-3)


@pytest.mark.parametrize(
    ("case", "args"),
    [
        ("beta.pdf", (1e-36, 569, 1.25)),
        ("gamma.pdf", (1e-37, 148)),
        ("weibull_min.pdf", (81.6, 19.9)),
        ("f.pdf", (1e-20, 0.75, 3)),
        ("f.logsf", (5e37, 211, 1.5)),
        ("f.ppf", (0.99999, 0.5, 0.4375)),
        ("f.isf", (0.01, 3, 0.125)),
        ("nbinom.pmf", (5, 2**-6, 1e-21)),
    ],
    ids=str,
)
def test_float32_slopes_that_are_in_range_are_finite(case, args):
    name, key = case.split(".")
    point, first = np.float32(args), COUNTS.get(name, 0)
    for i in range(first, len(args)):
        h = np.eye(len(args))[i] * point[i] * 1e-9
        ahead, behind = (getattr(getattr(scipy.stats, name), key)(*(point + s)) for s in (h, -h))
        found = rules.grad(method(case), i)(*point)
        assert_allclose(found, (ahead - behind) / (2 * h[i]), 5e-3, 1e-5 * abs(ahead) / point[i])


def test_a_gamma_sample_at_the_least_float_has_a_slope_in_the_scale():
    x, a, scale = np.float32([np.finfo(np.float32).tiny, 2**-6, 1e9])
    value, slope = rules.value_and_grad(stats.gamma.logpdf, 3)(x, a, 0, scale)
    assert_allclose(value, scipy.stats.gamma.logpdf(float(x), float(a), 0, 1e9), 1e-6)
    assert_allclose(slope, -a / scale, 1e-6)


def test_the_chance_of_no_event_is_log_linear_in_the_mean():
    assert rules.grad(rules.grad(stats.poisson.logcdf, 1), 1)(0, 0.3) == 0


def test_a_truncated_normal_keeps_float32s_digits():
    a, b = np.float32([-(2**-14), 2**-13])  # This is uniform to eight digits.
    assert_allclose(stats.truncnorm.ppf(np.float32(0.5), a, b), 2**-15, 1e-6)
    a, x = np.float32([1000, 1000 + 2**-10])
    with mp.workdps(30):
        expected = float(mp.log(mp.npdf(float(x)) / mp.ncdf(-1000)))
    assert_allclose(stats.truncnorm.logpdf(x, a, np.inf), expected, 1e-6)


def test_a_truncated_quantile_is_curved_in_a_tiny_level():
    curvature = rules.grad(rules.grad(stats.truncnorm.ppf))(1e-20, 1.0, np.inf)
    assert_allclose(curvature, float(mp.ncdf(-1) / mp.npdf(1)) ** 2, 1e-12)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        *(("t", (df,)) for df in (1.5, 8.0, 1e5)),
        *(("gamma", (a,)) for a in (2.5, 3e4)),
        ("f", (5.0, 9.0)),
        ("weibull_min", (2.5,)),
        ("lognorm", (0.5,)),
    ],
    ids=str,
)
@pytest.mark.parametrize(("inverse", "log"), [("ppf", "logcdf"), ("isf", "logsf")])
def test_far_quantiles_invert_the_tails(name, shapes, inverse, log):
    q = np.array([1e-250, 1e-40, 1e-9, 0.3, 0.4999, 0.5])

    def round_trip(p):
        return method(f"{name}.{log}")(method(f"{name}.{inverse}")(q * p[0], *p[1:]), *p[1:])

    at = np.array([1, *shapes])
    assert_allclose(round_trip(at), np.log(q), 1e-12)
    assert_allclose(rules.jacobian(round_trip)(at) * at, np.eye(len(at))[[0] * len(q)], atol=1e-8)


def test_a_normal_that_is_truncated_far_out():
    q = np.array([1e-200, 1e-9, 0.5])
    x = stats.truncnorm.isf(q, 100, np.inf)
    assert_allclose(stats.truncnorm.logsf(x, 100, np.inf), np.log(q), 1e-10)
    assert_allclose(stats.truncnorm.ppf(q, -np.inf, -100), -x)
    assert (stats.truncnorm.ppf(1e-30, np.linspace(-3, 3, 50), 4) >= np.linspace(-3, 3, 50)).all()


def test_large_counts_in_single_precision():
    k, single = np.float32(1_001_000), np.float32
    with mp.workdps(40):
        poisson = 1_001_000 * mp.log(10**6) - 10**6 - mp.loggamma(1_001_001)
        binom = mp.log(mp.binomial(2 * 10**6, 1_001_000)) - 2 * 10**6 * mp.log(2)
    assert stats.poisson.logpmf(k, single(1e6)) == pytest.approx(float(poisson), abs=2e-4)
    assert stats.binom.logpmf(k, 2 * 10**6, single(0.5)) == pytest.approx(float(binom), abs=4e-4)


def test_a_weibull_whose_power_overflows_has_slopes_of_zero():
    for f in stats.weibull_min.cdf, stats.weibull_min.logcdf, stats.weibull_min.pdf:
        assert rules.grad(f, (0, 1))(np.float32(100), np.float32(25)) == (0, 0)

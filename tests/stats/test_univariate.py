"""The distributions of one variable have SciPy's values, and the slopes of those values."""

import copy
import pickle

import jax
import numpy as np
import pytest
import scipy.stats
import torch
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules import stats
from tests.support.libraries import host, to

inf, nan = np.inf, np.nan
SHAPES = {
    "norm": [()],
    "expon": [()],
    "t": [(4.5,), (0.6,), (1,), (300,), (inf,)],
    "gamma": [(2.5,), (0.4,), (1,), (2,), (25,)],
    "chi2": [(5,), (1,), (2,), (45,)],
    "beta": [(2.5, 3.5), (0.5, 0.7), (1, 3), (2, 1), (40, 60)],
    "f": [(5, 7), (1, 3), (2, 9), (50, 70)],
    "lognorm": [(0.8,), (3,)],
    "weibull_min": [(1.7,), (0.5,), (1,)],
    "truncnorm": [(-1, 2.25), (0, inf), (-inf, 0.25), (-inf, inf), (0.25, 0.28125), (20, 30)],
    "poisson": [(3.5,), (0,), (25,)],
    "binom": [(7, 0.3), (7, 0), (7, 1), (0, 0.3), (60, 0.4)],
    "nbinom": [(2.5, 0.4), (3, 1), (1, 0.2), (30, 0.55)],
}
INVALID = {
    "truncnorm": [(1, 1), (2, 1), (nan, 1)],
    "poisson": [(-1,), (nan,)],
    "binom": [(2.5, 0.3), (-1, 0.3), (7, 1.5), (7, -0.5)],
    "nbinom": [(0, 0.3), (3, 0), (3, 1.5)],
}
POINTS = np.array([-inf, -3, -1, -0.01, 0, 0.02, 0.25, 0.265625, 0.4, 1, 2, 2.25, 7, 24, inf, nan])
LEVELS = np.array([-0.1, 0, 1e-6, 0.1, 0.495, 0.5, 0.7, 0.999, 1, 1.1, nan])
CASES = [(name, method) for name in SHAPES for method in getattr(stats, name).methods]
every_method = pytest.mark.parametrize(("name", "method"), CASES)


def is_discrete(name):
    return "pmf" in getattr(stats, name).methods


def grid(name, method, shapes):
    """Flat arrays of every point beside every row of shapes, with a location and a scale."""
    z = LEVELS if method in ("ppf", "isf") else POINTS
    placement = (2.0,) if is_discrete(name) else (0.5, 2.0)
    x = z if z is LEVELS else 2 + z if is_discrete(name) else 0.5 + 2 * z
    return [*np.array([(point, *row, *placement) for row in shapes for point in x], float).T.copy()]


def by_scipy(name, method, x, *parameters):
    """SciPy's value, but by another of its methods where this one loses digits."""
    if (name, method) == ("truncnorm", "isf"):
        a, b, loc, scale = parameters
        return -by_scipy(name, "ppf", x, -b, -a, -loc, scale)
    with np.errstate(all="ignore"):
        y = getattr(getattr(scipy.stats, name), method)(x, *parameters)
        if is_discrete(name) and method in ("logcdf", "logsf"):
            rest = by_scipy(name, "sf" if method == "logcdf" else "cdf", x, *parameters)
            y = np.where(rest > 0.5, y, np.log1p(-rest))
        # At an infinite point some of SciPy's densities are inf - inf.
        if method.endswith(("pdf", "pmf")):
            is_valid = ~np.isnan(getattr(scipy.stats, name).cdf(x, *parameters))
            y = np.where(np.isinf(x) & is_valid, -inf if "log" in method else 0, y)
    return y


def run(library, f, *args):
    args = [to(library, x) for x in args]
    return host((jax.jit(f) if library == "jax" else f)(*args))


def slopes(library, f, *args):
    """The slope of each entry in each argument."""
    args, every = [to(library, x) for x in args], tuple(range(len(args)))
    if library == "torch":
        y = f(*[x.requires_grad_() for x in args])
        bars = torch.autograd.grad(y.sum(), args, materialize_grads=True)
    elif library == "jax":
        bars = jax.jit(jax.grad(lambda *args: f(*args).sum(), every))(*args)
    else:
        with np.errstate(invalid="ignore"):
            bars = rules.grad(lambda *args: f(*args).sum(), every)(*args)
    return np.array([*map(host, bars)])


@pytest.mark.parametrize(
    "library", ["numpy", pytest.param("torch", marks=pytest.mark.sweep(one_in=10))]
)
@every_method
def test_values_are_scipys(name, method, library):
    first = SHAPES[name][0]
    bad = [(*first[:i], x, *first[i + 1 :]) for i in range(len(first)) for x in (0, -1, nan)]
    args = grid(name, method, SHAPES[name] + INVALID.get(name, bad))
    f, expected = getattr(getattr(stats, name), method), by_scipy(name, method, *args)
    assert_allclose(run(library, f, *args), expected, 2e-11, 1e-300)


def differences(name, method, args, i, step):
    def shifted(h):
        return by_scipy(name, method, *args[:i], args[i] + h, *args[i + 1 :])

    with np.errstate(invalid="ignore"):
        y, ahead, behind = shifted(0), shifted(step), shifted(-step)
        central = (ahead - behind) / (2 * step)
        is_smooth = abs(ahead - 2 * y + behind) < 1e-3 * abs(ahead - behind) + 1e-14 * abs(y)
    constant = (ahead == y) & (behind == y)
    return np.where(constant, 0, np.where(is_smooth, central, nan))


def check_slopes(name, method, library):
    """Where SciPy's differences have a limit we have it, and no ordinary point has a NaN."""
    args = grid(name, method, SHAPES[name])
    y = by_scipy(name, method, *args)
    args, y = [x[~np.isnan(y)] for x in args], y[~np.isnan(y)]
    f = getattr(getattr(stats, name), method)
    found, is_quantile = slopes(library, f, *args), method in ("ppf", "isf")
    for i, key in enumerate(["x", *getattr(stats, name).parameters]):
        if is_discrete(name) and (key in ("x", "loc") or (name, key) == ("binom", "n")):
            assert_array_equal(found[i], 0)
            continue
        step = 1e-4 if name == "t" else 1e-6  # SciPy's t is noisy near 0.
        if is_quantile and i == 0:
            step = 1e-5 * np.clip(args[0], 1e-7, 1e-2)
        expected = differences(name, method, args, i, step)
        # A parameter at the end of its range can leave a count with the logarithm of 0.
        is_singular = np.isinf(y) & is_discrete(name) & np.isin(args[-2], [0, 1])
        known = ~np.isnan(expected) & ~is_singular
        assert known.mean() > 0.3
        noise = np.where(np.isfinite(y), abs(y), 0) * 1e-13 / step + 1e-300
        error = abs(found[i] - expected) - 1e-5 * abs(expected) - noise
        assert (error[known] <= 0).all(), (
            key,
            np.array([*args, found[i], expected]).T[known & ~(error <= 0)],
        )
        may_lack = is_singular | (is_quantile and i == 0) & np.isin(args[0], [0, 1])
        assert not np.isnan(found[i][~may_lack]).any(), key


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize(
    "library", ["numpy", pytest.param("torch", marks=pytest.mark.sweep(one_in=20))]
)
@every_method
def test_slopes_are_those_of_scipys_values(name, method, library):
    check_slopes(name, method, library)


@pytest.mark.sweep(one_in=9)
@pytest.mark.parametrize(
    "case",
    "t.logpdf t.ppf gamma.logpdf beta.pdf weibull_min.logcdf truncnorm.logsf truncnorm.ppf "  # noqa: SIM905
    "poisson.logcdf nbinom.logpmf".split(),
)
def test_under_jit(case):
    """With no values to look at, every formula runs on every entry."""
    name, method = case.split(".")
    args, f = grid(name, method, SHAPES[name]), getattr(getattr(stats, name), method)
    assert_allclose(run("jax", f, *args), by_scipy(name, method, *args), 2e-11, 1e-300)
    check_slopes(name, method, "jax")


def ordinary(name, method):
    x = [0.2, 0.5, 0.9] if method in ("ppf", "isf") else [-9.0, 0.6, 0.9, 1.3]
    if is_discrete(name):
        return [-1, 0, 2, 5], SHAPES[name][0]
    return [0.5, *x] if name in ("norm", "t") else x, (*SHAPES[name][0], 0.5, 1.0)


@pytest.mark.sweep(one_in=25)
@every_method
def test_both_modes_and_second_order(name, method):
    x, parameters = ordinary(name, method)
    x, f = np.array(x), getattr(getattr(stats, name), method)
    fixed = (x, 7) if name == "binom" else (x,) if is_discrete(name) else ()
    start = np.array([*parameters[name == "binom" :]] if fixed else [0, *parameters], float)
    finite = np.isfinite(f(x, *parameters))

    def total(p):
        y = f(*fixed, *p) if fixed else f(rules.base.add(x, p[0]), *p[1:])
        return rules.base.where(finite, y, 0).sum()

    gradient, steps = rules.grad(total), 1e-6 * np.eye(len(start))
    expected = [(gradient(start + h) - gradient(start - h)) / 2e-6 for h in steps]
    assert_allclose(rules.hessian(total)(start), expected, 1e-6, 1e-7)
    ones = np.ones_like(start)
    forward = torch.func.jvp(total, (to("torch", start),), (to("torch", ones),))[1]
    assert_allclose(host(forward), gradient(start).sum(), 1e-10, 1e-12)


@pytest.mark.sweep(one_in=4)
@every_method
def test_float32_stays_and_is_as_accurate_as_it_can_be(name, method):
    x, parameters = ordinary(name, method)
    x = np.array(x, np.float32)
    y = getattr(getattr(stats, name), method)(x, *parameters)
    assert y.dtype == np.float32
    assert_allclose(y, by_scipy(name, method, x.astype(float), *parameters), 2e-5, 1e-6)


def test_a_mass_of_zero_has_its_slope_at_the_end_of_the_range():
    k = np.arange(4)
    assert_allclose(rules.jacobian(lambda mu: stats.poisson.pmf(k, mu))(0.0), [-1, 1, 0, 0])
    assert_allclose(rules.jacobian(lambda p: stats.binom.pmf(k, 3, p))(0.0), [-3, 3, 0, 0])
    assert_allclose(rules.jacobian(lambda p: stats.binom.pmf(k, 3, p))(1.0), [0, 0, -3, 3])
    assert_allclose(rules.jacobian(lambda p: stats.nbinom.pmf(k, 2.5, p))(1.0), [2.5, -2.5, 0, 0])
    assert rules.grad(lambda mu: stats.poisson.logpmf(0, mu))(0.0) == -1
    assert rules.grad(lambda p: stats.binom.logpmf(3, 3, p))(1.0) == 3


def test_an_invalid_parameter_has_a_nan_slope_and_a_masked_nan_has_none(library):
    one = np.ones(2)
    found = slopes(library, stats.norm.logpdf, one, 0 * one, np.array([1.0, -1]))
    assert_array_equal(found.T, [[-1, 1, 0], [nan] * 3])

    def masked(x, scale):
        return rules.base.where(x == x, stats.norm.logpdf(x, 0, scale), 0)

    assert_array_equal(slopes(library, masked, np.array([2.0, nan]), one), [[-2, 0], [3, 0]])


@pytest.mark.parametrize("method", stats.f.methods)
def test_f_with_an_infinite_df_is_nan_as_in_scipy(method):
    assert np.isnan(getattr(stats.f, method)(0.5, [3, inf], [inf, 3])).all()


def test_a_quantiles_slope_in_the_level_is_nan_at_the_ends():
    found = slopes("numpy", stats.beta.ppf, np.array([0.0, 1]), *np.full((4, 2), 2.0))
    assert_array_equal(found.T, [[nan, 0, 0, 1, 0], [nan, 0, 0, 1, 1]])


def test_arguments_in_other_forms():
    expected = scipy.stats.t.cdf([[1, 2]], [[3], [4]], scale=2)
    assert_allclose(stats.t.cdf([[1, 2]], scale=2, df=((3,), (4,))), expected)
    assert_allclose(stats.t([[3], [4]], scale=2).cdf(x=np.array([1, 2], np.uint8)), expected)
    assert_allclose(stats.poisson.pmf(np.array([1, 255], np.uint8), 300, 2), [0, 4.935e-4], 0.1)
    assert type(stats.norm.cdf(0)) is float and type(stats.norm.cdf(np.array(0.0))) is np.float64
    assert stats.gamma.logsf(np.zeros((0, 1)), np.ones(3)).shape == (0, 3)
    assert stats.norm.pdf(np.ones(2, np.float16)).dtype == np.float16
    assert stats.poisson.logpmf(torch.arange(3), torch.tensor(2.0)).dtype == torch.float32
    assert stats.norm.pdf([1.0, 2.0], torch.tensor(2.0)).dtype == torch.float32
    assert rules.grad(lambda a: stats.expon.logsf([a, 2 * a, 5]).sum())(1.0) == -3


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: stats.t.cdf(1.0), TypeError, "t.cdf: .* df is missing"),
        (lambda: stats.t(1, 2, 3, 4), TypeError, "t: .* 4 were given"),
        (lambda: stats.t.cdf(1.0, 2, df=2), TypeError, "df was given twice"),
        (lambda: stats.poisson.pmf(1, 2, scale=2), TypeError, "scale is not among"),
        (lambda: stats.norm.pdf(1j), TypeError, "norm.pdf: complex"),
        (lambda: stats.norm.pdf(None), TypeError, "norm.pdf: expected numbers"),
        (lambda: stats.norm.pdf(np.ones(2), np.ones(3)), ValueError, "norm.pdf: the shapes"),
        (lambda: stats.norm.pdf(to("jax", 1.0), torch.ones(1)), TypeError, "^rules.stats: cannot"),
        (lambda: stats.norm().rvs, AttributeError, "rvs"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_pickles_hold_public_names():
    for name in stats.__all__:
        family = getattr(stats, name)
        assert pickle.loads(pickle.dumps(family)) is family is copy.deepcopy(family)
    for f in stats.t(3, scale=2).logsf, stats.norm.cdf:
        stored = pickle.dumps(f)
        assert b"rules.stats." not in stored and pickle.loads(stored)(1.0) == f(1.0)
    stored = pickle.dumps(stats.t(3, scale=2))
    assert b"rules.stats." not in stored and pickle.loads(stored).args == (3, 0, 2)


def test_torch_compiles_a_whole_graph():
    def f(scale):
        return stats.expon(scale=scale).logsf(torch.tensor([-1.0, 3.0])).sum()

    scale = torch.tensor(2.0, requires_grad=True)
    torch.compile(f, backend="aot_eager", fullgraph=True)(scale).backward()
    assert scale.grad == 3 / 4


def test_torchs_transforms():
    x, df = (
        torch.tensor([-2.0, 0, 3], dtype=torch.float64),
        torch.tensor([2.0, 5], dtype=torch.float64),
    )

    def f(df):
        return stats.t.logcdf(x, df).sum()

    expected = [rules.grad(lambda df: stats.t.logcdf(host(x), df).sum())(v) for v in host(df)]
    assert_allclose(host(torch.func.vmap(torch.func.grad(f))(df)), expected)
    assert_allclose(host(torch.func.jacfwd(f)(df[0])), expected[0])


@pytest.mark.sweep(one_in=12)
@every_method
def test_forward_mode_at_the_edges_with_no_formula_skipped(name, method, monkeypatch):
    """As under `jit` and `vmap`, but with no compiling."""
    args, f = grid(name, method, SHAPES[name]), getattr(getattr(stats, name), method)
    y, expected = f(*args), slopes("numpy", f, *args)
    monkeypatch.setattr("rules.stats.arguments.surely", lambda flags: False)
    for i, x in enumerate(args):
        value, found = rules.jvp(
            lambda x, i=i: f(*args[:i], x, *args[i + 1 :]), (x,), (np.ones_like(x),)
        )
        assert_array_equal(value, y)
        known = np.isfinite(expected[i]) & ~np.isnan(y)
        assert_allclose(found[known], expected[i][known], 1e-8, 1e-10)


@pytest.mark.parametrize("method", ["logpdf", "logcdf", "ppf"])
def test_an_infinite_bound_leaves_the_hessian_as_a_far_one_does(method):
    def f(p, b):
        return getattr(stats.truncnorm, method)(np.array([0.2, 0.9]), p[0], b, p[1], p[2]).sum()

    at = np.array([-1.0, 0.5, 2.0])
    assert_allclose(rules.hessian(f)(at, inf), rules.hessian(f)(at, 30.0), 1e-12, 1e-14)

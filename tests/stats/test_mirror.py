"""`adapters.scipy.stats` is SciPy's outside a derivative, and `rules.stats` inside one."""

import copy
import pickle
import pickletools

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import rules
from adapters.scipy import stats

X = np.array([0.2, 0.5, 2.0])
PROGRAMS = [
    lambda s, p: s.t.logcdf(X, p[0], scale=p[1]),
    lambda s, p: s.t(p[0]).logcdf(X),
    lambda s, p: s.t(df=3, loc=1).sf(x=p),
    lambda s, p: s.gamma.freeze(a=p[0], scale=p[1]).ppf(q=[0.1, 0.9]),
    lambda s, p: s.norm.pdf([p[0], 1, p[1]], loc=[1, 2, 3]),
    lambda s, p: s.nbinom.logpmf([0, 1, 5], p[0], 1 / p[1]),
    lambda s, p: s.multivariate_normal.logpdf(X[:2], p, [[p[0], 99], [p[1] / 3, 4]]),
    lambda s, p: s.multivariate_normal(cov=np.diag(p), allow_singular=True, seed=1).pdf(X[:2]),
    lambda s, p: s.multivariate_normal(X[:2], scipy.stats.Covariance.from_diagonal(X[1:])).pdf(p),
    lambda s, p: s.multivariate_normal(p, p[0], False, 1).entropy(),
    lambda s, p: s.multivariate_normal([0, 1]).logpdf(p) + s.multivariate_normal.pdf(p, p[::-1], 2),
    lambda s, p: s.poisson(p[0]).cdf(x=[1, 2]) + s.poisson(p[1]).pmf(k=1) + s.t(p[0]).isf(q=0.1),
    lambda s, p: s.truncnorm(-p[0] / p[1], (np.inf - p[0]) / p[1], *p).logpdf(X),
    lambda s, p: s.truncnorm(-np.inf / p[1], (3 - 3 * p[0]) / p[1], 3 * p[0], p[1]).logsf(X),
    lambda s, p: s.dirichlet(p, seed=1).logpdf([0.3, 0.7]) + s.dirichlet.entropy(alpha=p),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_programs(program):
    p = np.array([2.5, 1.5])
    assert_array_equal(program(stats, p), program(scipy.stats, p), strict=True)
    steps = 1e-6 * np.eye(2)
    slopes = [
        (program(scipy.stats, p + h) - program(scipy.stats, p - h)).sum() / 2e-6 for h in steps
    ]
    value, gradient = rules.value_and_grad(lambda p: program(stats, p).sum())(p)
    assert value == pytest.approx(program(scipy.stats, p).sum(), rel=1e-12)
    assert_allclose(gradient, slopes, 1e-6, 1e-9)


def test_the_rest_is_scipys():
    assert stats.cauchy is scipy.stats.cauchy and stats.kstest is scipy.stats.kstest
    assert stats.t is stats.t and isinstance(stats.t, scipy.stats.rv_continuous)
    assert stats.t.__doc__ == scipy.stats.t.__doc__ and dir(stats.t) == dir(scipy.stats.t)
    sample = stats.t(3).rvs(20, random_state=0)
    assert_array_equal(sample, scipy.stats.t.rvs(3, size=20, random_state=0))
    assert stats.norm.fit(sample) == scipy.stats.norm.fit(sample) and stats.t(5).var() == 5 / 3
    assert stats.kstest(sample, stats.t(3).cdf) == scipy.stats.kstest(sample, "t", (3,))
    assert stats.make_distribution(stats.gamma)(a=2).mean() == 2
    assert stats.poisson.ppf(0.5, 3) == 3 and stats.t.logcdf(-1e200, 3) == -np.inf


def test_a_derivative_is_never_dropped():
    for f in (lambda a: stats.gamma(a).mean()), stats.gamma.mean, stats.cauchy.pdf:
        with pytest.raises(TypeError):
            rules.grad(f)(2.0)


def test_a_frozen_distribution_takes_only_the_point_and_ignores_no_assignment():
    with pytest.raises(TypeError, match="scale is not among"):
        rules.grad(lambda x: stats.norm().cdf(x, scale=5))(1.0)
    frozen = stats.multivariate_normal([0, 0])
    frozen.mean = np.ones(2)
    with pytest.raises(TypeError, match="mean was assigned"):
        rules.grad(frozen.logpdf)(np.ones(2))


def test_scipys_errors_and_precision_hold_inside_a_derivative():
    with pytest.raises(np.linalg.LinAlgError):
        rules.grad(lambda c: stats.multivariate_normal.logpdf(X, cov=c * np.ones((3, 3))))(0.3)
    with pytest.raises(ValueError, match="simplex"):
        rules.grad(lambda a: stats.dirichlet.logpdf(X / 9, a))(X)
    value, slope = rules.value_and_grad(stats.norm.cdf)(np.float32(0.5))
    assert (
        value == pytest.approx(scipy.stats.norm.cdf(0.5), rel=1e-14) and slope.dtype == np.float32
    )


def test_pickles():
    assert pickle.loads(pickle.dumps(stats.t)) is stats.t is copy.deepcopy(stats.t)
    frozen = stats.t(3, scale=2)
    frozen.random_state = 5
    again = pickle.loads(pickle.dumps(frozen))
    assert again.rvs() == frozen.rvs() and rules.grad(again.cdf)(0.0) == pytest.approx(
        frozen.pdf(0)
    )
    for f in frozen.cdf, stats.norm.cdf:
        assert pickle.loads(pickle.dumps(f))(1.0) == f(1.0)


def words_in(stored):
    return {word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)}


@pytest.mark.parametrize("module", [stats, rules.stats], ids=["mirror", "rules"])
def test_pickles_hold_no_private_name(module):
    frozen = [module.t(3, scale=2), module.poisson(2), module.dirichlet([1, 2])]
    frozen.append(module.multivariate_normal([0, 1], cov=2))
    methods = [module.t.cdf, frozen[0].logsf, frozen[3].entropy, rules.grad(module.norm.cdf)]
    stored = pickle.dumps([module.t, *frozen, *methods[:3]])
    words = words_in(stored) - words_in(pickle.dumps(scipy.stats.t.random_state))
    assert not [word for word in words if word.startswith("_") or "._" in word]
    assert {w for w in words if w.startswith("rules")} <= {"rules.stats"}
    assert pickle.loads(stored)[-1]() == frozen[3].entropy()
    assert pickle.loads(pickle.dumps(methods[3]))(0.0) == methods[3](0.0)


def test_a_copy_keeps_assigned_attributes_and_its_place_in_the_random_numbers():
    frozen = stats.multivariate_normal([0, 1], seed=3)
    frozen.label = "prior"
    frozen.rvs()
    for again in pickle.loads(pickle.dumps(frozen)), copy.deepcopy(frozen):
        assert again.label == "prior"
        assert_array_equal(again.rvs(), scipy.stats.multivariate_normal([0, 1], seed=3).rvs(2)[1])

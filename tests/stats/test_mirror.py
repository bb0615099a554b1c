"""`adapters.scipy.stats` is SciPy's outside a derivative, and `rules.stats` inside one."""

import copy
import pickle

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
        stored = pickle.dumps(f)
        assert b"translations" not in stored and pickle.loads(stored)(1.0) == f(1.0)

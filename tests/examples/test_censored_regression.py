import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

from examples import censored_regression as example

X, Y = example.data(600)


def loss_by_scipy(parameters):
    t = scipy.stats.t(
        np.exp(parameters[3]), parameters[0] + parameters[1] * X, np.exp(parameters[2])
    )
    low, high = example.LIMITS
    return -np.select([low == Y, high == Y], [t.logcdf(Y), t.logsf(Y)], t.logpdf(Y)).mean()


def differences(at):
    return [(loss_by_scipy(at + h) - loss_by_scipy(at - h)) / 2e-5 for h in 1e-5 * np.eye(4)]


def test_the_fit_is_the_maximum_of_scipys_likelihood(library):
    step, at = getattr(example, f"in_{library}"), np.array([0.5, 1, 0, 2])
    value, gradient = step(at, X, Y)
    assert value == pytest.approx(loss_by_scipy(at), rel=1e-12)
    assert_allclose(gradient, differences(at), 1e-6)

    found = example.fit(step, X, Y)
    assert_allclose(differences(np.r_[found[:2], np.log(found[2:])]), 0, atol=1e-4)
    assert_allclose(found, example.TRUTH, 0.25)

import numpy as np
from numpy.testing import assert_allclose

from examples import markov_field


def test_the_likelihood_and_its_gradient_are_the_dense_ones():
    G = markov_field.differences(4, 5)
    y, (a, c, t) = markov_field.observe(G, fields=2), (0.3, 2.0, 1.5)
    L, eye = (G.T @ G).toarray(), np.eye(20)
    field = np.linalg.inv(a * eye + c * L)
    covariance, sample = field + eye / t, y @ y.T / 2
    W = np.linalg.inv(covariance)
    slopes = -a * field @ field, -c * field @ L @ field, -eye / t

    value, gradient = markov_field.step(np.log([a, c, t]), G, y)
    assert_allclose(20 * value, np.linalg.slogdet(covariance)[1] + np.trace(W @ sample))
    assert_allclose(20 * gradient, [np.trace((W - W @ sample @ W) @ S) for S in slopes])


def test_the_parameters_are_recovered():
    G = markov_field.differences(8, 10)
    found = markov_field.fit(G, markov_field.observe(G, fields=2000))
    assert_allclose(found, markov_field.TRUTH, rtol=0.05)

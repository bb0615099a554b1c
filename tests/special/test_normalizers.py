import math

import jax
import numpy as np
import pytest

import rules
from rules.special import log_softmax, logsumexp, softmax
from tests.support.libraries import LIBRARIES, gradient, hessian, host, to

ROUTES = ["numpy", "autograd", "jit"]
INF, NAN = np.inf, np.nan
EDGES = np.array([[-INF, -INF, -INF], [INF, 0, INF], [-INF, 1e300, 1e300], [NAN, 0, 1]])
SHARES = [[1 / 3] * 3, [0.5, 0, 0.5], [0, 0.5, 0.5], [NAN] * 3]
GAPS = np.array([1, 3, 8, 15, 17, 40, 80.0])
PAIRS = np.stack([0 * GAPS, -GAPS], 1).astype("float32")
SMALL = 1 / (1 + np.exp(GAPS))
FIRST = np.tile(np.float32([1, 0]), (len(GAPS), 1))


@pytest.mark.parametrize("library", LIBRARIES)
def test_values(library):
    x, pairs = to(library, EDGES), to(library, PAIRS)
    np.testing.assert_array_equal(host(logsumexp(x, 1)), [-INF, INF, 1e300, NAN])
    np.testing.assert_allclose(host(softmax(x, 1)), SHARES)
    np.testing.assert_allclose(np.exp(host(log_softmax(x, 1))), SHARES)
    tails = np.log1p(np.exp(-GAPS))
    np.testing.assert_allclose(host(logsumexp(pairs, 1)), tails, rtol=1e-5)
    np.testing.assert_allclose(host(log_softmax(pairs, 1))[:, 0], -tails, rtol=1e-5)


@pytest.mark.parametrize("rows", [slice(None), slice(2, 3), slice(3, 4)])
@pytest.mark.parametrize("copies", [1, 5000])
def test_values_under_jit(rows, copies):
    x, shares = (np.tile(a, (copies, 1)) for a in (EDGES[rows], SHARES[rows]))
    p, log_p = jax.jit(lambda x: (softmax(x, 1), log_softmax(x, 1)))(x)
    np.testing.assert_allclose(p, shares)
    np.testing.assert_allclose(np.exp(log_p), shares)


def test_a_confident_row_under_jit():
    got = jax.jit(lambda x: log_softmax(x, 1))(PAIRS)[:, 0]
    np.testing.assert_allclose(got, -np.log1p(np.exp(-GAPS)), rtol=1e-5)


@pytest.mark.parametrize("route", ROUTES)
def test_infinities_tie(route):
    np.testing.assert_allclose(gradient(route, logsumexp, EDGES, 1), SHARES)
    for f in (logsumexp, softmax, log_softmax):
        assert not gradient(route, f, EDGES, 1, y_bar=0.0).any()


@pytest.mark.parametrize("route", ROUTES)
def test_saturation(route):
    for f, slope in ((softmax, SMALL * (1 - SMALL)), (log_softmax, SMALL)):
        got = gradient(route, f, PAIRS, 1, y_bar=FIRST)
        np.testing.assert_allclose(got, np.outer(slope, [1, -1]), rtol=1e-5)


def test_saturation_in_forward_mode():
    _, y_dot = rules.frule((rules.NoTangent(), FIRST, rules.NoTangent()), log_softmax, PAIRS, 1)
    np.testing.assert_allclose(y_dot[:, 0], SMALL, rtol=1e-5)


@pytest.mark.parametrize("framework", ["torch", "jax"])
@pytest.mark.parametrize(
    ("f", "sign"),
    [(logsumexp, 1), (lambda x: log_softmax(x)[0], -1), (lambda x: softmax(x)[0], -1)],
)
def test_saturation_at_second_order(framework, f, sign):
    want = sign * math.exp(-40) * np.array([[1, -1, 0], [-1, 1, 0], [0, 0, 0]])
    np.testing.assert_allclose(hessian(framework, f, np.float32([0, -40, -INF])), want, rtol=1e-5)


def test_complex_values(library):
    z = to(library, [[900 + 7j, -1j], [-INF, -INF], [-INF, 1 + 2j], [0, -40 + 1j]])
    tail = np.exp(-40 + 1j)
    expected = [900 + (7 - 2 * math.pi) * 1j, -INF, 1 + 2j, tail]
    np.testing.assert_allclose(host(logsumexp(z, 1)), expected, rtol=1e-14)
    np.testing.assert_allclose(host(softmax(z, 1)), [[1, 0], [0.5, 0.5], [0, 1], [1, tail]], 1e-14)
    assert host(logsumexp(z[:, :0], 1)).tolist() == [-INF] * 4

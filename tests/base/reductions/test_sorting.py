import numpy as np
import pytest

import rules
from rules.base import max, median, min, partition, sort
from tests.support.libraries import LIBRARIES, gradient, host, to

ROUTES = ["numpy", "autograd", "jit"]
NAN = np.nan
TIES = np.array([[3, 1, 3, 3], [2, 1, 1, 5], [np.inf, 0, np.inf, -0.0], [4, NAN, 1, 2]])
THIRDS = [1 / 3, 0, 1 / 3, 1 / 3]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("f", "want"),
    [
        (max, [THIRDS, [0, 0, 0, 1], [0.5, 0, 0.5, 0]]),
        (min, [[0, 1, 0, 0], [0, 0.5, 0.5, 0], [0, 0.5, 0, 0.5]]),
        (median, [THIRDS, [0.5, 0.25, 0.25, 0], [0.25] * 4]),
    ],
)
def test_ties_share_and_nan_stays(route, f, want):
    np.testing.assert_allclose(gradient(route, f, TIES, axis=1), [*want, [NAN] * 4])
    assert not gradient(route, f, TIES, axis=1, y_bar=0.0).any()


@pytest.mark.parametrize("route", ROUTES)
def test_sort_averages_over_ties(route):
    w = np.tile([1.0, 2, 4, 9], (4, 1))
    want = [[5, 1, 5, 5], [4, 1.5, 1.5, 9], [6.5, 1.5, 6.5, 1.5], [4, NAN, 1, 2]]
    np.testing.assert_allclose(gradient(route, sort, TIES, y_bar=w), want)
    got = gradient(route, sort, TIES, y_bar=w[:, ::-1], descending=True)
    np.testing.assert_allclose(got, want)


def test_forward_mode_averages_over_ties():
    dots = rules.NoTangent(), np.array([1.0, 2, 4, 10])
    assert rules.frule(dots, sort, TIES[0])[1].tolist() == pytest.approx([2, 5, 5, 5])
    assert rules.frule(dots, median, TIES[0])[1] == pytest.approx(5)


@pytest.mark.parametrize("library", LIBRARIES)
def test_values(library):
    x = to(library, TIES)
    np.testing.assert_array_equal(host(sort(x, descending=True)), np.sort(TIES)[:, ::-1])
    np.testing.assert_array_equal(host(median(x, 1)), np.median(TIES, 1))
    assert host(partition(x, (2, 5), None))[5] == np.partition(TIES, 5, None)[5]
    assert host(median(to(library, [3e38, 3e38], "float32"))) == np.float32(3e38)


def test_errors():
    for f in (max, min, median, sort):
        with pytest.raises(TypeError, match=f"{f.__name__}: complex numbers have no order"):
            f(np.ones(2, complex))
    with pytest.raises(ValueError, match="max: cannot reduce over an empty axis"):
        max(np.ones((0, 2)), axis=0)
    with pytest.raises(ValueError, match="partition: kth 4 is out of range"):
        partition(TIES, 4)
    with pytest.raises(TypeError, match="partition: kth must be an integer"):
        partition(TIES, 1.0)

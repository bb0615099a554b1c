import numpy as np
import pytest
from numpy.testing import assert_allclose

from examples import matern


def test_half_integer_smoothness_has_a_closed_form():
    distance = np.array([0, 1e-9, 0.3, 4])
    r = np.sqrt(3) * distance / 2
    assert_allclose(matern.matern(distance, np.float64(1.5), 2), (1 + r) * np.exp(-r), 1e-12)


@pytest.mark.parametrize("step", [matern.in_torch, matern.in_jax])
def test_the_fit_tells_rough_from_smooth(step):
    rough, smooth = matern.data(0.6, 40), matern.data(2.5, 40)
    steps = 1e-5 * np.eye(3)
    differences = [(matern.loss(h, *rough) - matern.loss(-h, *rough)) / 2e-5 for h in steps]
    assert_allclose(step(np.zeros(3), *rough)[1], differences, 1e-5)
    assert 0.3 < matern.fit(step, *rough)[0] < 1.2 < matern.fit(step, *smooth)[0] < 6

"""Where Newton's method fails, `root` asks SciPy for a start, on every library's eager arrays."""

import numpy as np
import pytest

from rules import root
from rules.implicit import newton
from tests.support.libraries import to


@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_newton_runs_again_from_the_start_that_scipy_finds(library, monkeypatch):
    far, near, p = [to(library, np.array([x])) for x in (1e6, 2.0, 8.0)]
    monkeypatch.setattr(newton, "_by_scipy", lambda residual: near)
    assert float(root(lambda x, p: x * x * x - p, far, p, max_iterations=2)[0]) == pytest.approx(2)

"""In a large batch, only the vectors that need scaling are redone."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from rules import rrule
from rules.linalg import norm, normalize
from rules.linalg.norms import norm_kernels
from tests.support.libraries import host, to
from tests.support.samples.table import normal

SIZES = np.ones(600)
SIZES[[3, 50, 51, 599]] = 0, 2.0**-100, 2.0**100, np.nan
X = normal(600, 5, 6).astype("float32")
SCALED = (X * SIZES[:, None, None]).astype("float32")


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("p", [2, 3, 1.5])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_awkward_vectors_are_redone_alone(library, p, place, monkeypatch):
    sizes = []
    for name in "scaled_norm", "scaled_gradient":

        def noting(x, *args, f=getattr(norm_kernels, name), **options):  # noqa: B008
            sizes.append(np.prod(x.shape))
            return f(x, *args, **options)

        monkeypatch.setattr(norm_kernels, name, noting)
    x, axes = to(library, np.moveaxis(SCALED, 0, place)), tuple({0, 1, 2} - {place})
    y, pullback = rrule(norm, x, p, axis=axes)
    x_bar = np.moveaxis(host(pullback(1.0)[1]), place, 0)
    r = (abs(X.astype(float)) ** p).sum((1, 2), keepdims=True) ** (1 / p)
    assert_allclose(host(y), r[:, 0, 0] * SIZES, rtol=1e-6)
    g = np.sign(X) * abs(X / r) ** (p - 1)
    assert_allclose(x_bar, g * np.sign(SIZES)[:, None, None], rtol=1e-5)
    assert 0 < max(sizes) <= 4 * 30


def test_one_ordinary_member_of_a_vmap_does_not_vouch_for_another():
    x = to("torch", np.stack([X, SCALED]))
    u = X / np.linalg.norm(X, axis=(1, 2), keepdims=True)
    found = torch.func.vmap(lambda x: normalize(x, axis=(1, 2)))(x)
    assert_allclose(host(found), [u, u * np.sign(SIZES)[:, None, None]], rtol=1e-5)

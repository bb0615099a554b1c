"""In a large batch, only the vectors that need scaling are redone."""

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from rules import rrule
from rules.linalg import cdist, norm, normalize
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


@pytest.mark.parametrize("p", [2, 3])
@pytest.mark.parametrize("weight", [0, 1])
def test_zero_and_nan_vectors_under_jit(p, weight):
    x, w = X.reshape(600, 30).copy(), np.ones(600, "f")
    x[3], x[7, 2], w[7] = 0, np.nan, weight
    y, x_bar = jax.jit(lambda x, w: ((r := rrule(norm, x, p, axis=-1))[0], r[1](w)[1]))(x, w)
    r = (abs(x.astype(float)) ** p).sum(1, keepdims=True) ** (1 / p)
    g = np.sign(x) * abs(x / np.where(r == 0, 1, r)) ** (p - 1)
    assert_allclose(y, r[:, 0], rtol=1e-6)
    assert_allclose(x_bar, np.where(w[:, None] == 0, 0, g), rtol=1e-5)


def test_a_nan_in_a_large_jax_array_reaches_the_infinity_norm():
    x = np.ones((128, 1024), "f")
    x[3, 5] = np.nan

    def norms(x, p):
        return *[norm(x, q, axis=-1) for q in (np.inf, -np.inf, p)], cdist(x, x[:2], np.inf)[:, 0]

    for y in jax.jit(norms)(x, np.float32(np.inf)):
        assert np.flatnonzero(np.isnan(y)).tolist() == [3]

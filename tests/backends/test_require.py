"""A failed check is an error, and is NaN where a traced program has lost the error."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from rules._internal import require_same
from rules.authoring import require
from rules.linalg import Sparse, funmh, matmul
from tests.support.libraries import host, to
from tests.support.torch_cases import jit_trace


@pytest.fixture
def dropped(monkeypatch):
    monkeypatch.setattr(jax.debug, "callback", lambda *args: None)


def positive(x):
    return require(x > 0, ValueError("found {0:.1f}"), x.min(), result=x)


def test_eagerly_it_raises_or_returns_the_result_itself(library):
    x = to(library, [1.0, 2])
    assert positive(x) is x
    with pytest.raises(ValueError, match="found -2.0"):
        positive(-x)


def test_under_jit_it_raises():
    with pytest.raises(Exception, match="found -1.0"):
        jax.jit(positive)(-jnp.ones(2)).block_until_ready()


def test_the_member_that_fails_is_nan_and_so_is_its_gradient(dropped):
    x, expected = jnp.array([[1, 1], [1, -1]], "float32"), np.float32([[1, 1], [np.nan] * 2])
    for f in positive, jax.grad(lambda x: positive(x).sum()):
        assert_array_equal(jax.jit(jax.vmap(f))(x), expected, strict=True)


def test_a_second_run_that_differs_is_nan(dropped):
    same = jax.jit(lambda a, b: require_same("f", [a], [b], a))
    assert same(1.0, 1.0) == 1 and np.isnan(same(1.0, 2.0))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_in_torchscript():
    traced = jit_trace(positive, x := torch.ones(2))
    assert traced(x).tolist() == [1, 1] and np.isnan(host(traced(-x))).all()


@pytest.mark.parametrize("f", [lambda w: w / w.sum(), jax.lax.stop_gradient])
def test_funmh_of_a_function_that_it_refuses(f, dropped):
    slope = jax.jit(jax.grad(lambda A: funmh(A, f)[0, 0]))(jnp.array([[2.0, 1], [1, 3]]))
    assert np.isnan(slope).all()


def test_a_sparse_index_out_of_range(dropped):
    @jax.jit
    def product(rows):
        return matmul(
            Sparse(jnp.ones(2, "float32"), rows, np.arange(2), (2, 2)), np.float32([1, 2])
        )

    assert_array_equal(product(np.array([1, 0])), np.float32([2, 1]), strict=True)
    assert np.isnan(product(np.array([0, 2]))[0])

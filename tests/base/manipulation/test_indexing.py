import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import rules
from rules.base.manipulation.indexing import getitem, take, take_along_axis
from tests.support.libraries import ROUTES, gradient, hessian, host, to
from tests.support.linear import assert_matches
from tests.support.samples.table import CUBE

X = CUBE.real
MASK = X > 0
S = np.s_
INDICES = [
    *(S[1], S[-1, 0, -1], S[()], S[...], S[None, ..., None, 1], S[:, 5:1], S[:, 0:2:-1]),
    *(S[::-1, 1:, ::-3], S[:, -9:9:2, 3:0:-2], S[np.int64(1), ::9], S[np.array(1), ::-1]),
    *(S[[1, 1, -1]], S[[]], S[:, [[0, 0], [2, -1]]], S[..., ::-1, [0, 0]], S[:, range(2)]),
    *(S[[0, 0], :, [1, 1]], S[0, :, [1, 1]], S[:, 0, [1, 1]], S[:, [0, 0], None, [1, 1]]),
    *(S[:, [0, 0], ..., [1, 1]], S[None, [[0], [0]], [1, 1, 2], ::-2], S[:, (0, 0), ...]),
    *(MASK, MASK[..., 0], S[:, MASK[0]], S[[True, False], :, [1, 1]], S[..., X[0, 0] > 9]),
    *(True, False, S[:, True, 1], S[0, :, np.True_], np.array([1, 1], np.uint8)),
]


@pytest.mark.parametrize("route", ["numpy", "torch", "autograd"])
@pytest.mark.parametrize("index", INDICES, ids=range(len(INDICES)))
def test_an_index_means_what_it_does_in_numpy(route, index):
    assert_matches(route, getitem, operator.getitem, X, index)


def test_every_index_under_jit():
    def both(x):
        pairs = [jax.vjp(lambda x, i=i: getitem(x, i), x) for i in INDICES]
        return [(y, vjp(y)[0]) for y, vjp in pairs]

    for index, (y, x_bar) in zip(INDICES, jax.jit(both)(X)):
        expected = np.zeros_like(X)
        np.add.at(expected, index, X[index])
        np.testing.assert_array_equal(y, X[index], strict=True)
        np.testing.assert_allclose(x_bar, expected)


@pytest.mark.parametrize("route", ["numpy", "torch", "jit"])
@pytest.mark.parametrize(
    ("f", "indices", "axis"),
    [
        (take, np.array([[23, -1], [0, 0]]), None),
        (take, np.array(-2), 1),
        (take, np.array([[2, -1]], np.int8), -1),
        (take_along_axis, np.array([[[-1, 3, 0]]]), 2),
        (take_along_axis, np.array([-1, 23]), None),
        (take_along_axis, np.argsort(X, 1), -2),
    ],
)
def test_take(route, f, indices, axis):
    assert_matches(route, f, getattr(np, f.__name__), X, indices, axis)


@pytest.mark.parametrize("route", ["numpy", "torch", "jit"])
def test_take_along_axis_broadcasts_the_array(route):
    indices = np.array([[0, 0], [1, -1]])
    assert_matches(route, take_along_axis, np.take_along_axis, X[0, :1], indices, 1)


def test_long_rows():
    x = np.arange(3.0 * 40).reshape(2, 3, 20)
    assert_matches("autograd", take, np.take, x, np.array([[0, -3], [2, 0]]), 1)


def test_a_0d_tensor_is_placed_as_numpy_places_it():
    y = getitem(torch.tensor(X), (torch.tensor(0), slice(None), [1, 1]))
    np.testing.assert_array_equal(host(y), X[0, :, [1, 1]], strict=True)


@pytest.mark.parametrize("f", [getitem, take, take_along_axis])
class TestIndexArrays:
    BATCH = np.array([[0, 0, -1], [1, 2, -2]])
    COUNTS = ((2, 0, 1), (0, 2, 1))

    def test_batched_indices_in_torch(self, f):
        grad = torch.func.grad(lambda x, i: f(x, i).sum())
        bars = torch.vmap(grad, (None, 0))(torch.ones(3), torch.tensor(self.BATCH))
        np.testing.assert_array_equal(bars, self.COUNTS)

    def test_batched_indices_in_jax(self, f):
        grad = jax.vmap(jax.grad(lambda x, i: f(x, i).sum()), (None, 0))
        np.testing.assert_array_equal(jax.jit(grad)(jnp.ones(3), self.BATCH), self.COUNTS)

    def test_a_numpy_table_at_traced_indices(self, f):
        y = jax.jit(lambda i: f(np.array([5.0, 6, 7]), i))(self.BATCH[0])
        np.testing.assert_array_equal(y, [5, 5, 7])

    def test_jax_sends_the_cotangent_to_the_entry_that_it_read(self, f):
        step = jax.jit(jax.value_and_grad(lambda x, i: f(x, i).sum()))
        y, x_bar = step(jnp.array([1.0, 10, 100]), jnp.array([7, 3, -9]))
        assert y == 201
        np.testing.assert_array_equal(x_bar, [1, 0, 2])

    @pytest.mark.parametrize("index", [3, -4])
    def test_out_of_range(self, f, index, library):
        with pytest.raises(IndexError, match=f"{f.__name__}: index {index} is out of range"):
            f(to(library, np.ones(3)), [index])
        # On a GPU this is an assertion in the kernel, which ends the process's use of the device.
        with torch.device("cpu"), pytest.raises((IndexError, RuntimeError), match="out of"):
            f(torch.ones(3), torch.tensor([index]))

    def test_floats_are_no_indices(self, f):
        with pytest.raises(IndexError, match=f"{f.__name__}: indices must be integers"):
            f(np.ones(3), [1.0])


def test_masks_in_jax():
    x = jnp.array([-1.0, 2, 3])
    mask = x > 0
    for f in (
        jax.grad(lambda x: getitem(x, x > 0).sum()),
        jax.jit(jax.grad(lambda x: getitem(x, mask).sum())),
    ):
        np.testing.assert_array_equal(f(x), [0, 1, 1])
    with pytest.raises(TypeError, match="getitem: a traced mask"):
        jax.jit(getitem)(x, mask)


@pytest.mark.parametrize("route", ROUTES)
def test_half_precision_counts_past_2048(route):
    x_bar = gradient(route, take, np.ones(1, np.float16), np.zeros(4096, int))
    np.testing.assert_array_equal(x_bar, np.float16([4096]), strict=True)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_hessian(framework):
    H = hessian(framework, lambda x: (getitem(x, [0, 0, 2]) ** 2).sum(), np.ones(3))
    np.testing.assert_array_equal(H, np.diag([4, 0, 2]))


@pytest.mark.parametrize("index", [S[0, 0, 0, 0], S[..., ...], S[2], MASK[0], "a"], ids=range(5))
def test_bad_index(index):
    with pytest.raises(IndexError, match="getitem: "):
        rules.rrule(getitem, X, index)


def test_many_rows_of_one_column_in_torch():
    """These take a quicker route than other indices."""
    rng = np.random.default_rng(0)
    x, at = rng.normal(size=(3, 7, 1)), rng.integers(-7, 7, (3, 5000))

    def loss(x, at):
        return take(x, at, 0).mul_(2).square().sum()

    counts = np.array([np.bincount(row % 7) for row in at])[..., None]
    given = torch.tensor(x), torch.tensor(at)
    np.testing.assert_allclose(torch.func.vmap(torch.func.grad(loss))(*given), 8 * counts * x)
    first = given[0][0].requires_grad_()
    np.testing.assert_allclose(
        torch.autograd.grad(loss(first, at[0]), first)[0], 8 * counts[0] * x[0]
    )
    with pytest.raises(IndexError):
        take(first, at[0] - 1, 0)

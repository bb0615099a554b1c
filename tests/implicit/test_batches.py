"""`throw=False`: what fails is NaN, and the rest of its batch is as if it were alone."""

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import rules
from rules import fixed_point, linalg, root
from rules.base import exp, where
from tests.support.libraries import LIBRARIES, host, to
from tests.support.transforms import TRANSFORMS

NAMES = "jit", "backward", "forward AD", "func.hessian"

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def logarithm(a, **options):
    return root(lambda x, a: exp(x) - a, 0.0, a, throw=False, **{"max_iterations": 15, **options})


def diagonal(x, a):
    return linalg.Sparse(exp(x), np.arange(len(x)), np.arange(len(x)), (len(x), len(x)))


@pytest.mark.parametrize("library", LIBRARIES)
def test_one_member_without_a_root_spares_the_batch(library):
    a = np.array([2.0, -1, 5])
    assert_allclose(host(logarithm(to(library, a))), np.log(a))


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("jacobian", [None, diagonal])
@pytest.mark.parametrize(("n", "dtype"), [(8, "float32"), (8, "float64"), (600, "float64")])
def test_every_kind_of_failure_at_once(n, dtype, jacobian):
    a = np.geomspace(0.01, 100, n, dtype=dtype)
    a[1:5] = -1, 0, np.nan, np.inf
    good = (a > 0) & (a < np.inf)
    x, pull = rules.rrule(traced_logarithm, a, jacobian)
    assert x.dtype == dtype
    assert_allclose(x, np.where(good, np.log(a), np.nan), rtol=1e-5)
    assert_allclose(pull(np.ones_like(a))[1], np.where(good, 1 / a, np.nan), rtol=1e-5)
    assert_allclose(pull(good.astype(dtype))[1], np.where(good, 1 / a, 0), rtol=1e-5)


@rules.authoring.composite
def traced_logarithm(a, jacobian):
    return logarithm(a, max_iterations=30, jacobian=jacobian)


@pytest.mark.sweep(one_in=3, on_jax=9)
@pytest.mark.parametrize(
    "row", [r for r in TRANSFORMS if r[1] in NAMES], ids=lambda r: f"{r[0]}-{r[1]}"
)
def test_transforms(row):
    library, _, order, transform = row
    a = np.array([2.0, -1, 5])

    def masked(a):
        return where(a > 0, logarithm(a), 0.0)

    want = np.where(a > 0, 1 / a if order == 1 else -1 / a**2, 0)
    assert_allclose(host(transform(masked, to(library, a))), want)


@pytest.mark.parametrize(
    "library", ["torch", pytest.param("jax", marks=pytest.mark.sweep(one_in=4))]
)
def test_vmap(library):
    a = np.array([2.0, -1, 5])
    if library == "torch":
        slope, x = torch.vmap(torch.func.grad_and_value(logarithm))(to(library, a))
    else:
        x, slope = jax.jit(jax.vmap(jax.value_and_grad(logarithm)))(a)
    assert_allclose([host(x), host(slope)], [np.log(a), [0.5, np.nan, 0.2]])


def test_a_shared_parameter_has_the_derivatives_of_the_members_that_are_kept():
    def loss(s):
        return (logarithm(s * np.array([2.0, -1, 5]))[::2]).sum()

    assert_allclose([rules.grad(loss)(2.0), rules.grad(rules.grad(loss))(2.0)], [1, -0.5])


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize("count", [4, 400])
def test_rows_that_are_systems(count):
    """A circle meets the line x - y = c only if c² ≤ 2."""
    c = np.linspace(-1.9, 1.3, count)

    def f(z, c):
        return np.stack([(z * z).sum(1) - 1, z[:, 0] - z[:, 1] - c], 1)

    def solved(c):
        return root(f, np.ones((count, 2)) * [3, 2], c, throw=False, max_iterations=30)

    s = np.sqrt(2 - c * c)
    assert_allclose(solved(c), np.stack([s + c, s - c], 1) / 2)
    assert_allclose(rules.grad(lambda c: solved(c).sum())(c), -c / s)


def test_what_depends_on_a_failure_fails():
    def f(x, a):
        return np.stack([x[0] - x[1], x[1] - np.tanh(x[2]), x[2] ** 2 + a + x[3], x[3] - a])

    assert_allclose(root(f, np.ones(4), 1.0, throw=False), [np.nan, np.nan, np.nan, 1])


def test_a_member_with_a_value_but_no_derivative():
    q = np.array([0.5, 1, 0.75])

    def solved(a):
        return fixed_point(lambda x, a: q * x + a, np.zeros(3), a, throw=False)

    assert_allclose(solved(1 - q), [1, 0, 1])
    assert_allclose(rules.grad(lambda a: solved(a).sum())(1 - q), [2, np.nan, 4])


@pytest.mark.parametrize("c", [[0.1, 2, 0.2], [0.2499, 0.26, -1.5], [0.1j, 2 + 0j, 0.2]])
def test_fixed_points(c):
    c = np.array(c)
    x = fixed_point(lambda x, c: x * x + c, 0.0, c, throw=False, max_iterations=400)
    assert_allclose(x[::2], (1 - np.sqrt(1 - 4 * c[::2])) / 2)
    assert np.isnan(x[1])


def test_a_users_solver():
    a = np.array([2.0, 3, 4, 5])
    x = logarithm(a, solver=lambda *_: np.log(a) * [1, np.nan, 2, 1])
    assert_allclose(x, np.log(a) * [1, np.nan, np.nan, 1])

"""A second derivative is NaN where an entry leaves a kink, and right where none does."""

import functools

import jax
import numpy as np
import pytest
import torch

import rules
from adapters.jax import numpy as mirror
from adapters.torch import override
from rules import base, linalg
from rules.authoring import kinks
from tests.support.libraries import host, to

SECOND = {
    "numpy": lambda f, x: rules.hessian(f)(x),
    "torch reverse": lambda f, x: torch.autograd.functional.hessian(f, to("torch", x)),
    "torch forward": lambda f, x: torch.func.jacfwd(torch.func.jacfwd(f))(to("torch", x)),
    "jax": lambda f, x: jax.jit(jax.hessian(f))(x),
}


@rules.primitive
def own_abs(x):
    return abs(x)


rules.scalar_rule(own_abs, lambda y, x: base.sign(rules.ignore_derivatives(x)))
kinks(own_abs, lambda y, x: x == 0)

KINKS = {
    "abs": lambda x: base.abs(x[0]),
    "a user's": lambda x: own_abs(x[0]),
    "hypot": lambda x: base.hypot(x[0], x[1]),
    "norm": linalg.norm,
    "1-norm": lambda x: linalg.norm(x[:1], 1),
    "max-norm": lambda x: linalg.norm(x + 1, np.inf),
    "std": base.std,
    "maximum": lambda x: base.maximum(x[0], x[1]),
    "clip": lambda x: base.clip(x[0], 0, 1),
    "max": base.max,
    "median": lambda x: base.median(base.concat([x, x[:1] + 1])),
    "sort": lambda x: base.sort(x, descending=True)[0],
    "partition": lambda x: base.partition(x, 0, None)[0],
    "cdist": lambda x: linalg.cdist(x[:1, None], x[1:, None])[0, 0],
    "pdist": lambda x: linalg.pdist(x[:, None], 1)[0],
    "spectral norm": lambda x: linalg.matrix_norm(x[:, None], ord=2),
}


@pytest.mark.sweep(one_in=1, on_jax=4)
@pytest.mark.parametrize("route", SECOND)
@pytest.mark.parametrize("name", KINKS)
def test_only_an_entry_that_leaves_a_kink_is_nan(name, route):
    """The first variable parts the two entries. The second would, but for being subtracted."""

    def f(z):
        moved = KINKS[name](base.stack([z[0], -z[0] / 2]))
        still = KINKS[name](base.stack([z[1] - z[1], 0 * z[1]]))
        return moved**2 + base.exp(still) + z[1] ** 2

    found = host(SECOND[route](f, np.zeros(2)))
    assert np.isnan(found[0, 0])
    alone = host(SECOND[route](lambda z: f(base.stack([0 * z[0], z[0]])), np.zeros(1)))
    assert alone == 2


@pytest.mark.parametrize("route", SECOND)
@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_self_distances_do_not_move(route, p):
    def energy(x):
        return base.exp(-linalg.cdist(x[:, None], x[:, None], p)).sum()

    want = 2 / np.e * np.array([[1, -1], [-1, 1]])
    np.testing.assert_allclose(host(SECOND[route](energy, np.array([0.0, 1]))), want)


@pytest.mark.parametrize("route", SECOND)
def test_ties_that_move_together_or_are_not_chosen(route):
    def f(x):
        low, high = base.stack([x[0], -x[0], 2 + x[1]]), base.stack([x[1], x[1]])
        return base.max(low) ** 2 + base.max(high) ** 2 + base.maximum(x[0], x[0]) ** 2

    np.testing.assert_allclose(host(SECOND[route](f, np.zeros(2))), np.diag([2, 4]))


@pytest.mark.parametrize("route", SECOND)
def test_a_kink_with_no_weight(route):
    def huber(x):
        return base.where(base.abs(x) < 1, x * x / 2, base.abs(x) - 0.5).sum()

    with rules.masked():
        np.testing.assert_array_equal(host(SECOND[route](huber, np.zeros(1))), 1)
    assert rules.hessian(huber)(np.zeros(1)) == 1


@pytest.mark.parametrize("route", SECOND)
def test_a_jump_takes_one_side_and_stays_right(route):
    found = SECOND[route](lambda x: base.cos(2 * np.pi * (x - base.floor(x))).sum(), np.ones(1))
    np.testing.assert_allclose(host(found), -4 * np.pi**2)


def test_a_third_derivative_is_nan_too():
    third = functools.reduce(lambda f, _: rules.grad(f), range(3), lambda x: abs(x) ** 2 * x)
    assert np.isnan(third(0.0))


@pytest.mark.parametrize(
    "size",
    [mirror.abs, mirror.fabs, lambda x: mirror.linalg.norm(x, 1), lambda x: mirror.copysign(x, 1)],
)
def test_the_mirrors_keep_a_hessian_that_jax_gets_right(size):
    assert jax.hessian(lambda x: (size(x) ** 2).sum())(np.zeros(1)) == 2


@pytest.mark.parametrize(
    "size", [torch.abs, torch.amax, lambda x: x.norm(1), lambda x: x.norm(p=torch.inf)]
)
def test_override_keeps_a_hessian_that_torch_gets_right(size):
    f = override()(lambda x: (size(x) ** 4 + x * x).sum())
    assert torch.equal(torch.func.hessian(f)(torch.zeros(2)), 2 * torch.eye(2))

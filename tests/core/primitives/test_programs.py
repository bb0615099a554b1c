"""Saving and copying a model, threads, and running a definition twice."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import adapters.jax
import adapters.torch
import rules
from rules import NoTangent, Numeric
from rules.linalg import norm
from tests.support.extensions import Scale, scaled_exp
from tests.support.libraries import gradient


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.A = torch.nn.Parameter(torch.diag(torch.arange(3.0)))
        self.steps = adapters.torch.wrap(torch.linalg.det), adapters.torch.wrap(Scale(5.0))
        self.functions = norm, scaled_exp

    def forward(self):
        norm, scaled_exp = self.functions
        return scaled_exp(1.0, self.steps[1](self.steps[0](self.A))) + norm(0 * self.A)


def saved(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def pickled(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("clone", [copy.deepcopy, pickled, saved])
def test_a_model_keeps_its_rules(clone):
    model = Model()
    model().backward()
    model.zero_grad()
    model = clone(model)
    model().backward()
    np.testing.assert_allclose(model.A.grad, np.diag([10, 0, 0]))


@pytest.mark.parametrize("clone", [copy.deepcopy, pickled])
def test_a_wrapped_jax_function(clone):
    assert gradient("jit", clone(adapters.jax.wrap(jnp.linalg.norm)), np.zeros(1)) == 0


def test_registering_and_calling_from_several_threads():
    shared = rules.primitive(lambda x, tag: x)

    def work(k):
        tag, own = type("Tag", (), {}), rules.primitive(lambda x: k * x)
        rules.scalar_rule(own, lambda y, x: float(k))
        rules.scalar_rule(shared, lambda y, x, tag: float(k), None, types=[Numeric, tag])
        route = ["numpy", "autograd"][k % 2]
        return gradient(route, own, np.ones(1)) + gradient(route, shared, np.ones(1), tag())

    with ThreadPoolExecutor(8) as pool:
        assert [r.item() for r in pool.map(work, range(24))] == list(range(0, 48, 2))


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_running_a_cell_again_replaces_its_rule(route):
    f = rules.primitive(lambda x: x)
    for k in 2, 3:

        @rules.rrule.register(f)
        def _(x: Numeric, *, k=k):
            return x, lambda y_bar: (NoTangent(), k * y_bar)

        assert gradient(route, f, np.ones(1)) == k
    assert len(rules.registered()[f]["rrule"]) == 1

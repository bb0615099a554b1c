"""Containers, dataclasses and callable objects."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
import pytest
import torch

import adapters.jax
import adapters.torch
import rules
from rules import NoTangent, Numeric, Tangent, ZeroTangent, zero_tangent
from rules.testing import check_rule
from tests.support.extensions import Scale
from tests.support.libraries import gradient, host, to


class Pair(NamedTuple):
    u: Numeric
    v: Numeric


@dataclass(frozen=True, slots=True)
class Model:
    parts: dict
    name: str = "model"

    def __post_init__(self):
        assert self.name == "model"


@rules.primitive
def product(model):
    (pair,) = model.parts["pairs"]
    return Model({"y": [pair.u * pair.v]})


@rules.rrule.register(product)
def _(model: Model):
    (pair,) = model.parts["pairs"]

    def pullback(y_bar):
        (c,) = y_bar.parts["y"]
        return NoTangent(), Tangent(Model, parts={"pairs": [Tangent(u=c * pair.v, v=c * pair.u)]})

    return product(model), pullback


@rules.frule.register(product)
def _(dots, model: Model):
    (pair,), (dot,) = model.parts["pairs"], dots[1].parts["pairs"]
    return product(model), Tangent(parts={"y": [dot.u * pair.v + pair.u * dot.v]})


def model(u, v):
    return Model(OrderedDict(pairs=[Pair(u, v)]))


def test_nested_structures():
    check_rule(product, model(np.array([1.0, 2]), np.array(3.0)), libraries="all", order=2)


def test_nested_structures_in_a_compiled_graph():
    def f(u):
        return product(Model({"pairs": [Pair(u, 3.0)]})).parts["y"][0]

    assert gradient("autograd", torch.compile(f, fullgraph=True, backend="eager"), np.ones(1)) == 3


def test_zero_tangent(library):
    zero = zero_tangent(model(to(library, [1, 2], "float32"), 3.0))
    (pair,) = zero.parts["pairs"]
    assert host(pair.u).tolist() == [0, 0] and host(pair.u).dtype == np.float32
    assert pair.v == 0.0 and zero.name == NoTangent()


def test_tangent_arithmetic():
    a, b = Tangent(x=1.0, pair=(1.0, ZeroTangent())), Tangent(y=2.0, pair=(1.0, 5.0))
    assert a + 2 * b == Tangent(x=1.0, y=4.0, pair=(3.0, 10.0))
    assert a - ZeroTangent() == ZeroTangent() + a == a and a.y == ZeroTangent()


def test_a_misspelled_field_is_refused():
    pullback = rules.rrule(product, model(1.0, 2.0))[1]
    with pytest.raises(ValueError, match="product.*Model has no field 'part'"):
        pullback(Tangent(part=1.0))


@pytest.mark.parametrize("call", [product, lambda x: rules.rrule(product, x)])
def test_cyclic_and_deep_input(call):
    cyclic, deep = Model({}), 1.0
    cyclic.parts.update(a=cyclic, b=cyclic)
    for _ in range(70):
        deep = [deep]
    for x in cyclic, deep:
        with pytest.raises(ValueError, match="product: .*cyclic, or nested more than 64"):
            call(x)


def test_a_callable_objects_cotangent_comes_first():
    y, pullback = rules.rrule(Scale(2.0), np.array([1.0, 3]))
    f_bar, x_bar = pullback(1.0)
    assert y.tolist() == [2, 6] and f_bar == Tangent(weight=4.0) and x_bar.tolist() == [2, 2]
    assert rules.frule((Tangent(weight=1.0), 1.0), Scale(2.0), 3.0) == (6.0, 5.0)
    check_rule(Scale(np.array(2.0)), np.array([1.0, 3]), order=2)


def test_a_wrapped_object_is_differentiated_by_its_rule():
    assert jax.grad(lambda w: adapters.jax.wrap(Scale(w))(3.0))(2.0) == 3
    assert gradient("autograd", lambda w: adapters.torch.wrap(Scale(w))(3.0), np.ones(1)) == 3


def test_a_subclass_has_the_rule_unless_it_computes_otherwise():
    class Same(Scale): ...

    class Other(Scale):
        def __call__(self, x):
            return x

    assert rules.has_rrule(Same(1.0), 1.0) and not rules.has_rrule(Other(1.0), 1.0)


def test_a_torch_module():
    @rules.primitive
    class Gain(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.tensor(2.0))

        def forward(self, x):
            return self.weight.detach() * x

    @rules.rrule.register(Gain)
    def _(f, x: Numeric):
        return f(x), lambda y_bar: (Tangent(weight=y_bar * x), y_bar * f.weight)

    gain, x = Gain(), torch.tensor([1.0, 3.0])
    assert rules.rrule(gain, x)[1](1.0)[0].weight == 4
    torch.nn.Sequential(gain)(x).sum().backward()
    assert gain.weight.grad == 4 and not rules.has_rrule(torch.nn.ReLU(), x)

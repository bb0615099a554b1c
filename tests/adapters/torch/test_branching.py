"""The robust formula runs only when it is needed, or when no branch can be taken."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import rules
from rules.backends.branching import with_repair
from rules.base import sqrt
from tests.support.torch_cases import close, grad, tensor

REPAIRS = []


def fast(x):
    return x / x


def robust(x):
    REPAIRS.append(x.shape)
    return torch.ones_like(x)


@pytest.mark.parametrize(
    ("transform", "heavy"),
    [
        (lambda f: f, False),
        (torch.vmap, False),
        (lambda f: make_fx(f)(tensor([1, 2])), True),
        (lambda f: make_fx(torch.vmap(f))(tensor([1, 2])), True),
    ],
    ids=["eager", "vmap", "traced", "traced vmap"],
)
def test_only_trouble_is_repaired(transform, heavy):
    f = transform(lambda x: with_repair(fast, robust, x, heavy=heavy))
    REPAIRS.clear()
    close(f(tensor([1, 2])), [1, 1])
    assert not REPAIRS
    close(f(tensor([0, 2])), [1, 1])
    assert len(REPAIRS) == 1


@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_a_trace_at_an_easy_point_holds_at_a_hard_one(pre_dispatch):
    f = make_fx(lambda x: with_repair(fast, robust, x), pre_dispatch=pre_dispatch)(tensor([1, 2]))
    close(f(tensor([0, 2])), [1, 1])


@rules.masked()
def test_a_traced_gradient_holds_at_a_hard_point():
    f = make_fx(lambda x: grad(lambda x: sqrt(x)[1], x))(tensor([1, 4]))
    close(f(tensor([0, 4])), [0, 0.25])

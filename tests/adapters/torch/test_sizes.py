"""A `torch.Size` goes wherever a tuple of integers does, though it can hold no tangent."""

import pytest
import torch

import rules
from rules import base


@pytest.mark.parametrize("f", [base.reshape, base.broadcast_to, base.tile])
def test_forward_mode_takes_a_size(f):
    x, x_dot = torch.ones(2, 3), torch.arange(6.0).reshape(2, 3)
    y_dot = torch.func.jvp(lambda x: f(x, x.shape), (x,), (x_dot,))[1]
    assert torch.equal(y_dot, x_dot.tile(2, 3) if f is base.tile else x_dot)


def test_a_size_among_the_arguments_of_grad():
    x = torch.arange(6.0)
    x_bar, _ = rules.grad(lambda p: (p[0].reshape(p[1]) ** 2).sum())((x, torch.Size([2, 3])))
    assert torch.equal(x_bar, 2 * x)

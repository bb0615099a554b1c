import pytest
import torch

from rules import NoTangent
from rules.linalg import cdist, det, norm, slogdet
from tests.support.torch_cases import close, differences, random, with_rrule

DEVICE = torch.get_default_device().type


def _rule(A, B):
    return A @ B, lambda C_bar: (NoTangent(), C_bar @ B.mT, A.mT @ C_bar)


product = with_rrule(lambda A, B: A @ B, _rule)


def autocast(f):
    return torch.autocast(DEVICE, torch.bfloat16)(f)


def backward(f, x):
    return torch.autograd.grad(f(x.requires_grad_()), x)[0]


each_route = pytest.mark.parametrize("gradient", [backward, lambda f, x: torch.func.grad(f)(x)])


@each_route
def test_backward_reenters_autocast(gradient):
    B = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    assert autocast(product)(B, B).dtype is torch.bfloat16
    A_bar = gradient(autocast(lambda A: product(A, B).sum()), torch.ones(1, 2))
    torch.testing.assert_close(A_bar, torch.tensor([[3.0, 7.0]]))


@each_route
def test_a_call_outside_autocast_keeps_its_precision_in_a_backward_inside(gradient):
    B = torch.tensor([[1.001]])
    f = torch.autocast(DEVICE, enabled=False)(lambda A: product(A, B).sum())
    close(autocast(gradient)(f, torch.ones(1, 1)), B)


@each_route
@pytest.mark.parametrize(
    "f", [det, norm, lambda A: slogdet(A).logabsdet, lambda A: cdist(A[:2], A[2:]).sum()]
)
def test_built_in_rules_keep_single_precision(gradient, f):
    A = torch.eye(5) + random(5, 5).float() / 8
    close(gradient(autocast(f), A), differences(f, A.detach().double()))

import operator

import pytest
import torch

import rules
from adapters.torch import wrap
from tests.support.torch_cases import close, diagonal, grad, tensor


@pytest.mark.parametrize("det", [torch.det, torch.linalg.det])
def test_the_rule_replaces_the_native_gradient(det):
    close(grad(wrap(det), diagonal(0, 1, 2, 3)), diagonal(6, 0, 0, 0))


def test_each_function_keeps_its_own_meaning():
    A = tensor([[1, 2], [3, 4]])
    close(grad(lambda A: wrap(torch.norm)(A, p=1), A), [[1, 1], [1, 1]])
    close(grad(lambda A: wrap(torch.linalg.norm)(A, ord=1), A), [[0, 1], [0, 1]])
    close(grad(lambda x: wrap(operator.pow)(x, 0.0), tensor(0.0)), 0)
    close(wrap(torch.linalg.slogdet)(A.requires_grad_()).sign, -1)


def test_an_option_that_no_rule_covers_raises():
    with pytest.raises(rules.NoRuleError, match="out"):
        wrap(torch.linalg.norm)(diagonal(1, 2).requires_grad_(), out=tensor(0.0))


def test_a_users_rule_for_a_native_function():
    rules.scalar_rule(torch.fix, lambda y, x: 1)
    straight_through, x = wrap(torch.fix), tensor([1.5])
    close(straight_through(x), [1])
    close(grad(straight_through, x), [1])
    close(torch.func.jacfwd(straight_through)(x), [[1]])
    close(grad(torch.fix, x), [0])

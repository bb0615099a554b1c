import pytest
import torch
from torch.utils.checkpoint import checkpoint

import rules.special
from rules.base import exp, floor, positive, sin, sqrt
from rules.core.dispatch.tables import TABLES
from tests.support.torch_cases import close, tensor

PACKAGES = "rules.base", "rules.special", "rules.linalg"


def is_unary(table):
    takes_arrays = str(getattr(table.function, "__module__", "")).startswith(PACKAGES)
    is_marked = any(hasattr(rule, "eager") for rule, _ in table.rrules.rules)
    return (
        takes_arrays
        and is_marked
        and len(table.parameters.names) == 1
        and not table.parameters.keywords
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_unary_function_keeps_its_dtype_and_agrees_with_its_rrule(dtype):
    x = torch.tensor([[-2, 0, 0.25], [1, 3, torch.inf]], dtype=dtype)
    weights = torch.tensor([[1, 0, 2], [3, -1, 0]])
    functions = [t.function for t in list(TABLES.values()) if is_unary(t)]
    assert {sin, rules.special.erf} <= set(functions)
    for f in functions:
        y, pullback = rules.rrule(f, x)
        kept = dtype.to_complex() if f is rules.special.wofz else dtype
        assert (y.dtype, y.shape) == (kept, x.shape), f
        y_bar = weights.to(kept)
        moving = x.clone().requires_grad_()
        with rules.masked():  # As a direct call of a rule takes its zeros.
            got = torch.autograd.grad(f(moving), moving, y_bar, materialize_grads=True)[0]
        expected = torch.zeros_like(x) + pullback(y_bar)[1]
        torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True, msg=f.__name__)


def test_only_what_the_partial_reads_is_saved():
    x = tensor([1.0, 2.0]).requires_grad_()
    y = exp(inner := 1 * x)
    inner.add_(1)
    close(torch.autograd.grad(y.sum(), x)[0], x.exp())
    y = sin(x).mul_(2)
    close(torch.autograd.grad(y.sum(), x)[0], 2 * x.cos())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        exp(x).mul_(2).sum().backward()


def test_a_result_that_is_the_argument_refuses_changes():
    with pytest.raises(RuntimeError, match="view"):
        positive(1 * tensor([1.0]).requires_grad_()).add_(1)


def test_batched_cotangents_at_second_order_under_a_checkpoint():
    def f(x):
        return checkpoint(lambda x: sqrt(x) + floor(x), x, use_reentrant=False).sum()

    hessian = torch.autograd.functional.hessian(f, tensor([1.0, 4.0]), vectorize=True)
    close(hessian, tensor([-1 / 4, -1 / 32]).diag())

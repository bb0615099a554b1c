import types

import pytest
import torch

import rules
from rules import NoTangent, Thunk
from rules.base import pow, sin, sqrt
from rules.linalg import det, norm
from tests.support import torch_cases as cases
from tests.support.torch_cases import close, diagonal, grad, tensor, with_rrule


def test_hard_points():
    cases.check_hard_points(cases.hard_points)


def test_parameters_accumulate_over_a_retained_graph():
    x = torch.nn.Parameter(tensor([3, 4]))
    y = norm(x)
    y.backward(retain_graph=True)
    y.backward()
    close(x.grad, [1.2, 1.6])
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_no_rule_is_needed_without_a_gradient(mode):
    x = tensor([3, 4], True)
    with mode():
        assert not rules.primitive(lambda x: 2 * x)(x).requires_grad
        close(cases.hard_points(*cases.HARD_POINTS), 44)


def test_a_missing_rule_never_falls_back_to_the_native_gradient():
    with pytest.raises(rules.NoRuleError):
        grad(rules.primitive(lambda x: 2 * x), tensor(1.0))


def test_the_rule_runs_once_and_only_wanted_thunks_are_forced():
    calls = []

    def rule(a, b):
        calls.append("rule")
        return a * b, lambda y_bar: (NoTangent(), y_bar * b, Thunk(lambda: 1 / 0))

    f = with_rrule(lambda a, b: a * b, rule)
    close(grad(lambda a: f(a, tensor(3.0)), tensor(2.0)), 3)
    assert calls == ["rule"]


def test_an_integer_output_needs_no_gradient():
    assert not cases.several(tensor([1, 2], True))[2].requires_grad


@rules.masked()
def test_curvature_under_a_zero_cotangent():
    close(torch.autograd.functional.hessian(lambda x: pow(sin(x), 2), tensor(0.0)), 2)
    H = torch.autograd.functional.hessian(lambda x: sqrt(x)[1], tensor([0, 4]))
    close(H, [[0, 0], [0, -1 / 32]])


@rules.masked()
def test_batched_cotangents_at_hard_points():
    A, x = diagonal(0, 1, 2, 3).requires_grad_(), tensor([0, 4], True)
    (bars,) = torch.autograd.grad(det(A), A, tensor([1, 2]), is_grads_batched=True)
    close(bars[:, 0, 0], [6, 12])
    (bars,) = torch.autograd.grad(sqrt(x), x, diagonal(1, 1), is_grads_batched=True)
    close(bars, [[torch.inf, 0], [0, 0.25]])


@pytest.mark.parametrize("gradient", [grad, lambda f, x: torch.func.grad(f)(x)])
class TestInPlace:
    def test_a_view_of_a_temporary(self, gradient):
        close(gradient(lambda x: cases.flat_double(x).mul_(3).sum(), tensor([[1.0]])), [[6]])

    @pytest.mark.parametrize("f", [cases.identity, cases.transposed])
    def test_an_alias_of_the_input_changes_it_with_its_history_or_not_at_all(self, gradient, f):
        def g(x):
            z = 1 * x
            return (f(z).mul_(3) + z).sum()

        try:
            slope = gradient(g, tensor([[1.0]]))
        except RuntimeError as error:
            assert "inplace" in str(error)
        else:
            # g is linear, so its slope is its value at 1.
            close(slope.sum(), torch.func.vjp(g, tensor([[1.0]]))[0])


def test_a_detached_alias_of_the_input_keeps_values_and_history_together():
    f = cases.linear(lambda x: x.detach(), lambda y_bar, x: y_bar)
    x = tensor([1.0], True)
    z = 1 * x
    y = (f(z).mul_(3) + z).sum()
    close(torch.autograd.grad(y, x)[0].sum(), y.detach())


def test_tensors_in_containers_and_keywords():
    def rule(parts):
        a, (b,) = parts["a"], parts["b"]
        return a * b, lambda y_bar: (NoTangent(), {"a": y_bar * b, "b": [y_bar * a]})

    f = with_rrule(lambda parts: parts["a"] * parts["b"][0], rule)
    close(grad(lambda x: f(parts={"a": x, "b": [x * x]}), tensor(2.0)), 12)


def test_a_tensor_that_no_rule_can_reach_raises():
    def rule(x, *, by):
        return x, lambda y_bar: (NoTangent(), y_bar)

    f, x = with_rrule(lambda x, *, by: x, rule), tensor(2.0)
    with pytest.raises(TypeError, match="keyword-only"):
        grad(lambda t: f(x, by=t), x)
    with pytest.raises(TypeError, match="keyword-only"):
        torch.func.jacfwd(lambda t: f(x, by=t))(x)
    with pytest.raises(TypeError, match="hidden"):
        grad(lambda t: f(x, by=types.SimpleNamespace(t=t)), x)


def test_a_tensor_subclass_is_kept():
    class Marked(torch.Tensor):
        pass

    x = tensor([3, 4]).as_subclass(Marked).requires_grad_()
    y = norm(x)
    assert type(y) is Marked
    close(torch.autograd.grad(y, x)[0].as_subclass(torch.Tensor), [0.6, 0.8])


def test_meta_tensors():
    inputs = [x.to("meta").requires_grad_() for x in cases.HARD_POINTS]
    bars = torch.autograd.grad(cases.hard_points(*inputs), inputs)
    assert [bar.shape for bar in bars] == [x.shape for x in inputs]


@cases.each(cases.REAL)
def test_vectorized_jacobians_and_hessians(f, x):
    jacobian, hessian = torch.autograd.functional.jacobian, torch.autograd.functional.hessian
    J, H = cases.differences(f, x), cases.differences(lambda x: grad(f, x), x)
    for mode in "reverse-mode", "forward-mode":
        close(jacobian(f, x, vectorize=True, strategy=mode), J)
        close(hessian(lambda x: f(x).sum(), x, vectorize=True, outer_jacobian_strategy=mode), H)

    def batched(x):
        return jacobian(f, x, vectorize=True, create_graph=True).reshape(-1, *x.shape).sum(0)

    close(jacobian(batched, x, vectorize=True), H)


def test_a_batch_of_batched_cotangents():
    x, bars = tensor([1, 2], True), cases.random(3, 4, 2)
    y = cases.cube(x)

    def pull(bars):
        return torch.autograd.grad(y, x, bars, is_grads_batched=True, retain_graph=True)[0]

    close(torch._vmap_internals._vmap(pull)(bars), bars * tensor([3, 12]))

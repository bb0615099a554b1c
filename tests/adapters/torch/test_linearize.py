"""`torch.func.linearize` folds a trace's constants, so no rule may write into a traced array."""

import pytest
import torch

import rules
from rules import fixed_point, root
from rules.backends.torch import buffers
from rules.linalg import eigsh, estimate_logdet, lu, solve
from tests.support.flat import Flat, is_data
from tests.support.libraries import to
from tests.support.samples import SAMPLES, name_of

FUNCTIONS = [f for f in SAMPLES if f not in (fixed_point, root, eigsh, estimate_logdet)]


@pytest.mark.sweep(one_in=16)
@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")
@pytest.mark.parametrize("f", FUNCTIONS, ids=name_of)
def test_a_linearized_value_and_gradient_can_be_called_twice(f, monkeypatch):
    monkeypatch.setattr(buffers, "_WORTHWHILE", 0)
    row = SAMPLES[f][0]
    call = Flat(row, "float64" if "f" in row.kinds else "complex128")
    points = [to("torch", x) for x in call.points]

    def outputs(*free):
        inputs = dict(enumerate(points)) | dict(zip(call.free, free))
        return [y for y in call.call(list(inputs.values())) if is_data(y)]

    def both(*free):
        ys, pullback = torch.func.vjp(outputs, *free)
        return *ys, *pullback([torch.ones_like(y) for y in ys])

    free = tuple(points[i] for i in call.free)
    dots = tuple(x.flatten().flip(0).reshape(x.shape) for x in free)
    expected, push = torch.func.jvp(both, free, dots)[1], torch.func.linearize(both, *free)[1]
    for _ in range(2):
        torch.testing.assert_close(push(*dots), expected)


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")
def test_an_empty_matrix_is_permuted_by_the_identity():
    A, v = torch.ones(3, 0), torch.tensor([1.0, 2, 3])
    push = torch.func.linearize(lambda v: lu(A).P @ v, v)[1]
    torch.testing.assert_close(push(v), v)


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")
def test_a_users_rule_that_calls_one_of_our_operators():
    @rules.primitive
    def solved(A, b):
        return solve(A, b)

    @rules.rrule.register(solved)
    def _(A, b):
        return rules.rrule(solve, A, b)

    A, b = torch.tensor([[2.0, 1], [0, 4]]), torch.tensor([1.0, 2])

    def gradient(f):
        return torch.func.grad(lambda A: (f(A, b) ** 2).sum())

    expected = torch.func.jvp(gradient(torch.linalg.solve), (A,), (A.T,))[1]
    torch.testing.assert_close(torch.func.linearize(gradient(solved), A)[1](A.T), expected)

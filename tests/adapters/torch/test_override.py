import contextlib

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import rules
from adapters.torch import override
from tests.adapters.torch.cases import close, diagonal, grad, tensor

SINGULAR, COFACTORS = diagonal(0, 1, 2, 3), diagonal(6, 0, 0, 0)


class Volume(torch.nn.Module):
    def forward(self, A):
        return (1 * A).det()


@pytest.mark.parametrize("f", [torch.linalg.det, torch.det, torch.Tensor.det, Volume()])
def test_every_spelling(f):
    with override():
        close(grad(f, SINGULAR), COFACTORS)
        close(torch.func.grad(f)(SINGULAR), COFACTORS)
        close(torch.func.jacfwd(f)(SINGULAR), COFACTORS)
    close(grad(f, SINGULAR), 0 * COFACTORS)


def test_other_keys():
    huge = torch.full((4,), 1e25)
    with override():
        close(grad(lambda x: x.norm(), huge), torch.full((4,), 0.5))
        assert grad(torch.tanh, tensor([30.0])).item() == pytest.approx(
            3.502604e-26, abs=0, rel=1e-6
        )
        assert grad(lambda x: 0 * x**0.5, tensor([0.0])) == 0
        points = torch.randn(30, 8).requires_grad_()
        assert not torch.cdist(points, points).diagonal().any()


def test_keys_inside_torchs_python_functions():
    with override():
        assert grad(F.tanhshrink, tensor([0.5])).item() == pytest.approx(0.2135522670)
        assert grad(F.tanh, tensor([30.0])) > 0


@pytest.mark.parametrize("name", [torch.linalg.det, rules.linalg.det, "det"])
def test_only(name):
    with override(only=[name]):
        close(grad(torch.Tensor.det, SINGULAR), COFACTORS)
        assert grad(torch.tanh, tensor([30.0])) == 0


def test_only_refuses_what_has_no_rule():
    with pytest.raises(ValueError, match="override.*conv2d"):
        override(only=[F.conv2d])


def test_what_no_rule_covers_stays_native():
    x = tensor([3.0, 4.0]).requires_grad_()
    with override():
        assert "Reverse" not in x.norm(dtype=torch.float64).grad_fn.name()
        assert "Reverse" in x.norm().grad_fn.name()
        assert torch.sin(x.detach(), out=torch.empty(2, dtype=x.dtype)).shape == (2,)
        with pytest.raises(RuntimeError, match="at least 2 dimensions"):
            torch.linalg.det(x)


def test_views_can_still_be_changed_in_place():
    def f(x):
        y = 2 * x / 2
        torch.reshape(y, (2, 1))[0] *= 3
        return y

    with override():
        close(grad(f, tensor([1.0, 1.0])), tensor([3.0, 1.0]))


def test_a_network_trains_as_before():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0, dtype=torch.float64)
    x = torch.randn(3, 2, 8, dtype=torch.float64)

    def loss(x):
        return F.cross_entropy(layer(x).mean(0).softmax(-1), torch.tensor([0, 1]))

    with override():
        ours = grad(loss, x)
    close(ours, grad(loss, x))


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("backward_inside", [False, True])
def test_checkpointed_code_keeps_it(reentrant, backward_inside):
    A = SINGULAR.clone().requires_grad_()
    with override():
        y = checkpoint(Volume(), A, use_reentrant=reentrant)
    with override() if backward_inside else contextlib.nullcontext():
        y.backward()
    close(A.grad, COFACTORS)


def test_compiled():
    def f(A):
        return torch.linalg.det(A) + 2 * A.det() + (0 * A).norm()

    torch.compiler.reset()
    compiled = torch.compile(f, fullgraph=True, backend="aot_eager")
    close(grad(compiled, SINGULAR), 0 * COFACTORS)
    with override():
        close(grad(compiled, SINGULAR), 3 * COFACTORS)
    with override(only=["norm"]):
        close(grad(compiled, SINGULAR), 0 * COFACTORS)

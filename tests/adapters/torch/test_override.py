import contextlib
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import rules
from adapters.torch import override
from adapters.torch.overriding.mode import require_kept
from rules.core.dispatch.tables import TABLES, Table
from tests.support.torch_cases import close, diagonal, grad, jit_trace, tensor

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


@rules.masked()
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
    native = x.norm().grad_fn.name()
    with override():
        assert x.norm(dtype=torch.float64).grad_fn.name() == native
        assert x.norm().grad_fn.name() != native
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


def node_names(node):
    """The names in the graph that ends at this node."""
    seen, waiting = set(), [node]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {node.name() for node in seen}


@rules.masked()
def test_a_network_trains_as_before():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, 0, torch.tanh, dtype=torch.float64)
    x = torch.randn(3, 2, 8, dtype=torch.float64)

    def loss(x):
        return F.cross_entropy(layer(x).mean(0).softmax(-1), torch.tensor([0, 1]))

    def through_a_dead_end(x):
        return loss(x) + 0 * (layer(x) - layer(x)).sqrt().sum()

    assert grad(through_a_dead_end, x).isnan().all()
    with override():
        ours = grad(through_a_dead_end, x)
        our_loss = loss(x)
    close(ours, grad(loss, x))

    native_loss, weights = loss(x), list(layer.parameters())
    replaced = {"TanhBackward0", "SoftmaxBackward0"}
    assert replaced <= node_names(native_loss.grad_fn)
    assert not replaced & node_names(our_loss.grad_fn)
    torch.testing.assert_close(
        torch.autograd.grad(our_loss, weights), torch.autograd.grad(native_loss, weights)
    )


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("backward_inside", [False, True])
def test_checkpointed_code_keeps_it(reentrant, backward_inside):
    A = SINGULAR.clone().requires_grad_()
    with override():
        y = checkpoint(Volume(), A, use_reentrant=reentrant)
        y = y + 0 * checkpoint(torch.tanh, A, use_reentrant=reentrant).sum()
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


def is_overridden():
    return grad(torch.tanh, tensor([30.0])).item() > 0


def test_exclude_takes_every_spelling():
    with override(exclude=[torch.linalg.det, "pow", "expit"]):
        close(grad(torch.Tensor.det, SINGULAR), 0 * COFACTORS)
        assert grad(lambda x: 0 * x**0.5, tensor([0.0])).isnan()
        assert grad(F.sigmoid, tensor([50.0])) == 0
        assert is_overridden()
    with pytest.raises(ValueError, match="override.*tanhh"):
        override(exclude=["tanhh"])


def test_an_inner_block_adds_and_excludes():
    with override(only=["tanh"]):
        with override(only=["det"]):
            assert is_overridden() and grad(torch.det, SINGULAR).any()
        with override(exclude=["tanh"]):
            assert not is_overridden()
        assert is_overridden() and not grad(torch.det, SINGULAR).any()


def test_a_decorated_function_recurses_raises_and_runs_in_threads():
    both_inside = threading.Barrier(2, timeout=60)

    @override()
    def nested(depth):
        if depth < 0:
            raise KeyError
        return nested(depth - 1) and is_overridden() if depth else both_inside.wait() >= 0

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda depth: nested(depth) and not is_overridden(), [1, 3]))
    with pytest.raises(KeyError):
        nested(-1)
    assert not is_overridden()
    with pytest.raises(TypeError, match="generator"):
        override()(lambda: (yield))
    with pytest.raises(TypeError, match=r"@override\(\)"):
        override(nested)


def test_a_valid_subgradient_stays_unless_it_is_named():
    x = tensor([0.0, 0.0])
    fs = {"clip": lambda x: x.clamp(min=0), "max": lambda x: x.max(0).values}
    for name, f in fs.items():
        native = grad(f, x)
        with override():
            close(grad(f, x), native)
        with override(only=[name]):
            close(grad(f, x), x + 0.5)


def masked(x):
    inverse = 1 / x
    return torch.where(x > 0, (x + 1) / x + inverse * inverse + x * x.log(), x).sum()


@rules.masked()
def test_a_masked_branch_may_meet_an_infinity():
    x, want = tensor([0.0, 1.0]), tensor([1.0, -2.0])
    torch.compiler.reset()
    compiled = torch.compile(masked, fullgraph=True, backend="aot_eager")
    with override():
        close(grad(masked, x), want)
        close(grad(compiled, x), want)
        close(torch.vmap(torch.func.grad(masked))(x), want)
        close(torch.autograd.functional.hessian(masked, x), diagonal(0, 9))
        assert grad(lambda x: 0 * (x / (x * x)), torch.tensor([1e-20])) == 0


@pytest.mark.parametrize("inner", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("outer", [torch.func.jacfwd, torch.func.jacrev])
def test_second_order_at_hard_points(outer, inner):
    with override():
        close(outer(inner(torch.det))(SINGULAR)[0, 0, 1, 1], tensor(6.0))
        curvature = outer(inner(lambda x: x.logsumexp(0)))(tensor([0.0, -50.0]))
    assert curvature[0, 0].item() == pytest.approx(1.9287498479639e-22, abs=0, rel=1e-12)


@pytest.mark.parametrize("vectorize", [False, True])
@pytest.mark.parametrize("reentrant", [None, False])
def test_curvature_of_a_dominant_share_in_plain_reverse_mode(reentrant, vectorize):
    @override()
    def f(x):
        dims = [0]
        y = torch.logsumexp(input=x, dim=dims)
        dims[0] = 5
        return y

    def g(x):
        return f(x) if reentrant is None else checkpoint(f, x, use_reentrant=reentrant)

    x, share = tensor([0.0, -50.0]), 1.9287498479639e-22
    curvature = torch.autograd.functional.hessian(g, x, vectorize=vectorize)
    torch.testing.assert_close(curvature, share * tensor([[1.0, -1], [-1, 1]]), rtol=1e-12, atol=0)
    torch.testing.assert_close(grad(g, x), tensor([1.0, share]), rtol=1e-12, atol=0)


def test_a_dominant_share_has_its_gradient_counted_once_and_then_frees_its_argument():
    x, seen = tensor([0.0, -50.0]).requires_grad_(), []
    x.register_hook(seen.append)
    with override():
        close(torch.autograd.grad(x.logsumexp(0), x, create_graph=True)[0], tensor([1.0, 0]))
        assert len(seen) == 1
        y = (inner := 1 * x).logsumexp(0)
    alive = weakref.ref(inner)
    del inner
    y.backward()
    assert alive() is None


def test_forward_mode_that_torch_lacks():
    x, y = tensor([[3.0, 4.0]]), tensor([[0.0, 0.0]])
    with override():
        close(torch.func.jacfwd(lambda x: torch.cdist(x, y).sum())(x), x / 5)


def test_numpys_keywords_and_operands_by_name():
    with override():
        assert grad(lambda x: x.logsumexp(axis=0, keepdims=True), tensor([torch.inf])) == 1
        assert grad(lambda x: torch.tanh(input=x), tensor([30.0])) > 0


@pytest.mark.parametrize("reentrant", [None, False, True])
def test_split_reaches_a_function_that_is_rebuilt_by_hand(reentrant):
    def exponential(A):
        if reentrant is None:
            w, V = torch.linalg.eigh(A)
        else:
            w, V = checkpoint(lambda A: tuple(torch.linalg.eigh(A)), A, use_reentrant=reentrant)
        return ((V * w.exp()) @ V.mT)[0, 1]

    with override(split=True):
        exponential(A := diagonal(1, 1).requires_grad_()).backward()
    got = A.grad
    torch.testing.assert_close(got, torch.e / 2 * (1 - diagonal(1, 1)), rtol=0, atol=1e-3)


def test_a_bug_in_a_rule_is_not_hidden(monkeypatch):
    def broken(input):
        raise TypeError("a bug")

    monkeypatch.setitem(TABLES, torch.erf, table := Table(torch.erf, "torch.erf"))
    table.body = broken
    with override(only=["erf", "erf"]), pytest.raises(TypeError, match="a bug"):
        grad(torch.erf, tensor([1.0]))


def test_a_users_rule_is_honoured_even_if_it_comes_later(monkeypatch):
    block = override()
    monkeypatch.setitem(TABLES, torch.frac, Table(torch.frac))
    monkeypatch.setitem(TABLES, torch.round, Table(torch.round))
    for f in torch.frac, torch.round:
        rules.scalar_rule(f, lambda y, x: 7 + 0 * x)
        with block:
            assert grad(f, tensor([0.25])) == 7
    monkeypatch.undo()
    rules.scalar_rule(lambda x: x, lambda y, x: 1)  # Any registration renews the selection.


def test_checkpoints_keep_their_keywords():
    with override():
        got = grad(
            lambda x: checkpoint(lambda x, f: f(x), x, f=torch.tanh, use_reentrant=False),
            tensor([30.0]),
        )
    assert got > 0


def test_a_context_that_checkpointing_loses_is_reported():
    with pytest.raises(RuntimeError, match="recomputes without the override"):
        require_kept(contextlib.nullcontext, iter([True, False]).__next__)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_exported_program_keeps_torchs_derivatives():
    A = diagonal(1, 2).requires_grad_()
    with override():
        programs = torch.export.export(Volume(), (A,)).module(), jit_trace(Volume(), A)
    for program in programs:
        close(grad(program, A.detach()), diagonal(2, 1))


def test_a_result_has_a_graph_wherever_torchs_has():
    empty = torch.ones(5, 0, requires_grad=True)
    orders = [p for p in (1, 2, "nuc", "fro") if torch.linalg.norm(empty, p).requires_grad]
    assert orders
    with override():
        for p in orders:
            assert grad(lambda x, p=p: torch.linalg.norm(x, p), empty).shape == (5, 0)
        assert grad(lambda x: x.mvlgamma(3), tensor([0.7])).isfinite()


def test_a_device_is_not_asked_for_values():
    """Reading a meta tensor raises."""
    x = torch.ones(3, device="meta", requires_grad=True)
    with override():
        y = masked(x) + x.exp().logsumexp(0)
        assert (x * x).grad_fn.name() == x.tanh().grad_fn.name()
    assert torch.autograd.grad(y, x)[0].is_meta

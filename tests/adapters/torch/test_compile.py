"""Inductor takes seconds a graph, so it gets one large graph and `aot_eager` gets the rest."""

import subprocess
import sys

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import rules
from adapters.torch import wrap
from rules.base import cos, getitem, pow, sin, std, var
from rules.linalg import cdist, det, funmh, norm, normalize, slogdet
from tests.support import torch_cases as cases
from tests.support.torch_cases import REAL, close, diagonal, differences, grad, random, tensor


@pytest.fixture(autouse=True)
def _forget_graphs():
    torch.compiler.reset()


def traced(f, **options):
    return torch.compile(f, **{"fullgraph": True, "backend": "aot_eager"} | options)


def test_inductor_at_easy_and_hard_points():
    def f(A, x, points, base, B):
        sign, log = slogdet(B)
        rows = getitem(B.repeat(1, 16), torch.tensor([1, 1, 1]))
        gathered = (rows * rows - rows).sum()
        return cases.hard_points(A, x, points, base) + sign * log + cases.cube(B).sum() + gathered

    # Probing the processor and starting workers would take longer than the graph.
    options = {"cpp.vec_isa_ok": False, "compile_threads": 1}
    compiled = torch.compile(f, fullgraph=True, options=options)
    easy = [random(*x.shape).abs().requires_grad_() for x in (*cases.HARD_POINTS, diagonal(1, 1))]
    for i, bar in enumerate(torch.autograd.grad(compiled(*easy), easy)):
        with torch.no_grad():
            close(bar, differences(lambda x, i=i: f(*easy[:i], x, *easy[i + 1 :]), easy[i], 1e-5))
    B = diagonal(-1, 1).requires_grad_()
    with torch.compiler.set_stance("fail_on_recompile"):
        cases.check_hard_points(lambda *inputs: compiled(*inputs, B))


@pytest.mark.parametrize(
    "name",
    [
        *("pow", "norm in p", "wrapped", "user", "several outputs", "identity"),
        *("view of the input", "view of a temporary", "one output twice"),
    ],
)
def test_gradient(name):
    f, x = REAL[name]
    close(grad(traced(f), x), differences(lambda x: f(x).sum(), x))


@pytest.mark.parametrize(
    ("f", "degree"),
    [(norm, 1), (lambda x: norm(x, 3), 1), (lambda x: normalize(x)[0], 0), (std, 1), (var, 2)],
)
def test_one_graph_repairs_input_that_is_out_of_range(f, degree):
    """A homogeneous function's gradient is homogeneous, of one degree less."""
    compiled, x = traced(f), tensor([1, -1, 0.5])
    for size in 1.0, 1e-300, 1e308:
        close(grad(compiled, size * x) / size ** (degree - 1), differences(f, x))


def test_one_primitive_is_not_mistaken_for_another():
    x = tensor([0.5])
    apply = traced(lambda f, x: f(x))
    namesakes = [rules.primitive(lambda x, k=k: k * x) for k in (2, 3)]
    for f in sin, cos, *namesakes:
        close(traced(f)(x), f(x))
        close(apply(f, x), f(x))


def test_a_named_tuple():
    y = traced(slogdet)(diagonal(-1, 2).requires_grad_())
    close(y.sign, -1)
    close(y.logabsdet, tensor(2.0).log())


def test_a_wrapped_function_compiled_directly():
    f = traced(wrap(torch.linalg.det))
    close(grad(f, diagonal(0, 1, 2, 3, 1)), diagonal(6, 0, 0, 0, 0))


@rules.masked()
def test_wrapping_while_tracing_costs_only_a_graph_break():
    f = traced(lambda x: wrap(torch.pow)(x, 0.5)[1], fullgraph=False)
    close(grad(f, tensor([0, 4])), [0, 0.25])


def test_dynamic_shapes_share_a_graph():
    def f(x):
        return norm(x, axis=-1).sum() + cdist(x, 2 * x).sum() + det(x.mT @ x / 8) + sin(x).sum()

    compiled = traced(f, dynamic=True)
    for shape, stance in ((7, 5), "default"), ((8, 6), "fail_on_recompile"):
        x = random(*shape)
        with torch.compiler.set_stance(stance):
            close(grad(compiled, x), differences(f, x))


@pytest.mark.parametrize("dynamic", [None, True])
def test_a_number_that_changes_between_calls(dynamic):
    f, x = traced(lambda x, p: pow(x, p), dynamic=dynamic), tensor([2.0])
    for p in 2, 3, 2.5, 3.5, 0.0:
        close(grad(lambda x, p=p: f(x, p), x), p * x ** (p - 1))


def test_func_transforms_inside():
    batch = torch.stack([diagonal(0, 1, 2, 3, 1), diagonal(1, 1, 2, 3, 1)])
    expected = torch.stack([diagonal(6, 0, 0, 0, 0), diagonal(6, 6, 3, 2, 6)])
    close(traced(torch.vmap(torch.func.grad(det)))(batch), expected)
    close(traced(torch.func.jacfwd(cases.cube))(tensor([2.0])), [[12]])
    close(grad(traced(torch.vmap(cases.cube)), tensor([2.0])), [12])


def test_a_checkpoint_inside():
    f = traced(lambda x: checkpoint(lambda x: cases.cube(sin(x)), x, use_reentrant=False))
    x = tensor([0.5])
    close(grad(f, x), 3 * x.sin() ** 2 * x.cos())


def test_a_training_step_that_calls_backward():
    def step(A):
        (det(A) + cases.cube(A).sum()).backward()

    A = diagonal(0, 1, 2, 3).requires_grad_()
    traced(step, fullgraph=False)(A)
    close(A.grad, diagonal(6, 3, 12, 27))


def test_a_program_whose_first_call_is_compiled():
    program = """
import sys, torch
from rules.linalg import det
assert "torch._dynamo" not in sys.modules and "adapters.torch" not in sys.modules
A = torch.diag(torch.arange(4.0)).requires_grad_()
torch.compile(lambda A: det(A), fullgraph=True, backend="aot_eager")(A).backward()
torch.testing.assert_close(A.grad, torch.diag(torch.tensor([6.0, 0, 0, 0])))
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=200)


RATE = {"value": 1.0}


def decay(w):
    return (-RATE["value"] * w).exp()


@pytest.mark.parametrize("f", [decay, torch.exp, "local"])
def test_a_function_given_to_funmh_is_not_frozen(f):
    def loss(A):
        rate = RATE["value"]
        return funmh(A, (lambda w: (-rate * w).exp()) if f == "local" else f).trace()

    torch.compiler.reset()
    compiled, A = torch.compile(loss, backend="aot_eager"), diagonal(1, 2)
    for RATE["value"] in 1.0, 3.0:
        c = 1 if f is torch.exp else -RATE["value"]
        close(grad(compiled, A), torch.diag(c * (c * A.diagonal()).exp()))


def test_our_own_code_is_not_compiled_after_a_break():
    """Dynamo skips a call whose tensors are all inside objects, and goes on to those it makes."""
    seen = []

    def matvec(d, x):
        seen.append(torch.compiler.is_dynamo_compiling())
        return d * x

    def loss(d):
        return rules.linalg.eigsh(rules.linalg.Operator(matvec, d, (4, 4)), 1, which="LA")[0].sum()

    d = torch.tensor([1.0, 2, 4, 3], dtype=torch.float64, requires_grad=True)
    torch.compiler.reset()
    torch.compile(loss, backend="aot_eager")(d).backward()
    assert seen and not any(seen)
    assert d.grad.tolist() == pytest.approx([0, 0, 1, 0], abs=1e-9)

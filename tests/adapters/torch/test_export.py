"""A captured graph runs the functions that it was made with, or raises."""

import functools
import sys

import numpy as np
import pytest
import scipy.special
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import rules
from rules import NoTangent
from rules._internal import as_one_operation
from rules.authoring import require, with_repair
from rules.backends.torch import names, operators
from rules.linalg import det, expm, norm
from rules.special import jv
from tests.support.torch_cases import close, grad, jit_trace, tensor

X = tensor([1.0, 2, 3])


class Model(torch.nn.Module):
    def __init__(self, f):
        super().__init__()
        self.f = f

    def forward(self, x):
        return self.f(x)


def exported(f, x=X):
    with torch.no_grad():
        return torch.export.export(Model(f), (x,))


def like(x, **options):
    return torch.empty_like(x)


def times(x, *, k):
    return x * float(np.sum(k))


def closure(k):
    return lambda x: as_one_operation(lambda x: k * x, like, x)


def long_option(k):
    """Its repr leaves out the middle."""
    return lambda x: as_one_operation(times, like, x, k=np.eye(1, 2001, 1000) * k)


def redefined(k):
    exec(f"def scaled(x): return {k} * x", globals())
    return functools.partial(as_one_operation, globals()["scaled"], like)


def spoiled(x):
    return x * torch.nan


def repaired(k):
    return lambda x: with_repair(spoiled, lambda x: k * x, x, heavy=True)


@pytest.mark.parametrize("make", [closure, long_option, redefined, repaired])
def test_functions_of_one_name_are_kept_apart(make):
    graphs = [traced(make(k)) for k in (2, 3)]
    for k, graph in zip((2, 3), graphs):
        close(graph(X), k * X)


def traced(f):
    return make_fx(lambda x: f(x), tracing_mode="fake")(X)


def test_rules_whose_options_print_alike_are_kept_apart():
    class Slope:
        def __init__(self, k):
            self.k = k

        def __repr__(self):
            return "Slope"

    f = rules.primitive(lambda x, *, slope: 1 * x)
    rules.rrule.register(f)(lambda x, *, slope: (1 * x, lambda v: (NoTangent(), slope.k * v)))
    programs = [exported(functools.partial(f, slope=Slope(k))).module() for k in (2, 3)]
    for k, program in zip((2, 3), programs):
        close(grad(lambda x, program=program: program(x).sum(), X), torch.full_like(X, k))


def test_a_name_holds_all_that_decides_its_meaning():
    options = {"a": (1, -0.0, None, "b"), "p": np.inf, "dtype": torch.half, "home": X.device}
    options |= {"index": [..., slice(1, None)], "z": 1j, "k": np.eye(2), "s": np.float32(0.1)}
    name = names.name_of((functools.partial(times, **options),))
    (f,) = names.named(name)
    assert f.func is times and repr(f.keywords) == repr(options)
    with pytest.raises(RuntimeError, match="not what it was"):
        names.named(name.replace("'times'", "'like'"))
    with pytest.raises(RuntimeError, match="Import that"):
        names.named(name.replace(__name__, "absent"))


@pytest.mark.parametrize("key", ["host call 0", "rules.linalg.small.jacobi._eigh{}"])
def test_the_keys_of_release_0_1_are_refused(key):
    exported(functools.partial(jv, 0.5))
    with pytest.raises(RuntimeError, match="Export the program again"):
        torch.ops.chainrules.call_1_1(key, X)


def test_an_eager_call_leaves_no_key():
    before = len(operators._FUNCTIONS)
    close(torch.vmap(closure(2))(X), 2 * X)
    assert len(operators._FUNCTIONS) == before


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("capture", [lambda f, x: exported(f, x).module(), jit_trace])
def test_a_program_that_is_captured_without_grad_mode_keeps_its_rules(capture):
    singular = torch.diag(tensor([0.0, 1, 2, 3]))
    with torch.no_grad():
        program = capture(lambda A: det(A), singular + 1)
    close(grad(program, singular), torch.diag(tensor([6.0, 0, 0, 0])))


@rules.primitive(host=True)
def on_host(x):
    return np.cbrt(x)


@pytest.mark.sweep(one_in=5)
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    "f",
    [det, lambda A: expm(A), lambda A: norm(A, axis=-1), lambda A: jv(2, A), on_host],
    ids=["det", "expm", "norm", "jv", "host"],
)
def test_the_batch_may_be_dynamic(f, strict):
    A = torch.sin(torch.arange(1400 * 25.0).double() ** 2).reshape(-1, 5, 5)
    shapes = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(Model(f), (A[:3].clone(),), dynamic_shapes=shapes, strict=strict)
    close(program.run_decompositions().module()(A), f(A))


def test_a_call_by_name_takes_every_transform():
    A, singular = torch.ones(5, 5).double(), torch.diag(torch.arange(5.0).double())
    program = exported(det, A)
    f, lowered = program.module(), program.run_decompositions().module()
    for g in f, lowered:
        close(torch.func.hessian(g)(singular), torch.func.hessian(det)(singular))
        close(torch.func.jvp(g, (singular,), (A,))[1], tensor(24.0))
        close(torch.vmap(g)(torch.stack([singular, singular + A])), tensor([0.0, 24]))
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="lowered for inference"):
        lowered(forward_ad.make_dual(singular, A))


def test_a_loop_over_a_closure_is_refused():
    with pytest.raises(RuntimeError, match="cannot record a loop"):
        exported(lambda p: rules.fixed_point(lambda x, p: x / 2 + p, 0 * p, p))


def test_a_name_ignores_docstrings_but_not_code():
    def digest(source):
        exec(source, scope := {})
        return names._digest(scope["f"])

    plain = digest("def f(x): return x + 1")
    assert plain == digest("def f(x):\n    'Adds one.'\n\n    return x + 1")
    assert plain not in (digest("def f(x): return x - 1"), digest("def f(x): return x + 1.0"))
    assert names.name_of((det,)) == "(['function', 'rules.linalg', 'det', ''],)"


def test_a_name_imports_nothing_and_builds_only_records():
    for name in "(['function', 'this', 'f', ''],)", "(['record', 'pathlib', 'Path', {}],)":
        with pytest.raises(RuntimeError, match="not defined"):
            names.named(name)
    assert "this" not in sys.modules


def test_a_lowered_host_call_has_no_gradient():
    program = exported(functools.partial(jv, 0.5)).run_decompositions().module()
    close(program(X), tensor(scipy.special.jv(0.5, X.tolist())))
    with pytest.raises(RuntimeError):
        grad(lambda x: program(x).sum(), X)


def test_a_compiled_check_raises_on_the_host():
    """A failed assertion on a GPU would make every later operation fail."""

    def checked(x):
        require(x > 0, ValueError("found {0:.3g}"), x.min())
        return x

    with FakeTensorMode():
        graph = make_fx(checked, tracing_mode="fake")(torch.empty(3, device="cuda"))
    (assertion,) = [node for node in graph.graph.nodes if "assert_async" in str(node.target)]
    assert assertion.args[0].meta["val"].is_cpu
    with pytest.raises(RuntimeError, match=r"found \?"):
        traced(checked)(-X)

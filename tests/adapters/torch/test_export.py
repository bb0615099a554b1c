"""A captured graph runs the functions that it was made with, or raises."""

import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.special
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import rules
from rules import NoTangent
from rules._internal import as_one_operation
from rules.authoring import require, with_repair
from rules.backends.torch import names, operators
from rules.linalg import det
from rules.special import gammainc, jv
from tests.support.torch_cases import close, grad, tensor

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


ELSEWHERE = """
import pytest, scipy.linalg, scipy.special, torch, adapters.torch
load = lambda name: torch.export.load(f"{FOLDER}/{name}.pt2").module()
x, A = torch.tensor([1.0, 2, 3]).double(), 2 * torch.eye(5).double()
close = lambda y, expected: torch.testing.assert_close(y, torch.tensor(expected))
close(load("det")(A), scipy.linalg.det(A))
close(load("gammainc")(x), scipy.special.gammainc(2, x.numpy()))

import rules
class Model(torch.nn.Module):
    def forward(self, x):
        return rules.primitive(lambda x: 3 * x, host=True)(x) + rules.special.yv(0.5, x)
torch.export.export(Model(), (x,))
with pytest.raises(RuntimeError, match="double.*only in the process"):
    load("double")(x)
with pytest.raises(RuntimeError, match="det: a saved graph holds no rule"):
    load("det")(A.requires_grad_()).backward()
"""


def test_in_another_process(tmp_path):
    @rules.primitive(host=True)
    def double(x):
        return 2 * x

    A = 2 * torch.eye(5, dtype=torch.float64, device="cpu")
    programs = {"det": (det, A), "double": (double, X.cpu())}
    programs["gammainc"] = functools.partial(gammainc, 2.0), X.cpu()
    for name, (f, x) in programs.items():
        torch.export.save(exported(f, x), tmp_path / f"{name}.pt2")
    program = f"FOLDER = {str(tmp_path)!r}{ELSEWHERE}"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(rules.__file__).parents[1])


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
@pytest.mark.parametrize("capture", [lambda f, x: exported(f, x).module(), torch.jit.trace])
def test_a_program_that_is_captured_without_grad_mode_keeps_its_rules(capture):
    singular = torch.diag(tensor([0.0, 1, 2, 3]))
    with torch.no_grad():
        program = capture(lambda A: det(A), singular + 1)
    close(grad(program, singular), torch.diag(tensor([6.0, 0, 0, 0])))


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

"""Every torch rule, in both modes, on stand-ins for a GPU."""

import functools
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from rules import fixed_point, root
from rules.backends import tabulated
from rules.backends.torch import private, require
from rules.base import astype, pad
from rules.linalg import cdist, det, eigsh, estimate_logdet, norm
from tests.support.devices import IN_JAX, IN_TORCH
from tests.support.flat import Flat, is_data
from tests.support.libraries import to
from tests.support.samples import DTYPES, SAMPLES, name_of
from tests.support.torch_cases import results

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "f", [f for f in SAMPLES if f not in (fixed_point, root, eigsh, estimate_logdet)], ids=name_of
)
def test_on_fake_tensors(f):
    """A fake tensor has no values to read, and refuses to meet an array on the CPU.

    Its device is "meta" because a build without CUDA cannot index a fake "cuda" tensor.
    `fixed_point` needs values to end its loop.
    """
    call = Flat(SAMPLES[f][0], DTYPES[SAMPLES[f][0].kinds[-1]][1])
    models = [to("torch", x) for x in call.points]
    with FakeTensorMode(allow_non_fake_inputs=True):
        inputs = [torch.empty(x.shape, dtype=x.dtype, device="meta") for x in models]
        assert {y.device.type for y in results(call, inputs)} == {"meta"}


class Elsewhere(TorchFunctionMode):
    """Tensors have values but deny being on the CPU. Reads that bypass the dispatcher are noted."""

    def __init__(self, seen):
        self.seen = seen

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func == torch.Tensor.is_cpu.__get__:
            return False
        if func.__name__ in ("tolist", "numpy", "cpu"):
            self.seen.add("reads" if func.__name__ == "tolist" else "host")
        return func(*args, **kwargs or {})


class Traffic(TorchDispatchMode):
    """Notes each operator that on a GPU would move data to or from the host, or assert."""

    READS = ("_local_scalar_dense", "equal", "is_nonzero")
    # These read LAPACK's status in order to raise.
    CHECKS = ("_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "cholesky_inverse")

    def __init__(self, seen):
        super().__init__()
        self.seen = seen

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        if name in ("index", "index_put", "index_put_"):
            sized_by_values = any(i is not None and i.dtype is torch.bool for i in args[1])
        else:
            sized_by_values = torch.Tag.dynamic_output_shape in func.tags
        if sized_by_values or name in self.READS:
            self.seen.add("reads")
        elif name in self.CHECKS or name.lstrip("_").startswith("linalg_eig"):
            self.seen.add("checks")
        elif name == "lift_fresh":  # `torch.tensor`, `torch.as_tensor` and `torch.from_numpy`
            self.seen.add("copies")
        elif "assert" in name:
            self.seen.add("asserts")
        return func(*args, **kwargs or {})


@pytest.fixture
def traffic(monkeypatch):
    """`traffic(run)` is the result of `run()` as if on a GPU, and the set of what was noted."""

    def watched(run):
        # The rules would take any dispatch mode for a trace.
        count = private._dispatch_mode_count
        with monkeypatch.context() as patch:
            patch.setattr(private, "_dispatch_mode_count", lambda: max(count() - 1, 0))
            with torch.device("meta"), Elsewhere(seen := set()), Traffic(seen):
                return run(), seen

    return watched


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: x[x.argsort()] * 2 + x.new_full((), 3), set()),
        (lambda x: bool(x[0]), {"reads"}),
        (lambda x: x.tolist(), {"reads"}),
        (lambda x: x[x > 0], {"reads"}),
        (lambda x: x.nonzero(), {"reads"}),
        (lambda x: x.cpu(), {"host"}),
        (lambda x: torch.linalg.inv(x.diag()), {"checks"}),
        (lambda x: torch.tensor([1.0], device=x.device), {"copies"}),
        (lambda x: torch.from_numpy(np.ones(2)), {"copies"}),
        (lambda x: torch._assert_async(x[0]), {"asserts"}),
    ],
)
def test_traffic_is_noticed(traffic, f, expected):
    x = torch.ones(2, device="cpu")
    assert traffic(lambda: f(x))[1] == expected


@pytest.mark.parametrize("f", SAMPLES, ids=name_of)
def test_eagerly_away_from_the_default_device(f, traffic):
    """Fake tensors look like a trace and take no branch. These take the ones that a GPU would.

    An array that is made without `device=` lands on "meta". Zeros send a rule down its repair.
    The first call may copy constants, so the second is watched.
    """
    found = set()
    for row in SAMPLES[f]:
        for kind, factor in zip(row.kinds[0] + row.kinds[-1], (0, 1)):
            call = Flat(row, DTYPES[kind][1])
            inputs = [to("torch", factor * x if is_data(x) else x) for x in call.points]
            expected = results(call, inputs)
            got, seen = traffic(functools.partial(results, call, inputs))
            if "copies" in seen:  # The CPU may have skipped the method that needs a constant.
                got, seen = traffic(functools.partial(results, call, inputs))
            for x, y in zip(got, expected, strict=True):
                assert x.is_cpu and torch.allclose(x, y, 1e-4, 1e-5, equal_nan=True)
            found |= seen
    if "reads" in found:
        found -= {"checks"}
    if "host" in found:
        found -= {"reads", "checks", "copies"}
    assert found == {what for what, names in IN_TORCH.items() if f.__name__ in names}


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("n", [1, 3])
def test_pad_builds_its_index_on_the_device(traffic, mode, n):
    x = torch.arange(n, device="cpu")
    y, seen = traffic(lambda: pad(x, (7, 2), mode))
    assert not seen and y.tolist() == np.pad(np.arange(n), (7, 2), mode).tolist()


def _under_inference_mode(f, x):
    with torch.inference_mode():
        f(x)


def _on_fake_tensors(f, x):
    with FakeTensorMode() as mode:
        f(mode.from_tensor(x))


@pytest.mark.parametrize(
    "first",
    [
        _under_inference_mode,
        _on_fake_tensors,
        lambda f, x: make_fx(f)(x),
        lambda f, x: torch.func.hessian(f)(x),
        lambda f, x: torch.func.functionalize(f)(x),
    ],
)
def test_a_kept_constant_owes_nothing_to_its_first_use(first):
    def table():
        return np.array([2.0, 3.0])

    def f(x):
        return (tabulated(x, table) * x).sum()

    x = torch.ones(2)
    first(f, x)
    kept = tabulated(x, table)
    assert kept is tabulated(x, table) and torch.func.debug_unwrap(kept) is kept
    assert torch.autograd.grad(f(x.requires_grad_()), x)[0].tolist() == [2, 3]
    assert tabulated(x.half(), table).dtype is torch.float16
    assert tabulated(x.to("meta"), table).is_meta


def test_only_require_asserts():
    """`test_a_compiled_check_raises_on_the_host` shows that it does so on the CPU."""
    asserting = re.compile(r"assert_async\(|\._assert\w*\(|torch\._check\w*\(")
    files = [file for name in ("rules", "adapters") for file in ROOT.glob(f"{name}/**/*.py")]
    uses = [use for file in files for use in asserting.findall(file.read_text())]
    assert uses == asserting.findall(inspect.getsource(require)) == ["assert_async("]


def test_the_manual_has_these_lists():
    page = (ROOT / "docs/devices.md").read_text()
    cells = re.findall(r"^\| \*\*.*?\|(.*)", page, re.M)
    rows = [set(re.findall(r"`(\w+)`", cell)) for cell in cells]
    assert rows == [*IN_TORCH.values(), *IN_JAX.values()]
    assert set().union(*rows) <= {f.__name__ for f in SAMPLES}


class Apple(TorchFunctionMode):
    """Tensors claim to be on MPS, and like MPS this refuses double precision."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in (torch.Tensor.is_cpu.__get__, torch.Tensor.is_mps.__get__):
            return func == torch.Tensor.is_mps.__get__
        y = func(*args, **kwargs or {})
        assert getattr(y, "dtype", None) not in (torch.float64, torch.complex128), func
        return y


@pytest.fixture
def _rounding_products():
    settings = torch.backends.mkldnn.matmul
    before, settings.fp32_precision = settings.fp32_precision, "tf32"
    yield
    settings.fp32_precision = before


@pytest.mark.usefixtures("_rounding_products")
@pytest.mark.parametrize("f", [f for f in SAMPLES if f is not astype], ids=name_of)
def test_single_precision_needs_no_double_on_mps(f):
    """The sample of `astype` asks for double precision."""
    row = SAMPLES[f][0]
    for factor in 0, 1:
        call = Flat(row, DTYPES[row.kinds[0]][1])
        inputs = [to("torch", factor * x if is_data(x) else x).cpu() for x in call.points]
        with Apple():
            assert results(call, inputs)


def test_operators_that_read_on_the_host_stay_out_of_cuda_graphs():
    graphs = []

    def note(graph, inputs):
        graphs.append(graph.graph)
        return make_boxed_func(graph)

    def f(A):
        return det(A) + norm(A) + cdist(A, A).sum()

    A = torch.eye(5, requires_grad=True)
    torch.compile(f, fullgraph=True, backend=aot_autograd(fw_compiler=note))(A).backward()
    parts = [x for graph in graphs for node in graph.nodes for x in (node.target, *node.args)]
    ours = {x for x in parts if getattr(x, "namespace", None) == "chainrules"}
    assert len(ours) > 1 and all(torch.Tag.cudagraph_unsafe in x.tags for x in ours)

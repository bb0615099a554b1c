"""Every torch rule, in both modes, on stand-ins for a GPU."""

import pytest
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._subclasses import FakeTensorMode
from torch.overrides import TorchFunctionMode

from rules import fixed_point, root
from rules.base import astype
from rules.linalg import cdist, det, eigsh, norm
from tests.support.flat import Flat, is_data
from tests.support.libraries import to
from tests.support.samples import DTYPES, SAMPLES, name_of
from tests.support.torch_cases import results


@pytest.mark.parametrize(
    "f", [f for f in SAMPLES if f not in (fixed_point, root, eigsh)], ids=name_of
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
    """Tensors have values but deny being on the CPU, and what would stall a GPU is counted."""

    READS = ("__bool__", "__int__", "__float__", "__index__", "item", "tolist", "numpy", "nonzero")
    syncs = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func == torch.Tensor.is_cpu.__get__:
            return False
        masked = func.__name__ == "__getitem__" and getattr(args[1], "dtype", None) is torch.bool
        self.syncs += masked or func.__name__ in self.READS
        return func(*args, **kwargs or {})


SYNCING = """
    iv ive log_iv jv yv
    cumulative_prod partition prod sort std var fixed_point root logsumexp
    eigsh svd_truncated
    betaincinv gammaincinv
    cdist pdist norm normalize vector_norm cofactor det logdet slogdet
    eig eigh eigvals eigvalsh lu qr svd svdvals expm logm sqrtm expmh funmh logmh powmh sqrtmh
    solve_continuous_lyapunov solve_discrete_lyapunov solve_sylvester
    solve_continuous_are solve_discrete_are
"""
"""Exactly the functions that read a value on the host to choose a path."""


def test_only_functions_are_listed_as_syncing():
    assert set(SYNCING.split()) <= {f.__name__ for f in SAMPLES}


@pytest.mark.parametrize("f", SAMPLES, ids=name_of)
def test_eagerly_away_from_the_default_device(f):
    """Fake tensors look like a trace and take no branch. These take the ones that a GPU would.

    An array that is made without `device=` lands on "meta". Zeros send a rule down its repair.
    """
    syncs = 0
    for row in SAMPLES[f]:
        for kind, factor in zip(row.kinds[0] + row.kinds[-1], (0, 1)):
            call = Flat(row, DTYPES[kind][1])
            inputs = [to("torch", factor * x if is_data(x) else x) for x in call.points]
            with torch.device("meta"), Elsewhere() as mode:
                got = results(call, inputs)
            for x, y in zip(got, results(call, inputs), strict=True):
                assert x.is_cpu and torch.allclose(x, y, 1e-4, 1e-5, equal_nan=True)
            syncs += mode.syncs
    assert bool(syncs) == (f.__name__ in SYNCING.split())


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

"""What only a GPU can show. `make test DEVICE=cuda` runs these."""

import jax
import numpy as np
import pytest
import torch

import rules
from rules.base import prod, std
from rules.linalg import norm
from rules.testing import check_rule
from tests.support import torch_cases as cases
from tests.support.flat import Flat, is_data
from tests.support.libraries import to
from tests.support.samples import DTYPES, SAMPLES, name_of
from tests.support.torch_cases import close, differences, random, results, tensor

pytestmark = pytest.mark.skipif(torch.get_default_device().type != "cuda", reason="needs CUDA")


def test_the_checker_works_on_the_gpu():
    places = set()

    @rules.primitive
    def double(x):
        if isinstance(x, torch.Tensor):
            places.add(x.device.type)
        elif isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer):
            places.add(x.device.platform)
        return 2 * x

    rules.linear_rule(double, lambda y_bar, x: 2 * y_bar)
    check_rule(double, np.ones(2), libraries=["torch", "jax"])
    assert places == {"cuda", "gpu"}


def test_cuda_graphs_recorded_at_easy_points_hold_at_hard_ones():
    compiled = torch.compile(cases.hard_points, fullgraph=True, mode="reduce-overhead")
    for seed in range(4):  # The first call warms up, and the second records.
        easy = [random(*x.shape, seed=seed).abs().requires_grad_() for x in cases.HARD_POINTS]
        expected = torch.autograd.grad(cases.hard_points(*easy), easy)
        torch.testing.assert_close(torch.autograd.grad(compiled(*easy), easy), expected)
    with torch.compiler.set_stance("fail_on_recompile"):
        cases.check_hard_points(compiled)


@pytest.mark.parametrize(("f", "degree"), [(norm, 1), (std, 1), (lambda x: prod(x[:2]), 2)])
def test_cuda_graphs_repair_input_that_is_out_of_range(f, degree):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: f(x), fullgraph=True, mode="reduce-overhead")
    x = tensor([1, -1, 0.5])
    for size in 1.0, 2.0, 3.0, 4.0, 1e-300, 1e308, 1.0:
        close(cases.grad(compiled, size * x) / size ** (degree - 1), differences(f, x))


@pytest.fixture
def _deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("_deterministic")
@pytest.mark.parametrize("f", SAMPLES, ids=name_of)
def test_in_deterministic_mode(f):
    """torch raises for a kernel that has no deterministic version. Zeros reach the repairs."""
    for row in SAMPLES[f]:
        for kind, factor in zip(row.kinds[0] + row.kinds[-1], (0, 1)):
            call = Flat(row, DTYPES[kind][1])
            inputs = [to("torch", factor * x if is_data(x) else x) for x in call.points]
            first, second = results(call, inputs), results(call, inputs)
            torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)

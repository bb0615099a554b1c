"""Our rules beside torch's own, on the sample inputs that torch ships."""

import random
import warnings

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

import rules
from adapters.torch import wrap
from rules.core.dispatch.tables import lookup
from rules.core.values.trees import atoms, is_atom, map_leaves
from tests.support.op_db_conventions import LEFT_OUT, differs, observed

MOST_SAMPLES = 64
"""For one function and dtype. A few have hundreds, which differ little."""
FEWEST_SAMPLES = 3
"""Of those with a gradient to compare. Where torch ships fewer, they are drawn again."""

OPS = [op for op in op_db if op.supports_autograd and getattr(lookup(op.op), "body", None)]
CASES = [
    pytest.param(op, dtype, id=f"{op.full_name}-{str(dtype)[6:]}")
    for op in OPS
    for dtype in (torch.float64, torch.complex128)
    if dtype in op.supported_backward_dtypes("cpu")
]


def is_float(x):
    return isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())


def value_and_gradient(op, f, sample):
    def fresh(x):
        return x.detach().clone().requires_grad_(x.requires_grad)

    args, kwargs = map_leaves(fresh, ((sample.input, *sample.args), sample.kwargs), is_float)
    inputs = [x for x in atoms((args, kwargs)) if is_float(x) and x.requires_grad]
    # Where torch assumes a Hermitian or triangular matrix, its wrapper keeps the input so.
    outputs = atoms(observed(op.name, op.gradcheck_wrapper(f, *args, **kwargs)))
    generator = torch.Generator().manual_seed(0)
    live = [y for y in outputs if is_float(y) and y.requires_grad]
    y_bars = [torch.randn(y.shape, dtype=y.dtype, generator=generator) for y in live]
    if not live:
        return outputs, [torch.zeros_like(x) for x in inputs]
    return outputs, torch.autograd.grad(live, inputs, y_bars, materialize_grads=True)


def check_direct_call(op, sample):
    """`rrule` has no framework to chain a translation's steps, and must arrive at the same."""
    args, kwargs = map_leaves(torch.detach, ((sample.input, *sample.args), sample.kwargs), is_float)
    if not is_float(args[0]):
        return
    x = args[0].clone().requires_grad_()
    live = [
        y for y in atoms(wrap(op.op)(x, *args[1:], **kwargs)) if is_float(y) and y.requires_grad
    ]
    y, pullback = rules.rrule(op.op, *args, **kwargs)
    x_bar = pullback(map_leaves(lambda y: y if is_float(y) else rules.NoTangent(), y, is_atom))[1]
    if live:
        (expected,) = torch.autograd.grad(
            live, x, [y.detach() for y in live], materialize_grads=True
        )
        torch.testing.assert_close(torch.zeros_like(x) + x_bar, expected, equal_nan=True)


def drawn_samples(op, dtype):
    samples = []
    while len(samples) < 2 * FEWEST_SAMPLES:
        drawn = list(op.sample_inputs_func(op, "cpu", dtype, True))
        assert drawn
        samples += drawn
    return random.Random(str(dtype)).sample(samples, min(len(samples), MOST_SAMPLES))


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize(("op", "dtype"), CASES)
def test_agrees_with_torch(op, dtype):
    torch.manual_seed(0)
    warnings.simplefilter("ignore", UserWarning)
    compared = with_gradient = 0
    samples = drawn_samples(op, dtype)
    for sample in samples:
        if differs(op.name, sample):
            continue
        try:
            values, bars = value_and_gradient(op, wrap(op.op), sample)
        except rules.NoRuleError as error:
            assert "no rule covers" in str(error)
            continue
        native_values, native_bars = value_and_gradient(op, op.op, sample)
        close = {"rtol": 1e-6, "atol": 1e-8, "equal_nan": True}
        close["msg"] = lambda text, sample=sample: f"{text}\n{sample.summary()}"
        torch.testing.assert_close(values, native_values, **close)
        for bar, native in zip(bars, native_bars, strict=True):
            # Where torch's gradient is not finite, there is nothing to agree with.
            torch.testing.assert_close(bar.where(native.isfinite(), native), native, **close)
        check_direct_call(op, sample)
        compared += 1
        with_gradient += any(native.isfinite().any() for native in native_bars)
    assert compared >= (1 - LEFT_OUT.get(op.name, 0)) * len(samples)
    # In linear algebra, two thirds of the samples are empty.
    assert with_gradient >= max(FEWEST_SAMPLES, compared / 4)


def test_most_translations_are_compared():
    assert len(OPS) > 200

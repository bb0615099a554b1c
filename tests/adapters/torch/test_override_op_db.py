"""Whatever `override` can replace, beside torch on its own samples: only derivatives may differ."""

import contextlib

import pytest
import torch

from adapters.torch import override
from rules.translations.torch_overrides import overridden
from tests.support.torch_samples import (
    TRANSLATED,
    assert_same_values,
    bad_samples,
    grouped,
    is_float,
    map_floats,
    samples,
    summary,
    tensors,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
GROUPS = grouped(TRANSLATED.values())
BY_DEFAULT = grouped(t for t in overridden(None) if t.name in TRANSLATED)
MOST = 3


def outcome(table, call, context, autocast):
    call = map_floats(lambda x: x.detach().requires_grad_(), call)
    try:
        with torch.autocast("cpu", enabled=autocast), context:
            return table.function(*call[0], **call[1])
    except Exception as error:
        return error


def compare(table, call, context, autocast=False):
    want = outcome(table, call, contextlib.nullcontext(), autocast)
    got, note = outcome(table, call, context, autocast), summary(table, call)
    assert type(got) is type(want), f"{note}: {got!r:.200}"
    if isinstance(want, Exception):
        assert str(got) == str(want), note
        return False
    for ours, theirs in zip(tensors(got), tensors(want), strict=True):
        assert_same_values(ours, theirs, note)
        assert ours.stride() == theirs.stride() or not ours.numel(), note
    return True


def is_removed(table):
    """From torch 2.14, some old functions only raise."""
    return "is now removed" in str(
        outcome(table, ((torch.eye(2),), {}), contextlib.nullcontext(), False)
    )


def transposed(x):
    return x.mT.contiguous().mT if x.ndim > 1 else x


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize("name", GROUPS)
def test_values_layouts_and_errors_are_torchs(name):
    for table in GROUPS[name]:
        named = override(only=[name])
        usual = override() if name in BY_DEFAULT else named
        compared = 0
        for call in samples(table, torch.float32, MOST):
            compared += compare(table, map_floats(transposed, call), usual)
            compare(table, call, named, autocast=True)
            compare(table, map_floats(torch.Tensor.bfloat16, call), named, autocast=True)
        for dtype in torch.float16, torch.complex128:
            for call in samples(table, dtype, MOST):
                compared += compare(table, call, named)
        for call in bad_samples(table):
            compare(table, call, usual)
        assert compared or is_removed(table), f"{table.name} has no case"


def gradient_after_changes(table, call, context, changes_inputs):
    leaves = map_floats(lambda x: x.detach().clone().requires_grad_(), call)
    args, kwargs = inputs = map_floats(torch.clone, leaves)
    with context:
        outputs = [y for y in tensors(table.function(*args, **kwargs)) if y.requires_grad]
    for x in filter(is_float, tensors(inputs) if changes_inputs else outputs):
        x.mul_(2)
    wanted = list(filter(is_float, tensors(leaves)))
    loss = sum(y.abs().square().sum() for y in outputs)
    return torch.autograd.grad(loss, wanted, materialize_grads=True)


@pytest.mark.parametrize("changes_inputs", [True, False])
@pytest.mark.parametrize("name", BY_DEFAULT)
def test_what_torch_lets_change_in_place_may_change(name, changes_inputs):
    for table in BY_DEFAULT[name]:
        for call in samples(table, torch.float64, MOST):
            try:
                want = gradient_after_changes(table, call, contextlib.nullcontext(), changes_inputs)
            except (RuntimeError, TypeError):
                continue
            got = gradient_after_changes(table, call, override(), changes_inputs)
            for ours, theirs in zip(got, want, strict=True):
                ours = ours.where(theirs.isfinite(), theirs)
                torch.testing.assert_close(ours, theirs, equal_nan=True, msg=summary(table, call))

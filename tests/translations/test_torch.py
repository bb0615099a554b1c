"""Every translation of a torch function, beside torch itself, over dtypes and options."""

import itertools

import numpy as np
import pytest
import torch

import rules
from adapters.torch import wrap
from tests.support.torch_samples import (
    TRANSLATED,
    assert_same_values,
    grouped,
    map_floats,
    samples,
    summary,
    tensors,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
GROUPS = grouped(TRANSLATED.values())
DTYPES = torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.complex128
MOST = 6


def value(f, *args, **kwargs):
    return rules.rrule(f, *args, **kwargs)[0]


def mixed(call, dtypes):
    dtypes = itertools.cycle(dtypes)
    return map_floats(lambda x: x.to(next(dtypes)), call)


def calls(table):
    for dtype in DTYPES:
        # In half precision torch's own exponential of a batch is NaN.
        if dtype.itemsize != 2 or "matrix_exp" not in table.name:
            yield from samples(table, dtype, MOST)
    for call in samples(table, torch.float64, MOST):
        yield call
        # torch's products check no dtypes if there is nothing to multiply.
        if len(tensors(call)) > 1 and all(x.numel() for x in tensors(call)):
            yield mixed(call, [torch.float32, torch.float16])
            yield mixed(call, [torch.int64, torch.float32])


@pytest.mark.parametrize("name", GROUPS)
def test_a_translation_means_what_torch_means(name):
    for table in GROUPS[name]:
        compared = 0
        for i, call in enumerate(calls(table)):
            f, (args, kwargs), note = table.function, call, summary(table, call)
            try:
                want = f(*args, **kwargs)
            except (RuntimeError, TypeError):
                continue
            try:
                got = wrap(f)(*args, **kwargs) if i % 2 else value(f, *args, **kwargs)
            except rules.NoRuleError:
                continue
            except Exception as error:
                error.add_note(note)
                raise
            for ours, theirs in zip(tensors(got), tensors(want), strict=True):
                assert_same_values(ours, theirs, note)
            compared += 1
        assert compared, f"{table.name} has no case"


X = torch.tensor([[1.0, -5.0], [-3.0, -2.0]])
HALF = torch.tensor([1.234, 700.0], dtype=torch.float16)


@pytest.mark.parametrize(
    ("f", "args", "kwargs"),
    [
        (torch.round, [HALF], {"decimals": 2}),
        (torch.sub, [torch.zeros(1), torch.tensor([200], dtype=torch.uint8)], {"alpha": 2}),
        (torch.add, [torch.zeros(2), HALF], {"alpha": 400}),
        (torch.cat, [[torch.zeros(0), HALF]], {}),
        (torch.max, [X, np.int64(0)], {}),
        (torch.max, [X, torch.tensor(0)], {}),
        (torch.max, [X, torch.tensor(0), True], {}),
        (torch.min, [X], {"dim": torch.tensor(1)}),
        (torch.min, [X], {"other": -X}),
        (torch.sum, [X, [np.int64(0), torch.tensor(1)]], {}),
        (torch.median, [torch.tensor([1.0, torch.nan, 0.0])], {}),
        (torch.mvlgamma, [torch.tensor([-0.3, 0.7, 2.0]), np.int64(3)], {}),
        (torch.logit, [torch.tensor([0.0, 0.5, 1.0])], {"eps": 0.75}),
    ],
)
def test_options_that_the_samples_lack(f, args, kwargs):
    want = tensors(f(*args, **kwargs))
    torch.testing.assert_close(tensors(value(f, *args, **kwargs)), want, equal_nan=True)


def test_lstsq_refuses_the_truncation_of_gelsy():
    A, b = torch.tensor([[2.0, 1.0], [0.0, 1.0], [0.0, 0.0]]), torch.ones(3, 1)
    with pytest.raises(NotImplementedError, match="gelsy") as refusal:
        value(torch.linalg.lstsq, A, b, rcond=0.5)
    assert isinstance(refusal.value, rules.NoRuleError)
    want = torch.linalg.lstsq(A, b, rcond=0.1).solution
    torch.testing.assert_close(value(torch.linalg.lstsq, A, b, rcond=0.1).solution, want)

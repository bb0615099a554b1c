"""Large temporaries are overwritten. Here the samples count as large."""

import numpy as np
import pytest
import torch

import rules
import rules.backends.numpy
import rules.backends.torch.buffers
from tests.support.flat import Flat, draw, is_data
from tests.support.libraries import to
from tests.support.samples import DTYPES, SAMPLES, name_of

MODULES = {"numpy": rules.backends.numpy, "torch": rules.backends.torch.buffers}


def copies(arrays):
    known = [x for x in arrays if x is not None]
    return [rules.backends.backend_of(x).to_numpy(x).copy() for x in known]


@pytest.mark.parametrize("library", MODULES)
@pytest.mark.parametrize("f", SAMPLES, ids=name_of)
def test_overwriting_changes_no_result_and_nothing_that_lives_on(f, library, monkeypatch):
    for row in SAMPLES[f]:
        call, rng = Flat(row, DTYPES[row.kinds[0]][1]), np.random.default_rng(0)
        inputs = [to(library, x) for x in call.points]
        with torch.no_grad(), monkeypatch.context() as patch:
            outputs, pull = call.reverse(inputs)
            y_bars = [to(library, draw(rng, y)) if is_data(y) else None for y in outputs]
            expected = copies([*inputs, *outputs, *y_bars, *pull(y_bars)])
            patch.setattr(MODULES[library], "_WORTHWHILE", 0)
            outputs, pull = call.reverse(inputs)
            pull(y_bars)
            got = copies([*inputs, *outputs, *y_bars, *pull(y_bars)])
        for a, b in zip(got, expected, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-12, atol=1e-14)


def test_what_a_users_partial_returns_is_not_overwritten():
    slopes = np.full(1 << 16, 2.0)
    double = rules.primitive(lambda x: 2 * x)
    rules.scalar_rule(double, lambda y, x: slopes)
    assert (rules.rrule(double, np.ones_like(slopes))[1](np.full_like(slopes, 3))[1] == 6).all()
    assert (slopes == 2).all()

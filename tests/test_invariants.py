"""What holds for every rule, at random points near its samples and with random vectors."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rules
from rules.core.dispatch.tables import lookup
from rules.core.values.nesting import nest
from rules.core.values.trees import Slot, flatten, rebuild
from rules.testing.problems import (
    epsilon,
    host,
    is_array,
    is_perturbable,
    joined,
    shaped_like,
    spelled_out,
)
from tests.support.libraries import to
from tests.support.samples import DTYPES, SAMPLES, name_of


def is_data(x):
    return is_array(x) and is_perturbable(x)


class Linearized:
    def __init__(self, row, library, dtype, rng):
        self.row, self.rng, points = row, rng, []
        self.skeletons = [flatten(a, points, is_array) for a in row.arguments(dtype)]
        # One factor for a whole array keeps its symmetry, rank and order.
        points = [x * x.dtype.type(rng.uniform(0.97, 1)) if is_data(x) else x for x in points]
        self.inputs = [to(library, x) for x in points]
        self.args = [rebuild(s, self.inputs) for s in self.skeletons]
        y, self.pullback = rules.rrule(row.f, *self.args, **row.kwargs)
        self.outputs = []
        self.output = flatten(y, self.outputs, is_array)
        options = lookup(row.f).parameters.options
        self.fixed = {
            s.index for i, s in enumerate(self.skeletons) if i in options and type(s) is Slot
        }

    def random(self, arrays, fixed=()):
        def draw(x):
            real, imaginary = self.rng.standard_normal((2, *x.shape))
            return shaped_like(
                np.asarray(real + 1j * imaginary if host(x).dtype == complex else real), x
            )

        return [draw(x) if is_data(x) and i not in fixed else None for i, x in enumerate(arrays)]

    def pull(self, y_bars):
        bars = self.pullback(nest(self.output, y_bars), lazy=True)[1:]
        return fitted(spelled_out(self.skeletons, bars, len(self.inputs)), self.inputs)

    def push(self, x_dots):
        dots = (rules.NoTangent(), *[nest(s, x_dots) for s in self.skeletons])
        y_dot = rules.frule(dots, self.row.f, *self.args, **self.row.kwargs)[1]
        return fitted(spelled_out([self.output], [y_dot], len(self.outputs)), self.outputs)


def fitted(tangents, values):
    """One vector, once it is seen that dtypes and shapes are kept."""
    for t, x in zip(tangents, values):
        if t is not None and is_data(x):
            assert (t.dtype, t.shape) == (x.dtype, x.shape)
    pairs = [(t, x) for t, x in zip(tangents, values) if is_data(x)]
    return joined([np.zeros(tuple(x.shape)) if t is None else host(t) for t, x in pairs])


@pytest.mark.parametrize("f", SAMPLES, ids=name_of)
@settings(max_examples=8, derandomize=True, database=None, deadline=None)
@given(data=st.data())
def test_modes_are_adjoint_pullbacks_linear_and_types_kept(f, data):
    row = data.draw(st.sampled_from(SAMPLES[f]))
    dtype = data.draw(st.sampled_from([d for kind in row.kinds for d in DTYPES[kind]]))
    library = data.draw(st.sampled_from(["numpy", "torch"]))
    c = data.draw(st.floats(-4, 4, width=32))
    at = Linearized(row, library, dtype, np.random.default_rng(data.draw(st.integers(0, 999))))
    tolerance = 512 * max([np.finfo(dtype).eps, *map(epsilon, filter(is_data, at.outputs))])
    u, v, x_dots = at.random(at.outputs), at.random(at.outputs), at.random(at.inputs, at.fixed)
    u_bar, v_bar, y_dot = at.pull(u), at.pull(v), at.push(x_dots)

    u_flat, x_flat = fitted(u, at.outputs), fitted(x_dots, at.inputs)
    size = np.linalg.norm(u_flat) * np.linalg.norm(y_dot) + np.linalg.norm(u_bar) * np.linalg.norm(
        x_flat
    )
    assert abs(np.vdot(u_flat, y_dot).real - np.vdot(u_bar, x_flat).real) <= tolerance * (1 + size)

    combined = at.pull([None if a is None else a + c * b for a, b in zip(u, v)])
    size = np.linalg.norm(u_bar) + abs(c) * np.linalg.norm(v_bar)
    assert np.linalg.norm(combined - (u_bar + c * v_bar)) <= tolerance * (1 + size)

"""Every rule, in both modes, on special values, empty arrays and unusual memory layouts.

Rows, dtypes and places are drawn from a seed. JAX, which compiles for every shape, is left out.
To look further: `AWKWARD_SEED=1 AWKWARD_LIBRARIES=jax pytest tests/test_awkward_input.py`.
"""

import contextlib
import os
import zlib

import numpy as np
import pytest
import torch

from rules import namespace
from rules.base import nan_to_num
from tests.support.flat import Flat, draw, is_data
from tests.support.libraries import host, to
from tests.support.samples import DTYPES, SAMPLES, name_of

LIBRARIES = os.environ.get("AWKWARD_LIBRARIES", "numpy torch").split()
pytestmark = [
    pytest.mark.parametrize("f", SAMPLES, ids=name_of),
    pytest.mark.parametrize("library", LIBRARIES),
]


@pytest.fixture
def rng(request):
    seed = int(os.environ.get("AWKWARD_SEED", "0"))
    return np.random.default_rng([seed, zlib.crc32(request.node.name.encode())])


def calls(f, rng, single=False):
    """The first row and one other, each in one of its dtypes."""
    first, *others = SAMPLES[f]
    for row in [first, *[others[i] for i in rng.permutation(len(others))[:1]]]:
        yield Flat(row, DTYPES[rng.choice(list(row.kinds))][rng.integers(1 + single)])


@contextlib.contextmanager
def allowing_divergence():
    """`fixed_point` promises this error for an iteration that is not finite."""
    try:
        yield
    except RuntimeError as error:
        if not (
            str(error).startswith(("fixed_point", "root")) and "did not converge" in str(error)
        ):
            raise


def run(call, points, move, vector=draw):
    """Values and derivatives by name, in NumPy, once it is seen that nothing given was changed."""
    rng, given = np.random.default_rng(0), []

    def give(x):
        x = move(x)
        given.append((x, host(x).tobytes()))
        return x

    inputs = [give(x) for x in points]
    x_dots = [give(vector(rng, x)) if i in call.free else None for i, x in enumerate(inputs)]
    outputs, pull = call.reverse(inputs)
    y_bars = [give(vector(rng, y)) if is_data(y) else None for y in outputs]
    x_bars, (again, y_dots) = pull(y_bars), call.forward(inputs, x_dots)
    assert all(host(x).tobytes() == before for x, before in given)
    for tangent, value in zip([*x_bars, *y_dots], [*inputs, *outputs]):
        assert tangent is None or tangent.shape == value.shape
    groups = {"y": outputs, "y of frule": again, "x_bar": x_bars, "y_dot": y_dots}
    return {(k, i): host(x) for k, xs in groups.items() for i, x in enumerate(xs) if is_data(x)}


def copying(library):
    return lambda x: to(library, x.copy())


def replaced(points, i, place, value):
    x = points[i].copy()
    x.flat[place] = value
    return [*points[:i], x, *points[i + 1 :]]


@allowing_divergence()
def test_special_values(f, library, rng):
    """Each fills an argument or one entry of it. Then all are mixed, in the tangents too."""
    for call in calls(f, rng, single=True):
        tiny = np.finfo(call.points[call.free[0]].dtype).smallest_subnormal
        specials = [3 * tiny, -0.0, np.inf, -np.inf, np.nan]

        def mixed(rng, x, specials=specials):
            choices = rng.choice(specials, x.shape).astype(x.dtype)
            return np.where(rng.random(x.shape) < 0.5, choices, x)

        for value in specials:
            i = rng.choice(call.free)
            place = rng.permutation(call.points[i].size)[: rng.choice([1, None])]
            run(call, replaced(call.points, i, place, value), copying(library))
        points = [mixed(rng, x) if i in call.free else x for i, x in enumerate(call.points)]
        run(call, points, copying(library), lambda rng, x: mixed(rng, draw(rng, x)))


@allowing_divergence()
def test_a_live_nan_stays_nan(f, library, rng):
    """What moves with a tangent, or with an entry of an argument, has a NaN when that is NaN."""
    for call in calls(f, rng):
        usual = run(call, call.points, copying(library))
        spoiled = run(call, call.points, copying(library), lambda rng, x: draw(rng, x) * np.nan)
        for key in usual:
            if key[0] in ("x_bar", "y_dot"):
                assert np.isnan(spoiled[key][abs(usual[key]) > 1e-9]).all(), (key, call.row)
        i = rng.choice(call.free)
        place = rng.permutation(call.points[i].size)[:1]
        nudged, spoiled = [
            run(call, replaced(call.points, i, place, value), copying(library))
            for value in (call.points[i].flat[place] + 1e-4, np.nan)
        ]
        live = [key for key in usual if (abs(nudged[key] - usual[key]) > 1e-9).any()]
        lost = [key for key in live if not np.isnan(spoiled[key]).any()]
        assert not lost or f is nan_to_num, (lost, call.row, i, place)


def emptied(points):
    """The arrays with every axis of one length cut to nothing, for each length in turn."""
    for n in sorted({n for x in points for n in x.shape}):
        yield [x[..., *[slice(0 if m == n else m) for m in x.shape]] for x in points]
    if len({x.ndim for x in points}) == 1:
        yield [np.empty((0, *x.shape), x.dtype) for x in points]


def test_empty_arrays(f, library, rng):
    """A function may refuse them, by its own name."""
    for call in calls(f, rng):
        for points in emptied(call.points):
            try:
                call.call([to(library, x) for x in points])
            except (ValueError, IndexError) as error:
                assert f.__name__ in str(error)
            else:
                run(call, points, copying(library))


def strided(x):
    """Every other entry of a larger array, in column-major order."""
    room = np.zeros([2 * n for n in x.shape], x.dtype, order="F")
    view = room[..., *[slice(None, None, 2)] * x.ndim]
    view[...] = x
    return view


def read_only(x):
    """In column-major order, which LAPACK would overwrite without a copy."""
    x = np.array(x, order="F")
    x.flags.writeable = False
    return x


def backwards(x):
    return np.flip(np.flip(x).copy()) if x.ndim else x


def with_same_strides(x):
    """A tensor on the default device. A plain move would close the gaps."""
    x = torch.from_numpy(x)
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype).copy_(x)


def conjugate_view(x):
    return torch.tensor(np.conj(x)).conj()


LAYOUTS = {
    "numpy": [strided, read_only, backwards],
    "torch": [
        lambda x: with_same_strides(strided(x)),
        lambda x: with_same_strides(np.array(x, order="F")),
        conjugate_view,
    ],
}


def assert_same(got, want):
    assert got.keys() == want.keys()
    for key in want:
        assert np.allclose(got[key], want[key], 1e-9, 1e-9, equal_nan=True), key


def test_layout_does_not_matter(f, library, rng):
    """The last is a broadcast, whose first axis repeats one slice. JAX arrays have no layout."""

    def repeated(x):
        return np.broadcast_to(x[:1], x.shape) if x.ndim else x

    def broadcast(x):
        first = to(library, x[:1].copy() if x.ndim else x)
        return namespace(first).broadcast_to(first, x.shape)

    for call in calls(f, rng) if library in LAYOUTS else ():
        want = run(call, call.points, copying(library))
        for layout in LAYOUTS[library]:
            assert_same(run(call, call.points, layout), want)
        want = run(call, call.points, lambda x: to(library, repeated(x).copy()))
        assert_same(run(call, call.points, broadcast), want)

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import rules
from rules import NoTangent, ZeroTangent, base
from rules.fft import irfft, rfft
from tests.support.libraries import host, to
from tests.support.linear import assert_matches
from tests.support.samples.table import CUBE, EMPTY, SCALAR, X

CASES = [
    ("reshape", SCALAR, (1, 1)),
    ("reshape", EMPTY, (3, -1)),
    ("squeeze", X[None, :, None]),
    ("expand_dims", SCALAR, (1, 0)),
    ("permute_dims", CUBE),
    ("moveaxis", CUBE, (0, -1), (1, 0)),
    ("broadcast_to", X[:1], (0, 3)),
    ("broadcast_to", SCALAR, (1, 2)),
    *[("flip", x, axis) for x, axis in [(X, None), (X, ()), (SCALAR, None)]],
    *[("roll", X, *args) for args in [(4,), ((1, 1), 1), (-7, (0, 1)), (np.uint8(1), -1)]],
    ("roll", EMPTY, 1, 0),
    ("roll", SCALAR, 1),
    ("tril", CUBE, -1),
    ("triu", CUBE, 9),
    *[("repeat", X, *args) for args in [(2,), (0, 0), ([2], 1), ([0, 3], 0), (np.array(2), 1)]],
    ("repeat", SCALAR, 2),
    *[("tile", X, counts) for counts in [2, (), (0, 2), (2, 1, 1)]],
    ("tile", SCALAR, ()),
    ("pad", EMPTY, 1),
    *[
        ("pad", x, width, mode)
        for mode in ("constant", "edge", "reflect", "symmetric", "wrap")
        for x, width in [(X, (7, 8)), (X[:1], 2), (X, ((0, 0), (0, 1))), (X, 0)]
    ],
]


@pytest.mark.parametrize("route", ["numpy", "torch", "autograd"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_against_numpy(route, case):
    name, x, *args = case
    assert_matches(route, getattr(base, name), getattr(np, name), np.asarray(x), *args)


@pytest.mark.parametrize("constant", [2, (1.0, 2.0), ((1, 2), (3, 4j))])
def test_the_padding_has_no_tangent(library, constant):
    assert_matches(library, base.pad, np.pad, X, (1, 2), constant_values=constant)


def test_differentiating_the_padding_raises():
    value = torch.ones((), requires_grad=True)
    with pytest.raises(TypeError, match="constant_values"):
        base.pad(torch.ones(2), 1, constant_values=value).sum().backward()


def test_traced_shifts_and_known_repeats():
    counts, weights = jnp.array([2, 0, 1]), jnp.array([1.0, 10, 100])

    def f(x, shift):
        return base.roll(base.repeat(x, counts), shift) @ weights

    x_bar = jax.jit(jax.grad(f))(jnp.ones(3), jnp.uint8(1))
    np.testing.assert_array_equal(x_bar, [110, 0, 1])


def test_a_tangent_may_need_the_copy_that_its_array_does_not():
    dots = NoTangent(), np.asfortranarray(X), NoTangent()
    np.testing.assert_array_equal(rules.frule(dots, base.reshape, X, 6, copy=False)[1], X.ravel())


class TestFull:
    def test_a_row(self, library):
        row = to(library, [1, 2], "float32")
        y, pullback = rules.rrule(base.full, (3, 2), row)
        assert (type(y), y.dtype) == (type(row), row.dtype)
        np.testing.assert_array_equal(host(pullback(1.0)[2]), np.float32([3, 3]), strict=True)

    def test_a_number(self):
        assert rules.rrule(base.full, 4, 2.5)[1](1.0)[2] == 4

    def test_rounding_has_no_slope(self):
        assert rules.rrule(base.full, 4, 2.5, dtype=int)[1](1.0)[2] == ZeroTangent()


class TestJoining:
    @pytest.mark.parametrize("f", [base.concat, base.stack, base.block])
    def test_mixed_dtypes_and_a_zero_tangent(self, library, f):
        parts = [to(library, [1, 2], dtype) for dtype in ("float32", "complex64", "int8")]
        y, pullback = rules.rrule(f, parts)
        assert host(y).dtype == np.complex64
        bars = pullback(y * (1 + 1j))[1]
        assert [bar.dtype for bar in bars[:2]] == [x.dtype for x in parts[:2]]
        np.testing.assert_array_equal([*map(host, bars)], [[1, 2], [1 + 1j, 2 + 2j], [1, 2]])
        _, y_dot = rules.frule((NoTangent(), [parts[0], ZeroTangent(), ZeroTangent()]), f, parts)
        np.testing.assert_array_equal(host(y_dot).ravel(), [1, 2, 0, 0, 0, 0])

    def test_block_with_numbers(self, library):
        A, row = np.float32([[1, 2], [3, 4]]), np.float32([5, 6])
        y, pullback = rules.rrule(
            base.block, [[to(library, A), to(library, A[:, :1])], [7.0, to(library, row)]]
        )
        np.testing.assert_array_equal(
            host(y), np.float32([[1, 2, 1], [3, 4, 3], [7, 5, 6]]), strict=True
        )
        (A_bar, _), (number_bar, row_bar) = pullback(y)[1]
        assert (host(A_bar) == A).all()
        assert (host(row_bar) == row).all()
        assert number_bar == 7

    def test_an_unused_slice(self):
        x = torch.ones(2, 3, requires_grad=True)
        base.unstack(x, 1)[1].sum().backward()
        assert x.grad.tolist() == [[0, 1, 0]] * 2


@pytest.mark.parametrize(
    "f",
    [
        lambda x: base.full((2,), x),
        lambda x: base.concat([x]),
        lambda x: base.block(x),
        lambda x: base.roll(x, 0),
        lambda x: base.tile(x, 1),
        lambda x: base.repeat(x, 1),
        lambda x: base.pad(x, 0, "edge"),
        lambda x: base.reshape(x, 2, copy=True),
        lambda x: base.take(x, [0, 1]),
    ],
)
def test_a_copy_can_be_changed_in_place(f):
    x = torch.ones(2, requires_grad=True)
    z = 1 * x
    (f(z).mul_(3) + z).sum().backward()
    assert x.grad.tolist() == [4, 4]


def test_a_view_refuses_a_change_in_place():
    with pytest.raises(RuntimeError, match="inplace"):
        base.getitem(1 * torch.ones(2, requires_grad=True), slice(1)).mul_(3)


def test_torch_compile():
    def f(x, i):
        y = base.concat(
            (base.getitem(x, (slice(None, None, -1), i)), base.take_along_axis(x, i[None]))
        )
        return irfft(rfft(base.pad(base.repeat(y, 2, 1), 1, "reflect"))).square().sum()

    x, i = torch.tensor(X.real, requires_grad=True), torch.tensor([0, 0, -1])
    compiled = torch.compile(f, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(*[torch.autograd.grad(g(x, i), x) for g in (compiled, f)])


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("reshape", (X, (4, -1)), "cannot become"),
        ("squeeze", (X, 0), "length 1"),
        ("expand_dims", (X, 3), "out of range"),
        ("permute_dims", (X, (0,)), "not a permutation"),
        ("moveaxis", (X, (0, 1), 0), "cannot move"),
        ("broadcast_to", (X, (3,)), "does not broadcast"),
        ("roll", (X, 0.5), "integer"),
        ("tril", (X[0],), "matrix"),
        ("concat", ([],), "no arrays"),
        ("concat", ([X, X.T],), "cannot be joined"),
        ("stack", (X,), "list or a tuple"),
        ("block", ([[X], X],), "equally deep"),
        ("repeat", (X, [1, -1], 0), "negative"),
        ("tile", (X, -1), "negative"),
        ("pad", (X, 1, "mean"), "mode"),
        ("pad", (X, 0.5), "integers"),
        ("pad", (EMPTY, 1, "wrap"), "empty axis"),
    ],
)
def test_bad_input(name, args, message):
    with pytest.raises((TypeError, ValueError), match=f"{name}: .*{message}"):
        getattr(base, name)(*args)

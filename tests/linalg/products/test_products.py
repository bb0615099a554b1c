"""Products and diagonals: NumPy's values, and exact derivatives from multilinearity."""

import tracemalloc

import jax
import numpy as np
import pytest
import torch

import rules
from rules import NoTangent
from rules.linalg.functions.matrix_powers import matrix_power
from rules.linalg.products.diagonals import diag, diagonal, matrix_transpose, trace
from rules.linalg.products.einstein import einsum
from rules.linalg.products.matrix_products import cross, kron, matmul, outer, tensordot, vecdot
from tests.support.libraries import ROUTES, gradient, hessian, host, to
from tests.support.samples.table import values

EQUATIONS = {
    "ij,jk,kl": [(2, 3), (3, 4), (4, 2)],
    "ij,kl,jk->li": [(2, 3), (4, 2), (3, 4)],
    "ba,aB": [(2, 3), (3, 4)],
    "ii": [(3, 3)],
    "iji->ji": [(3, 2, 3)],
    "iii,i": [(2, 2, 2), (2,)],
    "ij->": [(2, 3)],
    "ij": [(2, 3)],
    "i,i,i->i": [(3,), (1,), (3,)],
    "ij,jk->ik": [(2, 1), (3, 4)],
    "bi,bi->b": [(2, 3), (2, 3)],
    "...ij, ...jk": [(2, 1, 2, 3), (4, 3, 2)],
    "i...j,j...->...i": [(2, 4, 3), (3,)],
    ",i,": [(), (3,), ()],
    "ij,kj->ik": [(2, 0), (3, 0)],
    "ij,ij->i": [(0, 3), (1, 3)],
}


def both(name, *shapes, **options):
    ours = {f.__name__: f for f in (matmul, vecdot, outer, tensordot, cross, diagonal, trace)}
    ours |= {"kron": kron, "diag": diag, "matrix_transpose": matrix_transpose}
    native = getattr(np.linalg, name, None) or getattr(np, name)
    return pytest.param(ours[name], native, (), shapes, options, id=f"{name}{shapes}{options}")


CASES = [
    *[pytest.param(einsum, np.einsum, (e,), s, {}, id=e) for e, s in EQUATIONS.items()],
    both("matmul", (3,), (3,)),
    both("matmul", (2, 1, 2, 3), (1, 3, 3, 1)),
    both("matmul", (1, 2, 3), (3,)),
    both("matmul", (0, 2, 3), (1, 3, 2)),
    both("vecdot", (2, 1, 3), (4, 3)),
    both("vecdot", (2, 3, 1), (3, 4), axis=-2),
    both("outer", (2,), (3,)),
    both("tensordot", (2, 3), (2,), axes=0),
    both("tensordot", (2, 3, 4), (4, 1, 2), axes=([2, 0], [0, -1])),
    both("kron", (2, 3), (2, 1, 2)),
    both("kron", (), (2,)),
    both("cross", (2, 1, 3), (4, 3)),
    both("matrix_transpose", (2, 1, 3)),
    *[both("diagonal", (2, 4, 2), offset=k) for k in (-4, -1, 0, 1, 3)],
    both("diagonal", (0, 2)),
    both("trace", (2, 2, 3), offset=1),
    both("diag", (2,), k=-2),
    both("diag", (0,), k=1),
]


@pytest.mark.parametrize(("f", "native", "lead", "shapes", "options"), CASES)
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_values_and_both_derivatives(library, f, native, lead, shapes, options):
    xs, dots = ([values(*s, seed=seed + i) for i, s in enumerate(shapes)] for seed in (0, 9))
    args = [*lead, *[to(library, x) for x in xs]]
    y, pullback = rules.rrule(f, *args, **options)
    np.testing.assert_allclose(host(y), native(*lead, *xs, **options), atol=1e-13, strict=True)
    y_bar = values(*y.shape, seed=5)
    bars = pullback(to(library, y_bar))[1 + len(lead) :]
    for i, dot in enumerate(dots):
        expected = native(*lead, *xs[:i], dot, *xs[i + 1 :], **options)
        assert np.vdot(host(bars[i]), dot).real == pytest.approx(np.vdot(y_bar, expected).real)
        tangents = [NoTangent()] * len(bars)
        tangents[i] = to(library, dot)
        y_dot = rules.frule((NoTangent(),) * (1 + len(lead)) + (*tangents,), f, *args, **options)[1]
        np.testing.assert_allclose(host(y_dot), expected, atol=1e-13)


def test_einsum_takes_lists_of_subscripts():
    A, B = values(2, 2, 3), values(3, 4)
    np.testing.assert_allclose(einsum(A, [..., 0, 1], B, [1, 2]), A @ B)
    np.testing.assert_allclose(einsum(A, [0, 0, 1], [1]), np.einsum("iij->j", A))


def test_integers_stay_exact_and_narrow_operands_are_promoted_first(library):
    x = to(library, [100, 100], "int8")
    assert host(einsum("i,j->j", x, to(library, [0.5], "float32"))).tolist() == [100]
    A = to(library, [[1, 1], [1, 0]])
    assert host(matrix_power(A, 80))[0, 1] == 23416728348467685
    assert host(rules.rrule(matmul, A, A)[1](0.5)[1]).tolist() == [[1, 0.5], [1, 0.5]]


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (matmul, (np.ones((300, 1, 100)), np.ones((100, 100)))),
        (vecdot, (np.ones((200, 1, 100)), np.ones((200, 100)))),
        (einsum, ("ij,kl,jk,l->i", *[np.ones((50, 50))] * 3, np.ones(50))),
    ],
    ids=["matmul", "vecdot", "einsum"],
)
def test_no_broadcast_or_outer_product_is_formed(f, args):
    rules.rrule(f, *args)[1](1.0)
    tracemalloc.start()
    rules.rrule(f, *args)[1](1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("n", [0, 1, 5, -3])
def test_matrix_power_at_the_identity(route, n):
    Y_bar = values(2, 2).real
    found = np.zeros((2, 2)) + np.asarray(gradient(route, matrix_power, np.eye(2), n, y_bar=Y_bar))
    np.testing.assert_allclose(found.astype(float), n * Y_bar)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_hessian_of_the_trace_of_a_square(framework):
    found = hessian(framework, lambda A: trace(matrix_power(A, 2)), np.zeros((2, 2)))
    np.testing.assert_array_equal(found, 2 * np.einsum("il,jk->ijkl", np.eye(2), np.eye(2)))


def test_vmap_and_compile():
    def loss(A):
        return einsum("ii,ij,j", A, matmul(A, diag(diagonal(A))), cross(A[0], A[1]))

    stack = values(2, 3, 3).real
    expected = host(jax.jit(jax.vmap(jax.grad(loss)))(stack))
    np.testing.assert_allclose(torch.vmap(torch.func.grad(loss))(to("torch", stack)), expected)
    A = to("torch", stack[0]).requires_grad_()
    torch.compile(loss, fullgraph=True, backend="aot_eager")(A).backward()
    np.testing.assert_allclose(A.grad, expected[0])


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (matmul, [(2, 3), (2, 3)]),
        (matmul, [(), (2,)]),
        (matmul, [(2, 1, 1), (3, 1, 1)]),
        (vecdot, [(1,), (3,)]),
        (outer, [(2, 2), (2,)]),
        (tensordot, [(2, 3), (3, 2)]),
        (cross, [(2,), (2,)]),
        (trace, [(2,)]),
        (diag, [(2, 2, 2)]),
        (matrix_power, [(2, 3), 2]),
        (matrix_power, [(2, 2), 0.5]),
        (einsum, ["ij,j", (2, 3), (2,)]),
        (einsum, ["ii", (1, 3)]),
        (einsum, ["i,j", (2,)]),
        (einsum, ["ij", (2,)]),
        (einsum, ["i->j", (2,)]),
        (einsum, ["i->ii", (2,)]),
        (einsum, ["i.", (2,)]),
        (einsum, ["i", [1.0]]),
    ],
)
def test_bad_input_is_named(f, args):
    with pytest.raises((TypeError, ValueError), match=f"^{f.__name__}: "):
        f(*[np.ones(a) if isinstance(a, tuple) else a for a in args])

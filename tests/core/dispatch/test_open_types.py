"""Kernels, containers and tangent spaces for types from outside the package."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose

import rules
from rules import Array, NoTangent, Tangent, fft
from rules.linalg import solve
from rules.testing import check_rule
from tests.support.libraries import host, to
from tests.support.transforms import OBJECTS_BREAK_GRAPHS, TRANSFORMS

C, B = np.array([4.0, 1, 0.5]), np.array([1.0, -2, 3])


@dataclasses.dataclass
class Circulant:
    column: Array


class Boxed:
    def __init__(self, column, label="a"):
        self.column, self.label = column, label


class Opaque(Boxed): ...


rules.register_container(Boxed, lambda x: ([x.column], x.label), lambda label, c: Boxed(*c, label))


@solve.register
def _(A: Circulant | Boxed, b: Array):
    return fft.ifft(fft.fft(b) / fft.fft(A.column)).real


def column_bar():
    dense = scipy.linalg.circulant(C)
    A_bar = -np.outer(np.linalg.solve(dense.T, np.ones(3)), np.linalg.solve(dense, B))
    return [sum(A_bar[(j + k) % 3, j] for j in range(3)) for k in range(3)]


@pytest.mark.parametrize("cls", [Circulant, Boxed])
def test_a_kernel_needs_no_rule(cls, library):
    A, b = cls(to(library, C)), to(library, B)
    x, pullback = rules.rrule(solve, A, b)
    assert_allclose(host(x), scipy.linalg.solve_circulant(C, B))
    for A_bar in pullback(1.0)[1], rules.grad(lambda A: solve(A, b).sum())(A):
        assert type(A_bar) is (Tangent if cls is Circulant else Boxed)
        assert_allclose(host(A_bar.column), column_bar(), atol=1e-14)
    check_rule(solve, cls(C), B, libraries=[library], order=1 if library == "jax" else 2)


@pytest.mark.parametrize("cls", [Circulant, Boxed])
def test_a_kernel_under_compilers(cls):
    def loss(c, b):
        return solve(cls(c), b).sum()

    c = to("torch", C).requires_grad_()
    compiled = torch.compile(loss, fullgraph=not OBJECTS_BREAK_GRAPHS, backend="aot_eager")
    compiled(c, to("torch", B)).backward()
    for bar in c.grad, jax.jit(jax.grad(loss))(C, B):
        assert_allclose(host(bar), column_bar(), atol=1e-14)


def test_an_object_of_unknown_layout_has_no_tangent_but_a_framework_follows_it():
    c = to("torch", C).requires_grad_()
    solve(Opaque(c), to("torch", B)).sum().backward()
    assert_allclose(host(c.grad), column_bar(), atol=1e-14)
    _, A_bar, b_bar = rules.rrule(solve, Opaque(C), B)[1](1.0)
    assert_allclose(b_bar, 1 / C.sum())
    with pytest.raises(NotImplementedError, match="register_container"):
        A_bar + 1


def test_other_types_are_refused_as_before():
    with pytest.raises(rules.NoRuleError, match="solve: the argument 'b' must be a dense array"):
        solve(np.eye(3), Circulant(C))
    assert "solve(Boxed | Circulant, Array)" in rules.registered()[solve]["rrule"]


@dataclasses.dataclass
class Scaled:
    factor: Array


class Special(Scaled): ...


@pytest.mark.parametrize("transform", [rules.grad, torch.func.grad, jax.grad])
def test_the_most_specific_method_wins_and_a_rule_wins_a_tie(transform):
    f = rules.primitive(lambda s, x: None)

    @f.register
    def _(s: Scaled, x: Array):
        return s.factor * x

    def slope(cls):
        x = to({rules.grad: "numpy", jax.grad: "jax"}.get(transform, "torch"), 1.0)
        return float(transform(lambda x: f(cls(2.0), x))(x))

    assert slope(Scaled) == slope(Special) == 2

    @rules.rrule.register(f)
    def _(s: Scaled, x: Array):
        return f(s, x), lambda y_bar: (NoTangent(), NoTangent(), 7 * y_bar)

    assert slope(Scaled) == slope(Special) == 7

    @f.register
    def _(s: Special, x: Array):
        return 3 * x

    assert (slope(Scaled), slope(Special)) == (7, 3)


def test_a_kernel_may_leave_out_a_default():
    @rules.primitive
    def norm(x, p=2):
        return abs(x)

    @norm.register
    def _(x: Scaled):
        return abs(x.factor)

    assert norm(Scaled(-2.0)) == 2 and rules.rrule(norm, Scaled(-2.0))[1](1.0)[1].factor == -1
    with pytest.raises(rules.NoRuleError, match="norm: the kernel for these types takes no 'p'"):
        norm(Scaled(2.0), 3)


class Pair:
    def __init__(self, x):
        self.x = x


class TorchPair(Pair): ...


jax.tree_util.register_pytree_node(Pair, lambda p: ([p.x], None), lambda _, c: Pair(*c))
torch.utils._pytree.register_pytree_node(
    TorchPair, lambda p: ([p.x], None), lambda c, _: TorchPair(*c)
)


@rules.primitive
def cubed(p):
    return p.x**3


@rules.rrule.register(cubed)
def _(p: Pair):
    return cubed(p), lambda y_bar: (NoTangent(), type(p)(3 * p.x**2 * y_bar))


@pytest.mark.parametrize("row", TRANSFORMS, ids=lambda row: f"{row[0]} {row[1]}")
def test_the_frameworks_pytrees_are_containers(row):
    library, name, order, transform = row
    cls = TorchPair if library == "torch" else Pair
    arguments = lambda x: cubed(cls(x)), to(library, B)
    if OBJECTS_BREAK_GRAPHS and "fullgraph" in name:
        with pytest.raises(RuntimeError, match="cannot list"):
            transform(*arguments)
    else:
        assert_allclose(host(transform(*arguments)), 3 * B**2 if order == 1 else 6 * B)


def test_a_partial_carries_its_arrays():
    def solution(a):
        return rules.fixed_point(jax.tree_util.Partial(lambda a, x, b: a * x + b, a), 0.0, 1.0)

    assert jax.grad(solution)(jnp.asarray(0.5)) == pytest.approx(4)


@dataclasses.dataclass
class Diagonal:
    diagonal: Array


class Diagonals(rules.Space):
    def reduce(self, tangent):
        is_dense = isinstance(tangent, Array)
        return Tangent(diagonal=tangent.diagonal()) if is_dense else tangent


@rules.tangent_space.register
def _(A: Diagonal):
    return Diagonals()


@solve.register
def _(A: Diagonal, b: Array):
    return b / A.diagonal


@rules.rrule.register(solve)
def _(A: Diagonal, b: Array):
    x = solve(A, b)

    def pullback(x_bar):
        b_bar = solve(A, x_bar)
        return NoTangent(), rules.Thunk(lambda: -b_bar[:, None] * x), b_bar

    return x, pullback


def test_a_space_projects_a_dense_cotangent(library):
    assert rules.ProjectTo([Diagonal(C)])([np.diag(B)])[0].diagonal.tolist() == B.tolist()
    for _ in range(2):  # The second call finds its rule resolved.
        d_bar = rules.grad(lambda d: solve(Diagonal(d), to(library, B)).sum())(to(library, C))
        assert_allclose(host(d_bar), -B / C**2)

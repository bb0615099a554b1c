"""Host rules that take a whole batch."""

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import rules
from rules import NoTangent, NumpyArray
from rules.testing import check_rule
from tests.support.libraries import host, to

rng = np.random.default_rng(0)


class Framework:
    def __init__(self, name):
        self.library, self.func = ("torch", torch.func) if name == "torch" else ("jax", jax)
        self.finish = jax.jit if name == "jit" else lambda f: f

    def run(self, f, *args):
        return host(self.finish(f)(*[to(self.library, x) for x in args]))


@pytest.fixture(params=["torch", "jit"])
def on(request):
    return Framework(request.param)


@pytest.fixture
def shapes():
    return []


@pytest.fixture
def wave(shapes):
    @rules.primitive(host=True, vectorized=True)
    def wave(a, x):
        shapes.append((np.shape(a), np.shape(x)))
        return a * np.sin(x)

    rules.scalar_rule(wave, lambda y, a, x: y / a, lambda y, a, x: a * rules.base.cos(x))
    return wave


@pytest.fixture
def solve(shapes):
    @rules.primitive(host=True, vectorized=True, result_like=lambda A, b: b)
    def solve(A, b):
        shapes.append((A.shape, b.shape))
        return np.linalg.solve(A, b[..., None])[..., 0]

    @rules.rrule.register(solve)
    def _(A: NumpyArray, b: NumpyArray):
        x = solve(A, b)

        def pullback(x_bar):
            u = np.linalg.solve(A.swapaxes(-1, -2), x_bar[..., None])
            return NoTangent(), -u * x[..., None, :], u[..., 0]

        return x, pullback

    return solve


@pytest.mark.parametrize("name", ["torch", "jax", "jit"])
def test_2000_points_take_one_call(name, wave, shapes):
    on, x = Framework(name), rng.normal(size=2000)
    vmap, grad = on.func.vmap, on.func.grad
    assert_allclose(on.run(vmap(lambda x: wave(2.0, x)), x), 2 * np.sin(x))
    assert_allclose(on.run(vmap(grad(lambda x: wave(2.0, x))), x), 2 * np.cos(x))
    assert_allclose(on.run(grad(lambda x: vmap(lambda x: wave(2.0, x))(x).sum()), x), 2 * np.cos(x))
    assert shapes == [((), (2000,))] * 3


def test_forward_mode_and_second_order(on, wave, shapes):
    x = rng.normal(size=2000)
    for order, expected in (on.func.jacfwd, np.cos(x)), (on.func.hessian, -np.sin(x)):
        assert_allclose(on.run(on.func.vmap(order(lambda x: wave(1.0, x))), x), expected)
    assert len(shapes) < 20 and set(shapes) == {((), (2000,))}


def test_members_of_different_rank_broadcast_as_they_do_alone(on, wave):
    a, x, vmap = rng.normal(size=3), rng.normal(size=(3, 3)), on.func.vmap
    assert_allclose(on.run(vmap(wave), a, x), a[:, None] * np.sin(x))
    assert_allclose(on.run(vmap(lambda a: wave(a, x[0])), a), np.outer(a, np.sin(x[0])))
    assert_allclose(on.run(vmap(on.func.grad(lambda *p: wave(*p).sum())), a, x), np.sin(x).sum(1))
    assert_allclose(on.run(vmap(on.func.jacfwd(wave)), a, x), np.sin(x))


def test_nested_maps_give_each_member_its_own_cotangent(on, solve, shapes):
    As, bs, vmap = rng.normal(size=(4, 2, 2)) + 3 * np.eye(2), rng.normal(size=(2, 3)), on.func.vmap
    slope = on.func.grad(lambda A, b: solve(A, b).sum())
    got = on.run(vmap(vmap(slope, (None, 1)), (0, None)), As, bs)
    expected = [[-np.outer(B.sum(0), B @ b) for b in bs.T] for B in np.linalg.inv(As)]
    assert_allclose(got, expected)
    assert shapes == [((4, 3, 2, 2), (4, 3, 2))]


def test_jacobians_share_one_run_on_the_batch(on, solve, shapes):
    A, bs = rng.normal(size=(2, 2)) + 3 * np.eye(2), rng.normal(size=(3, 2))
    vmap, jacrev, inverse = on.func.vmap, on.func.jacrev, np.linalg.inv(A)
    assert_allclose(on.run(vmap(jacrev(lambda b: solve(A, b))), bs), [inverse] * 3)
    got = on.run(jacrev(vmap(lambda b: solve(A, b))), bs)
    assert_allclose(got.reshape(6, 6), np.kron(np.eye(3), inverse))
    assert shapes == [((3, 2, 2), (3, 2))] * 2


def test_a_run_on_a_batch_is_not_taken_for_one_on_a_part_of_it(wave):
    x = np.array([0.5, 1, 2])
    pulls = jax.jit(jax.vmap(lambda x: jax.vjp(jax.jit(lambda x: wave(1.0, x)), x)[1]))(x)
    for part in slice(None, None, -1), slice(1, None):
        got = jax.vmap(lambda pull: pull(1.0)[0])(jax.tree.map(lambda r, p=part: r[p], pulls))
        assert_allclose(got, np.cos(x[part]))


def test_the_side_of_a_cond_that_some_members_did_not_take():
    f = rules.primitive(np.exp, host=True, vectorized=True)
    rules.scalar_rule(f, lambda y, x: y)
    slope = jax.grad(lambda x: jax.lax.cond(x > 0, f, lambda x: -x, x))
    assert_allclose(jax.jit(jax.vmap(slope))(np.array([-1.0, 1])), [-1, np.e])


def test_a_direct_call_gives_a_number_one_cotangent_per_member(on, wave):
    x = rng.normal(size=3)
    slope = on.func.vmap(lambda x: rules.rrule(wave, 2.0, x)[1](1.0)[1])
    assert_allclose(on.run(slope, x), np.sin(x))


@pytest.mark.parametrize("size", [0, 1])
def test_small_batches_keep_their_dtype(on, wave, size):
    x = np.ones((size, 2), np.float32)
    got = on.run(on.func.vmap(on.func.grad(lambda x: wave(1.0, x).sum())), x)
    assert_allclose(got, np.cos(x), rtol=1e-6, strict=True)


def test_compiled(wave, shapes):
    f = torch.compile(torch.vmap(lambda x: wave(2.0, x)), fullgraph=True, backend="aot_eager")
    x = to("torch", [0.5, 1, 2]).requires_grad_()
    f(x).sum().backward()
    assert_allclose(x.grad, 2 * np.cos([0.5, 1, 2]))
    assert shapes == [((), (3,))]


def test_without_a_batch(wave):
    check_rule(wave, np.array([[1.0], [3]]), np.array([0.5, 2]))


def test_a_kernel_that_loses_the_batch(on):
    total = rules.primitive(np.sum, host=True, vectorized=True, result_like=lambda x: 0.0)
    with pytest.raises(Exception, match=r"sum: .*vectorized=True.*leading axes, here \(3,\)"):
        on.run(on.func.vmap(total), np.ones((3, 2)))


def test_keyword_only_arguments_have_no_batch(on):
    f = rules.primitive(lambda x, *, c: np.polyval(c, x), host=True, vectorized=True)
    x, c = np.array([1.0, 2]), np.array([3.0, 1])
    assert_allclose(on.run(on.func.vmap(lambda x, c: f(x, c=c), (0, None)), x, c), 3 * x + 1)
    with pytest.raises(Exception, match="keyword-only argument 'c' varies"):
        on.run(on.func.vmap(lambda x, c: f(x, c=c)), x, np.stack([c, 2 * c]))


@pytest.mark.parametrize("options", [{"vectorized": True}, {"host": True, "vectorized": "yes"}])
def test_bad_options(options):
    with pytest.raises(TypeError, match="primitive: vectorized"):
        rules.primitive(np.sin, **options)

import pytest
import torch
from torch import func
from torch.autograd import forward_ad

import rules
from rules.base import sin, sqrt
from rules.linalg import cdist, det, norm, slogdet
from tests.support import torch_cases as cases
from tests.support.torch_cases import REAL, close, diagonal, differences, each, random, tensor


@each(REAL)
def test_first_order(f, x):
    J, v = differences(f, x), random(*x.shape, seed=1)
    close(func.jacrev(f)(x), J)
    close(func.jacfwd(f)(x), J)
    close(func.grad(lambda x: f(x).sum())(x), J.reshape(-1, *x.shape).sum(0))
    close(func.jvp(f, (x,), (v,))[1], torch.tensordot(J, v, x.ndim))


@each(REAL)
def test_second_order_in_every_order_of_modes(f, x):
    H = differences(lambda x: cases.grad(f, x), x)

    def total(x):
        return f(x).sum()

    close(func.hessian(total)(x), H)
    close(func.jacfwd(func.jacfwd(total))(x), H)
    close(func.jacrev(func.jacfwd(total))(x), H)
    close(func.jacrev(func.jacrev(total))(x), H)


@each(REAL)
def test_vmap_inside_and_outside_a_derivative(f, x):
    batch = torch.stack([x, 1.25 * x + 0.125], -1)
    expected = torch.stack([cases.grad(f, member) for member in batch.unbind(-1)], -1)
    mapped = func.vmap(f, -1)
    close(mapped(batch), torch.stack([f(member) for member in batch.unbind(-1)]))
    close(func.vmap(func.grad(lambda x: f(x).sum()), -1, -1)(batch), expected)
    close(func.grad(lambda b: mapped(b).sum())(batch), expected)
    close(func.jacfwd(lambda b: mapped(b).sum())(batch), expected)
    close(cases.grad(mapped, batch), expected)


def test_hard_points():
    for transform in func.grad, func.jacfwd:
        bars = transform(cases.hard_points, (0, 1, 2, 3))(*cases.HARD_POINTS)
        for actual, expected in zip(bars, cases.HARD_GRADIENTS):
            close(actual, expected)


def test_third_order_forward():
    x = tensor(0.3)
    close(func.jacfwd(func.jacfwd(func.jacfwd(sin)))(x), -x.cos())


def test_nested_derivatives_keep_their_perturbations_apart():
    def inner(x):
        return func.jvp(lambda y: sin(x * y), (tensor(2.0),), (tensor(1.0),))[1]

    x = tensor(0.3)
    close(func.jacfwd(inner)(x), (2 * x).cos() - 2 * x * (2 * x).sin())


def test_an_unbatched_argument_sums_over_a_nested_batch():
    x, eps = random(2, 3), tensor(0.5)
    f = func.vmap(func.vmap(cases.smooth_abs, (0, None)), (1, None))
    close(cases.grad(lambda eps: f(x, eps), eps), (eps / x.hypot(eps)).sum())


def test_a_batch_of_singular_and_regular_members():
    batch = torch.stack([diagonal(0, 1, 2, 3, 1), diagonal(1, 1, 2, 3, 1)])
    expected = torch.stack([diagonal(6, 0, 0, 0, 0), diagonal(6, 6, 3, 2, 6)])
    close(func.vmap(func.grad(det))(batch), expected)
    close(func.vmap(func.grad(norm))(tensor([[0, 0], [3, 4]])), [[0, 0], [0.6, 0.8]])


def test_vmap_over_one_side_of_cdist():
    x, y = random(3, 2, 4), random(5, 4, seed=1)
    close(func.vmap(cdist, (0, None))(x, y), (x[:, :, None] - y).square().sum(-1).sqrt())


def test_a_named_tuple_survives_vmap():
    close(func.vmap(slogdet)(diagonal(-1, 2)[None]).sign, [-1])


@pytest.mark.parametrize("jacobian", [func.jacrev, func.jacfwd])
@rules.masked()
def test_zero_times_infinity(jacobian):
    close(jacobian(sqrt)(tensor([0, 4])), [[torch.inf, 0], [0, 0.25]])


def test_a_constant_output_has_a_zero_tangent():
    with forward_ad.dual_level():
        outputs = cases.several(forward_ad.make_dual(tensor([0.5]), tensor([1.0])))
        assert forward_ad.unpack_dual(outputs[2]).tangent is None
        close(forward_ad.unpack_dual(outputs[3]).tangent, [0])


def test_forward_ad_under_no_grad():
    with torch.no_grad(), forward_ad.dual_level():
        y = cases.cube(forward_ad.make_dual(tensor(2.0), tensor(1.0)))
        close(forward_ad.unpack_dual(y).tangent, 12)


def test_a_tangent_changed_in_place_leaves_the_input_tangent_alone():
    shifted = rules.primitive(lambda x: x + 1)
    rules.scalar_rule(shifted, lambda y, x: 1)
    _, y_dot = func.jvp(lambda x: shifted(x).mul_(2) + x, (tensor([1.0]),), (tensor([1.0]),))
    close(y_dot, [3])
    with forward_ad.dual_level():
        x = forward_ad.make_dual(tensor([1.0]), tensor([1.0]))
        close(forward_ad.unpack_dual(shifted(x).mul_(2) + x).tangent, [3])


def test_outputs_that_share_a_tangent_can_be_changed_apart():
    f = rules.primitive(lambda x: (x + 1, x + 2))
    rules.frule.register(f)(lambda dots, x: (f(x), (1 * dots[1],) * 2))

    def g(x):
        a, b = f(x)
        return a.mul_(2) + b

    close(func.jvp(g, (tensor([1.0]),), (tensor([1.0]),))[1], [3])


@rules.masked()
def test_linearize_keeps_no_branch_of_the_traced_tangent():
    _, push = func.linearize(sqrt, tensor([0, 4]))
    close(push(tensor([0, 1])), [0, 0.25])


def test_a_missing_frule_is_the_rrule_transposed():
    f = cases.with_rrule(lambda x: 2 * x, lambda x: (2 * x, lambda y_bar: (None, 2 * y_bar)))
    assert func.jacfwd(f)(tensor(1.0)) == 2

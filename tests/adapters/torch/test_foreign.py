"""A derivative through code that torch cannot follow raises, and no other does."""

import ctypes
import math

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.func import hessian, jacfwd, jacrev

import rules
from rules import NoTangent, TorchArray
from tests.support.torch_cases import close, grad, tensor

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop")
X = tensor([0.0, 0.5])
LOST = {"expected_exception": NotImplementedError, "match": "f has no derivative of this order"}


@torch.library.custom_op("test_foreign::times", mutates_args=())
def times(x: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return x * v


@torch.library.custom_op("test_foreign::times_into", mutates_args=["out"])
def times_into(x: torch.Tensor, v: torch.Tensor, out: torch.Tensor) -> None:
    out.copy_(x * v)


times.register_fake(lambda x, v: x * v)
library = torch.library.Library("test_foreign", "FRAGMENT")
library.define("bare(Tensor x, Tensor v) -> Tensor")
library.impl("bare", lambda x, v: x.detach() * v.detach(), "CPU")


def array(x):
    return x.numpy(force=True)


def by_pointer(x, v):
    x, out = x.detach().contiguous(), torch.empty_like(x)
    ctypes.memmove(out.data_ptr(), x.data_ptr(), x.nbytes)
    return out * v


def by_writing(x, v):
    times_into(x, v, out := torch.empty_like(x))
    return out


def unseen(x, v):
    """What the function of a C++ extension looks like from Python."""
    with torch._C.DisableTorchFunction():
        return x.detach() * v.detach()


FOREIGN = {
    "numpy": lambda x, v: torch.from_numpy(array(x) * array(v)),
    "numpy slope": lambda x, v: v * torch.tensor(array(x)),
    "partly numpy": lambda x, v: v * (x + torch.from_numpy(array(x))) / 2,
    "pointer": by_pointer,
    "writing": by_writing,
    "no formula": torch.ops.test_foreign.bare,
    "extension": unseen,
}


def half_square(product, host=False):
    """x²/2, whose rules multiply by the slope as `product(x, v)` does."""

    @rules.primitive(host=host)
    def f(x):
        return x * x / 2

    @rules.rrule.register(f)
    def _(x: TorchArray):
        return f(x), lambda y_bar: (NoTangent(), product(x, y_bar))

    @rules.frule.register(f)
    def _(dots, x: TorchArray):
        return f(x), product(x, dots[1])

    return lambda x: f(x).sum()


def forward_over_backward(f, x):
    with forward_ad.dual_level():
        x = forward_ad.make_dual(x.clone().requires_grad_(), torch.ones_like(x))
        return forward_ad.unpack_dual(torch.autograd.grad(f(x), x)[0]).tangent


@pytest.mark.parametrize("host", [False, True])
@pytest.mark.parametrize("product", FOREIGN.values(), ids=FOREIGN)
def test_a_foreign_pullback_has_one_derivative_only(product, host):
    f = half_square(product, host)
    close(grad(f, X, create_graph=True), X)
    with pytest.raises(**LOST):
        torch.autograd.functional.hessian(f, X)


@pytest.mark.parametrize("name", ["numpy", "numpy slope", "pointer"])
def test_where_the_slope_is_zero_and_in_forward_mode(name):
    f = half_square(FOREIGN[name])
    with pytest.raises(**LOST):
        torch.autograd.functional.hessian(f, 0 * X)
    with pytest.raises(**LOST):
        forward_over_backward(f, X)


def test_a_slope_that_is_kept_in_numpy():
    f = rules.primitive(lambda x: torch.from_numpy(np.sin(array(x))))

    @rules.rrule.register(f)
    def _(x):
        slope = np.cos(array(x))
        return f(x), lambda y_bar: (NoTangent(), torch.from_numpy(slope * array(y_bar)))

    close(grad(f, X), X.cos())
    with pytest.raises(NotImplementedError, match="no derivative of this order"):
        torch.autograd.functional.hessian(lambda x: f(x).sum(), X)


@pytest.mark.parametrize("second", [hessian, lambda f: jacfwd(jacfwd(f))])
@pytest.mark.parametrize("product", [times, lambda x, v: v * (x + times(x, 1 + 0 * x)) / 2])
def test_an_operator_is_no_constant_to_forward_mode(product, second):
    f = half_square(product, host=True)
    close(jacfwd(f)(X), X)
    with pytest.raises(**LOST):
        second(f)(X)
    with pytest.raises(**LOST):
        torch.vmap(second(f))(X[None])


@pytest.mark.parametrize("second", [hessian, lambda f: jacrev(jacrev(f))])
def test_a_detached_cotangent(second):
    f = half_square(lambda x, v: (x * v).detach())
    with pytest.raises(**LOST):
        second(lambda x: f(x) ** 2)(X)


sign = rules.non_differentiable(rules.primitive(lambda x: np.sign(x), host=True))
twice = rules.primitive(lambda x: torch.from_numpy(2 * array(x)))
rules.linear_rule(twice, lambda y_bar, x: twice(y_bar))
ONES = torch.ones_like(X)
FOLLOWED = {
    "mask": lambda x, v: x * v * torch.from_numpy(array(x) > -1),
    "branch": lambda x, v: x * v * ONES if x.max().item() < 9 else v,
    "scale": lambda x, v: (x / (scale := 1 + x.detach().max())) * v * scale,
    "non_differentiable": lambda x, v: x * v * sign(x + 1) * ONES,
    "primitive": lambda x, v: twice(v) * twice(x) * ONES / 4,
}


@pytest.mark.parametrize("product", FOLLOWED.values(), ids=FOLLOWED)
def test_no_false_alarm(product):
    close(torch.autograd.functional.hessian(half_square(product), X), torch.eye(2))
    close(forward_over_backward(half_square(product), X), ONES)


def test_no_false_alarm_for_a_foreign_value_or_a_zero():
    f = rules.primitive(lambda x, k: x * x)

    @rules.rrule.register(f)
    def _(x, k):
        y = times(x.detach(), x.detach()) if x.requires_grad else times(x, x)
        return y, lambda y_bar: (NoTangent(), 2 * x * y_bar, torch.zeros_like(k))

    for second in lambda g, x: hessian(g)(x), torch.autograd.functional.hessian:
        close(second(lambda x: (f(x, x) ** 2).sum(), X), torch.diag(12 * X**2))


def test_no_false_alarm_for_a_kernel_in_numpy():
    f = rules.primitive(lambda x: torch.from_numpy(np.exp(array(x))))
    rules.scalar_rule(f, lambda y, x: y * ONES)
    for second in lambda g, x: hessian(g)(x), torch.autograd.functional.hessian:
        close(second(lambda x: f(x).sum(), X), torch.diag(X.exp()))


def without_rules(kernel):
    f = rules.primitive(lambda x: x * x, host=True)

    @f.register
    def _(x: TorchArray):
        return kernel(x, x)

    return f


@pytest.mark.parametrize(
    "kernel",
    [*FOREIGN.values(), lambda x, v: v * x.new_tensor(math.sqrt((x * x).sum().item()))],
    ids=[*FOREIGN, "item"],
)
def test_a_foreign_kernel_without_rules_has_no_derivative(kernel):
    y = without_rules(kernel)(X.clone().requires_grad_())
    close(y, kernel(X, X))
    with pytest.raises(rules.NoRuleError, match="cannot differentiate its kernel"):
        y.sum().backward()


def test_an_operator_without_rules_has_no_derivative():
    with pytest.raises(rules.NoRuleError, match="cannot differentiate its kernel"):
        jacfwd(without_rules(times))(X)
    with pytest.raises(**LOST):
        hessian(half_square(lambda x, v: without_rules(times)(x + 1) * v))(X)
    close(hessian(lambda x: without_rules(torch.mul)(x).sum())(X), 2 * torch.eye(2))

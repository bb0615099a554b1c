"""What a call reads, keeps or changes beside its arguments gives a right gradient or an error."""

import dataclasses
import functools
import gc
import io
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import rules
from rules import NoTangent, base
from rules.linalg import det, sqrtmh
from tests.support.torch_cases import close, diagonal, grad, jit_trace, tensor

STATE = {}


def scaling(kernel, **options):
    f = rules.primitive(kernel, **options)
    rules.scalar_rule(f, lambda y, x: y / x)
    return f


class Holder:
    def __init__(self, w):
        self.w = w

    def scale(self, x):
        return self.w * x


def through_global(w):
    STATE["w"] = w
    return lambda x: STATE["w"] * x


HIDINGS = {
    "closure": lambda w: lambda x: w * x,
    "global": through_global,
    "default": lambda w: lambda x, *, w=w: w * x,
    "partial": lambda w: functools.partial(lambda w, x: w * x, w),
    "self": lambda w: Holder(w).scale,
}


def dual(f, w):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(w, torch.ones_like(w)))).tangent


SLOPES = {
    "backward": lambda f: grad(f, tensor(2.0)),
    "dual": lambda f: dual(f, tensor(2.0)),
    "func.grad": lambda f: torch.func.grad(f)(tensor(2.0)),
    "func.jacfwd": lambda f: torch.func.jacfwd(f)(tensor(2.0)),
    "vmap": lambda f: torch.vmap(torch.func.grad(f))(tensor([2.0]))[0],
    "NumPy": lambda f: rules.grad(f)(np.array(2.0)),
    "jax.grad": lambda f: jax.grad(f)(2.0),
    "jax.jacfwd": lambda f: jax.jacfwd(f)(2.0),
    "jit of grad": lambda f: jax.jit(jax.grad(f))(2.0),
    "grad of jit": lambda f: jax.grad(jax.jit(f))(2.0),
}


@pytest.mark.parametrize("route", SLOPES)
@pytest.mark.parametrize("hiding", HIDINGS)
def test_a_weight_that_the_kernel_reads_from_outside_is_refused(hiding, route):
    with pytest.raises(TypeError, match="hidden"):
        SLOPES[route](lambda w: scaling(HIDINGS[hiding](w))(3 * w))


@pytest.mark.parametrize("route", ["backward", "func.grad", "jax.grad", "jit of grad"])
def test_a_detached_weight_is_a_constant(route):
    def f(w):
        return scaling(HIDINGS["self"](rules.ignore_derivatives(w * 1)))(3 * w)

    if route == "jit of grad":  # A trace cannot tell that it will stay one.
        with pytest.raises(TypeError, match="hidden"):
            SLOPES[route](f)
    else:
        assert float(SLOPES[route](f)) == pytest.approx(6)


@pytest.mark.parametrize("route", ["backward", "func.grad", "jax.grad", "jit of grad"])
def test_a_kernel_on_constants_keeps_the_gradient_of_what_it_reads(route):
    def f(w):
        three = tensor(3.0) if isinstance(w, torch.Tensor) else jnp.asarray(3.0)
        return scaling(lambda x: w * x)(three)

    try:
        assert float(SLOPES[route](f)) == pytest.approx(3)
    except TypeError as error:
        assert "hidden" in str(error)


@pytest.mark.parametrize("route", SLOPES)
@pytest.mark.parametrize("mode", ["rrule", "frule", "both"])
def test_state_that_changes_after_the_call(mode, route):
    state = {}
    f = rules.primitive(lambda x: state["c"] * x)

    def reverse(x: rules.Numeric):
        c = state["c"]
        return c * x, lambda y_bar: (NoTangent(), c * y_bar)

    def forward(dots, x: rules.Numeric):
        return state["c"] * x, state["c"] * dots[1]

    for name, rule in ("rrule", reverse), ("frule", forward):
        if mode in (name, "both"):
            getattr(rules, name).register(f)(rule)

    def loss(x):
        total = 0
        for state["c"] in 1.0, 10.0:
            total = total + f(x)
        return total

    try:
        assert float(SLOPES[route](loss)) == pytest.approx(11)
    except RuntimeError as error:
        assert "has changed since the call" in str(error)


@pytest.mark.parametrize("route", SLOPES)
def test_lists_and_numpy_operands_are_kept_as_they_were(route):
    def loss(w):
        x, total, buffer, index = base.stack([w, 2 * w]), 0, np.empty(2), [0, 0]
        for value in 1, 0:
            buffer[:], index[:] = 1 + 9 * value, [value, value]
            total = total + base.multiply(x, buffer).sum() + base.getitem(x, index).sum()
        buffer[:], index[:] = 0, [1, 0]
        return total

    assert float(SLOPES[route](loss)) == pytest.approx(33 + 6)


def test_a_kernel_that_changes_its_argument_is_refused():
    with pytest.raises(RuntimeError, match="changed an argument in place"):
        grad(lambda x: scaling(lambda x: x.mul_(2))(x * 1), tensor(3.0))


@pytest.mark.parametrize("route", ["backward", "jax.grad"])
def test_a_numpy_result_is_not_a_constant(route):
    f = rules.primitive(lambda x: np.asarray(float(x) ** 2))
    rules.rrule.register(f)(lambda x: (f(x), lambda y_bar: (NoTangent(), 2 * x * y_bar)))
    assert float(SLOPES[route](f)) == pytest.approx(4)


def test_a_primitive_is_freed_with_the_function_that_defined_it():
    def step(data):
        f = scaling(lambda x: x * data["c"], host=False)
        rules.rrule(f, np.ones(1))
        grad(f, tensor(1.0))
        return weakref.ref(f)

    reference = step({"c": 2.0})
    gc.collect()
    assert reference() is None


straight_through = rules.primitive(lambda x: x.round())
rules.scalar_rule(straight_through, lambda y, x: 1 + 0 * x)


@dataclasses.dataclass(eq=False)
class Model(torch.nn.Module):
    def __post_init__(self):
        super().__init__()

    def forward(self, A):
        return sqrtmh(A).trace() + det(A - A[1, 1] * torch.eye(2)) + straight_through(A[0, 0])


A, A_BAR = diagonal(4, 1), diagonal(0.25 + 1, 0.5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("capture", [lambda m, x: torch.export.export(m, (x,)).module(), jit_trace])
def test_captured_graphs_keep_the_rules(capture):
    program = capture(Model(), diagonal(3, 2) + 0.5)
    close(program(A), Model()(A))
    close(grad(program, A), A_BAR)


def test_an_exported_graph_can_be_saved_and_lowered_for_inference():
    program, file = torch.export.export(Model(), (A + 0.5,)), io.BytesIO()
    torch.export.save(program, file)
    close(torch.export.load(file).module()(A), Model()(A))
    lowered = program.run_decompositions()
    assert "by_rule" not in str(lowered.graph)
    close(lowered.module()(A), Model()(A))

"""Host primitives in eager torch, and under dispatch modes."""

import contextlib
import gc
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import rules
from rules import NoTangent
from rules.backends.torch import operators

X = np.array([0.5, 1.0, 2.0])


def leaf(values=X, **options):
    return torch.tensor(values, requires_grad=True, device="cpu", **options)


class Square:
    """`f(x)` is x². It counts the pullbacks that are alive, which may share a workspace."""

    def __init__(self, workspace=None):
        self.made = []
        self.f = rules.primitive(lambda x: x * x, host=True)

        @rules.rrule.register(self.f)
        def _(x):
            slope = np.multiply(2, x, out=workspace)
            pullback = lambda v: (NoTangent(), slope * v)  # noqa: E731
            self.made.append(weakref.ref(pullback))
            return x * x, pullback

    def alive(self):
        gc.collect(1)
        return sum(ref() is not None for ref in self.made)

    def gradient(self, x):
        return torch.autograd.grad(self.f(self.f(x)).sum(), x)[0]


class Passing(TorchDispatchMode):
    def __torch_dispatch__(self, f, types, args=(), kwargs=None):
        return f(*args, **kwargs or {})


MODES = {
    "none": contextlib.nullcontext,
    "own": Passing,
    "flops": lambda: FlopCounterMode(display=0),
}


@pytest.mark.parametrize("shares", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_a_dispatch_mode_keeps_nothing(mode, shares):
    square, known = Square(np.zeros(3) if shares else None), set(operators._FUNCTIONS)
    with MODES[mode]():
        square.f(leaf().detach()), square.f(leaf())
        assert_allclose(square.gradient(leaf()), 4 * X**3)
    assert len(square.made) == 3 + shares
    assert square.alive() == 0 and set(operators._FUNCTIONS) == known


def test_fake_tensors_run_and_keep_nothing():
    square, known = Square(), set(operators._FUNCTIONS)
    with FakeTensorMode():
        assert square.gradient(leaf([1.0, 2])).shape == (2,)
    assert not square.made and set(operators._FUNCTIONS) == known


@pytest.mark.parametrize("tracing_mode", ["real", "fake"])
def test_make_fx_keeps_no_run(tracing_mode):
    square = Square()
    graph = make_fx(lambda x: square.gradient(x), tracing_mode=tracing_mode)(leaf())
    gc.collect()
    assert square.alive() == 0
    assert_allclose(graph(2 * leaf().detach()), 32 * X**3)


def test_export_keeps_no_run():
    square = Square()

    class Model(torch.nn.Module):
        def forward(self, x):
            return square.f(x)

    program = torch.export.export(Model(), (leaf(),)).module()
    assert square.alive() == 0
    assert_allclose(program(2 * leaf().detach()), 4 * X**2)
    assert square.alive() == 0


def test_a_backward_pass_that_fails_can_be_tried_again():
    f, errors = rules.primitive(np.exp, host=True), [KeyError("in the pullback")]

    @rules.rrule.register(f)
    def _(x):
        def pullback(v):
            if errors:
                raise errors.pop()
            return NoTangent(), v * np.exp(x)

        return np.exp(x), pullback

    y = f(x := leaf()).sum()
    with pytest.raises(KeyError, match="in the pullback"):
        y.backward()
    y.backward()
    assert_allclose(x.grad, np.exp(X))
    with pytest.raises(RuntimeError, match="a second time"):
        f(x).backward(x.grad), (y := f(x)).backward(x.grad), y.backward(x.grad)


@pytest.mark.parametrize("library", ["torch", "numpy"])
def test_a_pullback_gets_a_cotangent_of_its_own_in_c_order(library):
    f = rules.primitive(lambda x: 2 * x, host=True)

    @rules.rrule.register(f)
    def _(x):
        def pullback(v):
            assert v.flags.c_contiguous and (library == "numpy" or x.flags.c_contiguous)
            return NoTangent(), np.multiply(2, v, out=v)

        return 2 * x, pullback

    def loss(x):
        return ((f(x.T) + x.T).sum(0) * (leaf().detach() if library == "torch" else X)).sum()

    x = np.ones((3, 2))
    bar = (
        rules.grad(loss)(x) if library == "numpy" else torch.autograd.grad(loss(x := leaf(x)), x)[0]
    )
    assert_allclose(bar, np.outer(3 * X, [1, 1]))


def test_lazy_conjugates_negations_and_zeros():
    square, z = Square(), X + 1j
    x = leaf(z)
    assert_allclose(square.f(x.conj()).detach(), z.conj() ** 2)
    assert_allclose(square.f(x.conj().imag).detach(), np.ones(3))
    x = leaf()
    assert not torch.autograd.grad(square.f(x).sgn().sum(), x)[0].any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_rule_in_another_precision_than_was_declared(dtype):
    f = rules.primitive(lambda x: np.float64(x) ** 2, host=True)

    @rules.rrule.register(f)
    def _(x):
        def pullback(v):
            assert v.dtype == np.float64
            return NoTangent(), 2 * v * x

        return f(x), pullback

    y = f(x := leaf(dtype=dtype))
    y.sum().backward()
    assert y.dtype == dtype and x.grad.tolist() == [*2 * X]


def test_scalar_integer_and_unused_results():
    def kernel(x):
        return {"total": float(x.sum()), "best": x.argmax(), "double": 2 * x}

    like = lambda x: {"double": x, "best": 0, "total": 0.0}  # noqa: E731
    f = rules.primitive(kernel, host=True, result_like=like)
    rules.rrule.register(f)(
        lambda x: (kernel(x), lambda v: (NoTangent(), 0 * x + v["total"] + 2 * v["double"]))
    )
    y = f(x := leaf(dtype=torch.float32))
    assert (y["total"].dtype, y["best"].item(), y["best"].requires_grad) == (x.dtype, 2, False)
    y["total"].backward(retain_graph=True)
    y["double"].mul_(5).sum().backward()
    assert x.grad.tolist() == [11] * 3


@pytest.mark.parametrize("kernel", [np.sum, lambda x: (x, x), lambda x: 1j * x])
def test_the_rules_result_is_checked(kernel):
    f = rules.primitive(np.sin, host=True)
    rules.rrule.register(f)(lambda x: (kernel(x), lambda v: (NoTangent(), v)))
    with pytest.raises(ValueError, match="result_like"):
        f(leaf())
    assert torch.is_grad_enabled()


def test_a_hidden_tensor_and_a_changed_argument_are_refused():
    w = leaf()
    f = rules.primitive(lambda x: x * w.numpy(), host=True)
    rules.scalar_rule(f, lambda y, x: y / x)
    with pytest.raises(RuntimeError, match="requires grad"):
        f(leaf())
    y = Square().f(x := 1 * leaf())
    x += 1
    with pytest.raises(RuntimeError, match="inplace operation"):
        y.sum().backward()


def test_containers_defaults_and_keywords():
    def kernel(p, power=2, *, scale):
        return scale * p["a"] * p["b"][0] ** power

    f = rules.primitive(kernel, host=True, result_like=lambda p, *_, **__: p["a"])

    @rules.rrule.register(f)
    def _(p, power=2, *, scale):
        y, a, b = kernel(p, power, scale=scale), p["a"], p["b"][0]
        return y, lambda v: (NoTangent(), {"b": [v * power * y / b], "a": v * y / a}, NoTangent())

    a, b = leaf(), leaf(3.0, dtype=torch.float32)
    f({"a": a, "b": [b]}, scale=leaf(5.0).detach()).sum().backward()
    assert_allclose(a.grad, 45)
    assert_allclose(b.grad, 30 * X.sum())
    with pytest.raises(TypeError, match="keyword-only argument 'scale'"):
        f({"a": a, "b": [b]}, scale=b).sum().backward()


def test_an_rrule_that_declines_leaves_the_frule():
    f = rules.primitive(lambda x: x * x, host=True)
    rules.frule.register(f)(lambda dots, x: (f(x), 2 * x * dots[1]))
    rules.rrule.register(f)(lambda x: NotImplemented)
    f(x := leaf()).sum().backward()
    assert_allclose(x.grad, 2 * X)

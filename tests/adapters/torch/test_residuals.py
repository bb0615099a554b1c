"""Autograd owns what a pullback keeps, however the rule's author wrote it."""

import functools
import gc
import types

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.checkpoint import checkpoint

from rules import NoTangent
from rules.base import exp, pow, sin
from rules.linalg import cdist, det, norm, slogdet
from tests.support import torch_cases as cases
from tests.support.torch_cases import REAL, close, differences, each, random, tensor


def _nested(y):
    def times(y_bar):
        return y_bar * y

    return lambda y_bar: (NoTangent(), times(y_bar))


def _recursive(y):
    def pullback(y_bar, again=True):
        return pullback(y_bar, False) if again else (NoTangent(), y_bar * y)

    return pullback


def _holding(held, read):
    return lambda y_bar: (NoTangent(), y_bar * read(held))


def _with_attribute(y):
    def holder():
        pass

    holder.y = y
    return _holding(holder, lambda f: f.y)


PULLBACKS = {
    "cell": lambda y: lambda y_bar: (NoTangent(), y_bar * y),
    "default": lambda y: lambda y_bar, y=y: (NoTangent(), y_bar * y),
    "keyword default": lambda y: lambda y_bar, *, y=y: (NoTangent(), y_bar * y),
    "nested function": _nested,
    "containers": lambda y: _holding({"y": [(y,)]}, lambda held: held["y"][0][0]),
    "partial": lambda y: functools.partial(lambda y, y_bar: (NoTangent(), y_bar * y), y),
    "view": lambda y: _holding(y[None], lambda held: held[0]),
    "object": lambda y: _holding(types.SimpleNamespace(y=y), lambda held: held.y),
    "method": lambda y: _holding(y.clone, lambda held: held()),
    "attribute": _with_attribute,
}


def exp_with(make_pullback):
    def rule(x):
        y = x.exp()
        return y, make_pullback(y)

    return cases.with_rrule(lambda x: x.exp(), rule)


FUNCTIONS = {name: exp_with(make) for name, make in PULLBACKS.items()} | {
    "sin": sin,
    "exp": exp,
    "pow": lambda x: pow(x, 3),
    "norm": norm,
    "cdist": lambda x: cdist(x, x),
    "det": det,
    "slogdet": lambda x: slogdet(x).logabsdet,
    "intermediate": cases.cube,
}
each_function = pytest.mark.parametrize("f", FUNCTIONS.values(), ids=FUNCTIONS)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def watch(x):
    return StorageWeakRef(x.untyped_storage())


@each_function
@pytest.mark.parametrize("backward", [True, False])
def test_residuals_are_freed_without_the_collector(no_collector, f, backward):
    x = 1 * random(5, 5).requires_grad_()
    y = f(x)
    loss, watched = y.sum(), [watch(x), watch(y)]
    del x, y
    if backward:
        loss.backward()
    else:
        del loss
    assert all(storage.expired() for storage in watched)


@pytest.mark.parametrize("f", [exp, cases.flat_double])
def test_an_input_that_the_pullback_does_not_read_is_not_kept(no_collector, f):
    x = 1 * random(3).requires_grad_()
    y, watched = f(x), watch(x)
    del x
    assert y.requires_grad and watched.expired()


@each_function
@pytest.mark.parametrize("target", ["input", "output"])
def test_a_change_in_place_raises_or_does_no_harm(f, target):
    leaf = random(5, 5).requires_grad_()
    x = 1 * leaf
    y = f(x)
    loss = y.sum()
    (x if target == "input" else y).detach().add_(1)
    try:
        loss.backward()
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
    else:
        close(leaf.grad, differences(lambda x: f(x).sum(), leaf.detach(), h=1e-4))


def test_a_constant_power_does_not_keep_its_result(no_collector):
    y = pow(tensor([4.0], True), 2.5)
    loss, watched = y.sum(), watch(y)
    del y
    assert loss.requires_grad and watched.expired()


def test_changing_a_saved_tensor_raises():
    x = 1 * tensor([1.0], True)
    sine, exponential = sin(x), exp(x)
    x.add_(1)
    exponential.add_(1)
    for y in sine, exponential:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.backward()


@pytest.mark.parametrize("make", [*PULLBACKS.values(), _recursive], ids=[*PULLBACKS, "recursive"])
def test_second_order_however_the_residual_is_held(make):
    x = tensor(0.5)
    close(torch.autograd.functional.hessian(exp_with(make), x), x.exp())


def test_saved_tensor_hooks_see_the_residuals():
    x = tensor([1.0], True)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach(), torch.zeros_like):
        y = sin(x)
    close(torch.autograd.grad(y, x)[0], [1])


@pytest.mark.parametrize("reentrant", [False, True])
@each(REAL)
def test_checkpointing(f, x, reentrant):
    leaf = x.clone().requires_grad_()
    checkpoint(f, leaf, use_reentrant=reentrant).sum().backward()
    close(leaf.grad, differences(lambda x: f(x).sum(), x))


@each_function
def test_checkpointing_keeps_no_residual(no_collector, f):
    watched = []

    def block(leaf):
        x = 1 * leaf
        y = f(x)
        watched.extend([watch(x), watch(y)])
        return y.sum()

    loss = checkpoint(block, random(5, 5).requires_grad_(), use_reentrant=False)
    assert loss.requires_grad and all(storage.expired() for storage in watched)


def test_second_order_through_a_checkpoint():
    def f(x):
        return checkpoint(lambda x: cases.cube(x) + exp(x), x, use_reentrant=False)

    close(torch.autograd.functional.hessian(f, tensor(0.5)), 3 + tensor(0.5).exp())

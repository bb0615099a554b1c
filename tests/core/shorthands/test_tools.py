"""Opting out, leaving a derivative out, constants and the debug mode."""

import jax
import numpy as np
import pytest
import torch

import adapters.torch
import rules
from rules import NoTangent, Numeric, TorchArray, ignore_derivatives, not_implemented
from rules.base import log, sqrt
from tests.support.kinds import apply
from tests.support.libraries import ROUTES, gradient, host, to

ONE = np.ones(1)


@pytest.mark.parametrize("define", [rules.primitive, adapters.torch.wrap])
def test_opting_out_leaves_the_function_to_the_framework(define):
    f = define(lambda x, k: k * x)
    rules.scalar_rule(f, lambda y, x, k: 100.0, None)
    rules.opt_out(f, TorchArray)
    assert gradient("autograd", f, ONE, 3) == 3 and gradient("jit", f, ONE, 3) == 100
    assert not rules.has_rrule(f, torch.ones(1), 3) and not rules.has_frule(f, torch.ones(1), 3)
    with pytest.raises(rules.NoRuleError):
        rules.rrule(f, torch.ones(1), 3)

    @rules.rrule.register(f)
    def _(x: TorchArray, k: float):
        return k * x, lambda y_bar: (NoTangent(), 7 * y_bar, NoTangent())

    assert gradient("autograd", f, ONE, 3.0) == 7


@rules.primitive
def power(x, n):
    return x**n


@rules.rrule.register(power)
def _(x: Numeric, n: Numeric):
    return x**n, lambda v: (NoTangent(), v * n * x ** (n - 1), not_implemented("no time"))


@pytest.mark.parametrize("route", ROUTES)
def test_a_missing_cotangent_raises_only_when_used(route):
    assert gradient(route, power, ONE, 2 * ONE) == 2
    with pytest.raises(NotImplementedError, match="no time"):
        gradient(route, power, ONE, 2 * ONE, wrt=1)


@pytest.mark.parametrize("route", ROUTES)
def test_ignore_derivatives(route):
    def f(x):
        return x * ignore_derivatives({"a": x})["a"] * ignore_derivatives(lambda: 2 * x)

    assert gradient(route, apply, f, 3 * ONE, wrt=1) == 18


@rules.primitive
def naive_abs(x):
    return abs(x)


@rules.rrule.register(naive_abs)
def _(x: Numeric):
    return abs(x), lambda y_bar: (NoTangent(), rules.Thunk(lambda: y_bar * x / abs(x)))


@rules.frule.register(naive_abs)
def _(dots, x: Numeric):
    return abs(x), dots[1] * x / abs(x)


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_debug_names_the_first_rule_that_makes_a_nan(route):
    def chain(x):
        return sqrt(1 + naive_abs(log(x)))

    error = RuntimeError if route == "jit" else FloatingPointError
    with rules.debug():
        assert np.isfinite(gradient(route, apply, chain, 2 * ONE, wrt=1))
        assert np.isnan(gradient(route, apply, chain, np.nan * ONE, wrt=1))
        with pytest.raises(error, match="naive_abs: the pullback turned finite input into NaN"):
            gradient(route, apply, chain, ONE, wrt=1)
        with pytest.raises(error, match="log: the rrule"):
            gradient(route, log, -ONE)
    assert np.isnan(gradient(route, apply, chain, ONE, wrt=1))


@pytest.mark.parametrize(("framework", "library"), [(torch.func, "torch"), (jax, "jax")])
def test_debug_in_forward_mode(framework, library):
    x = to(library, [0.0, 1.0])
    with (
        rules.debug(),
        pytest.raises((FloatingPointError, RuntimeError), match="naive_abs: the frule"),
    ):
        host(framework.jacfwd(naive_abs)(x))

"""The checker passes right rules, and names each planted fault."""

import math

import numpy as np
import pytest

import rules
from rules import NoTangent, Numeric
from rules.testing import check_frule, check_rrule, check_rule
from tests.support.libraries import to

REAL = np.array([[0.3, -1.2], [0.8, 1.7]])
COMPLEX = REAL + 1j * REAL.T[::-1]


def cube(pull=None, push=None, primal=lambda x: x**3):
    """x³, with a fault in whichever part is given."""
    f = rules.primitive(lambda x: x**3)
    pull = pull or (lambda x, y_bar: y_bar * 3 * (x * x).conj())
    push = push or (lambda x, x_dot: x_dot * 3 * x * x)

    @rules.rrule.register(f)
    def _(x: Numeric):
        return primal(x), lambda y_bar: (NoTangent(), pull(x, y_bar))

    @rules.frule.register(f)
    def _(dots, x: Numeric):
        return primal(x), push(x, dots[1])

    return f


@pytest.mark.parametrize("x", [REAL, COMPLEX, REAL.astype("float32")])
def test_a_right_rule_passes_everywhere(x):
    assert check_rule(cube(), x, libraries="all", order=2) is None


def in_place(x, y_bar):
    y_bar *= 3 * x * x
    return y_bar


def one_entry_off(x, y_bar):
    return y_bar * 3 * x * x + np.array([[0, 0], [1e-4, 0]]) * y_bar


FAULTS = {
    "missing conjugate": (COMPLEX, {"pull": lambda x, y_bar: y_bar * 3 * x * x}),
    "wrong sign": (REAL, {"push": lambda x, x_dot: -3 * x * x * x_dot}),
    "stray factor of 0.666": (REAL, {"pull": lambda x, y_bar: y_bar * 2 * x * x}),
    "ignores its cotangent": (REAL, {"pull": lambda x, y_bar: 3 * x * x}),
    "missing transpose": (REAL, {"pull": lambda x, y_bar: (y_bar * 3 * x * x).T}),
    "NoTangent": (REAL, {"pull": lambda x, y_bar: NoTangent()}),
    "divides by zero": (REAL, {"pull": lambda x, y_bar: y_bar / (x - x)}),
    "mutated its cotangent": (REAL, {"pull": in_place}),
    "primal value": (REAL, {"primal": lambda x: x**3 + 1e-3}),
    "primal has dtype": (REAL, {"primal": lambda x: (x**3).astype("float32")}),
    "shape": (REAL, {"pull": lambda x, y_bar: (y_bar * 3 * x * x).ravel()}),
    r"argument 0 \('x'\) is wrong at entry \[1, 0\]": (REAL, {"pull": one_entry_off}),
    "cotangent.*float64.*\n.*widened dtype": (
        REAL.astype("float32"),
        {"pull": lambda x, y_bar: y_bar * np.float64(3) * x * x},
    ),
    "frule.*float64.*\n.*widened dtype": (
        REAL.astype("float32"),
        {"push": lambda x, x_dot: x_dot * np.float64(3) * x * x},
    ),
    "adjoint": (REAL, {"pull": lambda x, y_bar: y_bar * 3.00000002 * x * x}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_planted_fault(message):
    x, fault = FAULTS[message]
    with pytest.raises(AssertionError, match=message):
        check_rule(cube(**fault), x.copy())


def test_the_report_shows_both_values():
    with pytest.raises(AssertionError, match=r"rule: -?\d.*\n.*finite differences: -?\d"):
        check_rule(cube(pull=one_entry_off), REAL)


def test_each_mode_is_checked_alone():
    bad_push, bad_pull = cube(push=lambda x, v: v), cube(pull=lambda x, v: v)
    check_rrule(bad_push, REAL)
    check_frule(bad_pull, REAL)
    for check, f in ((check_frule, bad_push), (check_rrule, bad_pull)):
        with pytest.raises(AssertionError):
            check(f, REAL)


def test_a_pullback_that_works_once():
    f = rules.primitive(lambda x: x**3)

    @rules.rrule.register(f)
    def _(x: Numeric):
        slope = 3 * x * x

        def pullback(y_bar):
            return NoTangent(), np.multiply(slope, y_bar, out=slope).copy()

        return f(x), pullback

    with pytest.raises(AssertionError, match="called again"):
        check_rrule(f, REAL)


def test_a_fault_on_one_library():
    f = cube()

    @rules.rrule.register(f)
    def _(x: rules.TorchArray):
        return f(x), lambda y_bar: (NoTangent(), y_bar)

    check_rule(f, REAL)
    with pytest.raises(AssertionError, match="on torch"):
        check_rule(f, REAL, libraries="all")


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_fault_at_second_order_alone(framework):
    from rules.backends import detach

    f, x = cube(pull=lambda x, y_bar: y_bar * 3 * x * detach(x)), to(framework, REAL)
    check_rule(f, x)
    with pytest.raises(AssertionError, match="second derivative"):
        check_rule(f, x, order=2)


@pytest.mark.parametrize("x", [1e-7, 0.5, 1e9, np.array([1e-3, 2.0, 50.0])])
def test_the_step_adapts_to_the_domain(x):
    check_rule(rules.base.log, x)
    wrong = rules.primitive(lambda x: np.log(x))
    rules.scalar_rule(wrong, lambda y, x: 1.001 / x)
    with pytest.raises(AssertionError, match="stray factor"):
        check_rule(wrong, x)


def test_an_invariant_ignores_a_free_sign():
    """The sign jumps about, as that of an eigenvector may."""

    def sign(x):
        return math.copysign(1, math.sin(1e13 * x.sum()))

    f = rules.primitive(lambda x: sign(x) * x**3)
    rules.scalar_rule(f, lambda y, x: 3 * y / x)
    check_rule(f, REAL, invariant=lambda y: y * y)
    with pytest.raises(AssertionError):
        check_rule(f, REAL)
    rules.scalar_rule(f, lambda y, x: 2 * y / x)
    with pytest.raises(AssertionError, match="stray factor"):
        check_rule(f, REAL, invariant=lambda y: y * y)


def test_wrt_leaves_an_argument_alone():
    f = rules.primitive(lambda x, c: c * x)
    rules.scalar_rule(f, lambda y, x, c: c, None)
    check_rule(f, REAL, 2.0, wrt=[0])
    with pytest.raises(AssertionError, match="argument 1"):
        check_rule(f, REAL, 2.0)


def test_bad_options():
    with pytest.raises(ValueError, match="order"):
        check_rule(rules.base.sin, REAL, order=3)
    with pytest.raises(ValueError, match="libraries"):
        check_rule(rules.base.sin, REAL, libraries=["cupy"])
    with pytest.raises(rules.NoRuleError):
        check_rule(lambda x: x, REAL)

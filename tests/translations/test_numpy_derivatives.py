"""The derivatives of NumPy's functions under `grad`, beside differences of NumPy's own values."""

import pkgutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adapters.numpy
import rules
from rules.authoring import is_zero
from rules.core.dispatch.tables import lookup
from rules.core.values.arguments import is_floating
from rules.core.values.trees import atoms, map_leaves
from tests.support.calls import CONVENIENCES, Operand, Refused, operand
from tests.support.numpy_calls import NUMPY_CALLS

FUNCTIONS = {}
for module, table in [("numpy", CONVENIENCES), *NUMPY_CALLS]:
    for names, calls in table.items():
        for name in names.split():
            if f := getattr(pkgutil.resolve_name(module), name, None):
                is_method = isinstance(owner := getattr(f, "__self__", None), np.ufunc)
                key = f"{owner.__name__}.{name}" if is_method else name
                FUNCTIONS.setdefault(key, (f, []))[1].extend(calls)
FUNCTIONS["arange"] = adapters.numpy.arange, FUNCTIONS["arange"][1]  # NumPy's finds no tracer.

REAL_ONLY = "fmax fmin nanmax nanmin nanmedian ptp interp histogram histogram_bin_edges"
REAL_ONLY += " histogram2d histogramdd unique_values maximum minimum arange"
"""Given complex numbers, NumPy compares them, drops imaginary parts, or orders them by hash."""


def is_operand(x):
    return type(x) is Operand


def along_a_line(f, call, dtype):
    """A real loss of f's results, as a function of one number that moves every operand."""
    args, kwargs = (call[:-1], call[-1]) if type(call[-1]) is dict else (call[:], {})

    def loss(t):
        seeds = iter(range(5, 99))

        def moved(x):
            return x.of(dtype) + t * operand(*x.entries.shape, seed=next(seeds)).of(dtype)

        total = 0 * t
        for y in atoms(f(*map_leaves(moved, args, is_operand), **kwargs)):
            if hasattr(y, "dtype") and y.dtype.kind in "fc":
                z = y * operand(*y.shape).entries
                total = total + np.sum(z.real + z.imag**2)
        return total

    return loss


DIFFERENTIABLE = [name for name, (f, _) in FUNCTIONS.items() if lookup(f).body]


@pytest.mark.sweep(one_in=6)
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_both_modes_and_second_order(name):
    f, calls = FUNCTIONS[name]
    for dtype in ["float64", "complex128"][: 1 if name.split(".")[0] in REAL_ONLY.split() else 2]:
        for number, call in enumerate(calls):
            if (name, number) == ("split", 2):  # An uneven division, for `array_split`.
                continue
            if type(call) is Refused or "float32" in str(call[-1]):
                continue
            loss, h, note = along_a_line(f, call, dtype), 1e-4, f"call {number} in {dtype}"
            try:
                ys = np.array([loss(k * h) for k in range(-2, 3)])
            except (TypeError, np.exceptions.ComplexWarning):
                assert dtype == "complex128"
                continue
            slope = ys @ [1, -8, 0, 8, -1] / (12 * h)
            curvature = ys @ [-1, 16, -30, 16, -1] / (12 * h * h)
            size = abs(ys[2]) + abs(slope) + 1
            first = [*rules.value_and_grad(loss)(0.0), *rules.jvp(loss, (0.0,), (1.0,))]
            assert_allclose(first, [ys[2], slope] * 2, rtol=0, atol=1e-9 * size, err_msg=note)
            second = [rules.hessian(loss)(0.0), rules.grad(rules.grad(loss))(0.0)]
            assert_allclose(second, curvature, rtol=1e-6, atol=1e-5 * size, err_msg=note)


@pytest.mark.sweep(one_in=6)
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_direct_rule_agrees_with_the_tracer(name):
    f, (call, *_) = FUNCTIONS[name]
    places = [i for i, x in enumerate(call) if is_operand(x) or type(x) is list]
    args = map_leaves(lambda x: x.of("float64"), call, is_operand)
    y, pullback = rules.rrule(f, *args)
    y_bar = map_leaves(lambda z: operand(*z.shape).of(z.dtype.name), y, is_floating)

    def loss(x, i):
        ys = atoms(f(*args[:i], x, *args[i + 1 :]))
        return sum(np.sum(z * np.conj(w)).real for z, w in zip(ys, atoms(y_bar)) if is_floating(w))

    for i in places:
        expected = rules.grad(loss)(args[i], i) if any(map(is_floating, atoms(args[i]))) else []
        for a, b in zip(atoms(rules.unthunk(pullback(y_bar)[i + 1])), atoms(expected)):
            assert_allclose(0 if is_zero(a) else a, b, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name not in DIFFERENTIABLE])
def test_a_discrete_result_is_numpys(name):
    f, (call, *_) = FUNCTIONS[name]

    def result(t):
        return f(*map_leaves(lambda x: x.of("float64") * t, call, is_operand))

    def loss(t):
        y = result(t)
        np.testing.assert_equal(rules.ignore_derivatives(y), result(1.0))
        return 3 * t + (y.sum() if name == "spacing" else 0)

    assert rules.grad(loss)(1.0) == 3

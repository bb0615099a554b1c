import itertools

import mpmath
import numpy as np
import pytest
import scipy.linalg
import torch

import rules
from rules import base
from rules.linalg.hermitian_functions import expmh, funmh, logmh, powmh, sqrtmh
from rules.testing import check_rule
from tests.libraries import gradient, host, to
from tests.samples.table import values

E, G = (M + M.T for M in (values(5, 5).real, values(5, 5, seed=1).real))


@rules.primitive
def cancelling(x):
    return rules.namespace(x).exp(x) - 1


@rules.rrule.register(cancelling)
def _(x: rules.Array):
    return cancelling(x), lambda y_bar: (rules.NoTangent(), y_bar * base.exp(x))


@rules.primitive
def phase(x):
    return rules.namespace(x).exp(1j * x)


@rules.frule.register(phase)
def _(dots, x: rules.Array):
    return phase(x), 1j * dots[1] * base.exp(1j * x)


def differences(f, w, order):
    """All the divided differences of that order, with equal points moved 1e-30 apart."""
    table = np.zeros((len(w),) * (order + 1))
    with mpmath.workdps(100):
        for index in itertools.combinations_with_replacement(range(len(w)), order + 1):
            xs = [float(w[i]) + k * mpmath.mpf(1e-30) for k, i in enumerate(index)]
            value = sum(f(x) / mpmath.fprod(x - y for y in xs if y != x) for x in xs)
            table[tuple(zip(*itertools.permutations(index)))] = float(value)
    return table


def error(got, want):
    return np.abs(host(got) - want).max() / np.abs(want).max()


# The function, its exact form, a centre, the unit of the gaps about it, and two more eigenvalues.
SPECTRA = {
    "sqrt": (sqrtmh, mpmath.sqrt, 1e-6, 1e-6, [1.04e-6, 3e-6]),
    "log": (logmh, mpmath.log, 1, 1, [1.04, 3]),
    "exp": (expmh, mpmath.exp, 0, 1, [0.08, -2]),
    "inverse": (lambda A: powmh(A, -1), lambda x: 1 / x, 1, 1, [-1, 3]),
    "step between nodes": (lambda A: funmh(A, base.tanh), mpmath.tanh, 1, 1, [900, -900]),
    "kink": (lambda A: funmh(A, base.abs), abs, 2e-15, 2e-15, [-1e-15, -2e-15]),
    "a user's": (lambda A: funmh(A, cancelling), mpmath.expm1, 0, 1, [1e-9, 2e-3]),
}


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize(
    ("dtype", "first", "second"), [("float64", 1e-13, 1e-10), ("float32", 2e-6, 3e-5)]
)
def test_two_orders_at_every_gap(name, dtype, first, second):
    f, exact, centre, unit, others = SPECTRA[name]
    gaps = unit * np.array([0, 1e-15, 1e-13, 1e-10, 1e-7, *np.logspace(-5, 0, 11)])
    w = np.array([[centre, centre + gap, centre + 0.3 * gap, *others] for gap in gaps], dtype)
    A = torch.diag_embed(to("torch", w)).requires_grad_()
    (A_bar,) = torch.autograd.grad((f(A) * to("torch", E, dtype)).sum(), A, create_graph=True)
    (curved,) = torch.autograd.grad((A_bar * to("torch", G, dtype)).sum(), A)
    for i in range(len(gaps)):
        half = np.einsum("ikj,ik,kj->ij", differences(exact, w[i], 2), E, G)
        assert error(A_bar[i], differences(exact, w[i], 1) * E) < first
        assert error(curved[i], half + half.T) < second


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_close_eigenvalues_in_a_rotated_basis(route):
    Q = np.linalg.qr(values(5, 5))[0]
    A = (Q * [1, 1, 1 + 1e-13, 1 + 1e-8, 2]) @ Q.conj().T
    want = scipy.linalg.expm_frechet(A, E)[1]
    assert error(gradient(route, expmh, A, y_bar=E), want) < 1e-13


def test_the_exponent_at_repeated_eigenvalues():
    check_rule(powmh, np.diag([2.0, 2, 3]), np.array([0.3, -1.2]), libraries=["torch"], order=2)
    want = 2 * 2**0.3 * np.log(2)
    assert gradient("numpy", powmh, 2 * np.eye(2), 0.3, wrt=1) == pytest.approx(want)


def test_a_complex_function_of_a_real_matrix():
    assert error(funmh(E, phase), scipy.linalg.expm(1j * E)) < 1e-13
    check_rule(funmh, np.diag([1.0, 1, 2]), phase, libraries=["torch"], order=2)


def test_a_semidefinite_matrix_has_a_root(library):
    root = sqrtmh(to(library, np.diag([-1e-17, 4.0])))
    assert host(root).tolist() == [[0, 0], [0, 2]]


@pytest.mark.parametrize(("f", "w"), [(sqrtmh, [0.0, 1]), (sqrtmh, [-1.0, 1]), (logmh, [-1.0, -1])])
def test_no_finite_gradient_where_there_is_none(f, w):
    y_bar = np.stack([np.ones((2, 2)), np.zeros((2, 2))])
    live, idle = gradient("numpy", f, np.stack([np.diag(w)] * 2), y_bar=y_bar)
    assert not np.isfinite(live[0, 0])
    assert not idle.any()


def test_a_third_derivative_raises():
    def f(t):
        return expmh(t * torch.eye(2)).sum()

    with pytest.raises(NotImplementedError, match="third derivative"):
        torch.func.grad(torch.func.grad(torch.func.grad(f)))(torch.tensor(1.0))


def test_bad_input():
    with pytest.raises(ValueError, match="logmh: expected a square"):
        logmh(np.ones((2, 3)))
    with pytest.raises(rules.NoRuleError, match=r"funmh: .* has a rule"):
        funmh(E, lambda x: x)
    with pytest.raises(ValueError, match="funmh: f must be elementwise"):
        funmh(E, base.sum)
    with pytest.raises(ValueError, match="powmh: p of shape"):
        powmh(np.ones((2, 1, 1)), np.ones(3))


def test_compiled_at_the_identity():
    A = torch.eye(3, requires_grad=True)
    torch.compile(lambda A: sqrtmh(A).sum(), fullgraph=True, backend="aot_eager")(A).backward()
    assert error(A.grad, np.full((3, 3), 0.5)) < 1e-6

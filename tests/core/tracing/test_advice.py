"""Each error's advice works: a program raises, and is right once it is changed as it is told."""

import dataclasses
import math

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.sparse
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import adapters.numpy
import adapters.scipy
import rules
from rules import grad

X, A = np.array([0.5, 1.5, 2.0]), np.array([[2.0, 1, 0], [0.5, 3, 1], [1, 0, 4]])
INDICES = np.arange(3)


def filling(make, index):
    def program(x):
        y = make(x)
        y[index] = x[index] ** 2
        return y

    return program


def adding(make):
    def program(x):
        alias = y = make(x)
        y += x**2
        return alias

    return program


def reshaping(copy):
    def program(x):
        y = np.einsum("i,i->i", x, x)
        z = copy(y.ravel())
        y *= 1
        return z * y

    return program


def converting(convert):
    def program(x):
        y = adapters.numpy.ones(3)
        z = convert(y)
        y[0] = x[0] ** 2
        return y * z[1]

    return program


def doubling(copy):
    @rules.primitive
    def double(x):
        return np.multiply(x := copy(x), 2, out=x)

    rules.linear_rule(double, lambda y_bar, x: 2 * y_bar)
    return lambda x: double(x**2)


@rules.primitive
def remainders(x):
    return np.subtract.accumulate(x)


rules.linear_rule(remainders, lambda y_bar, x: np.cumsum(y_bar[::-1])[::-1] * [1, -1, -1])


def boxed(convert):
    def program(x):
        a = np.empty(3, object)
        a[0], a[1], a[2] = x
        return (x * X + convert(a) * x).sum()

    return program


def unboxed(a):
    return adapters.numpy.array(a.tolist())


def plain_zeros(x):
    return np.zeros(3)


def mirrored_zeros(x):
    return adapters.numpy.zeros(3)


CASES = [
    ("`adapters.numpy.array` for", np.asarray, adapters.numpy.array),
    (
        "`adapters.numpy.array` for",
        lambda x: np.array([x[0], 1]),
        lambda x: adapters.numpy.array([x[0], 1]),
    ),
    (
        "around a list",
        lambda x: np.exp([x[0], 1]),
        lambda x: np.exp(adapters.numpy.array([x[0], 1])),
    ),
    ("`np.dot(A, x)`", A.dot, lambda x: np.dot(A, x)),
    ("`x` for `float(x)`", lambda x: float(x[0]), lambda x: x[0]),
    ("`np.sin` for", lambda x: math.sin(x[0]), lambda x: np.sin(x[0])),
    ("`x.astype(np.float32)`", lambda x: np.float64(x[0]), lambda x: x[0].astype(np.float64)),
    (
        "`m + s * rng.normal(size=n)`",
        lambda x: np.random.default_rng(0).normal(np.sin(x[0]), x[1], 2),
        lambda x: np.sin(x[0]) + x[1] * np.random.default_rng(0).normal(size=2),
    ),
    (
        "`x[rng.permutation(len(x))]`",
        lambda x: np.random.default_rng(0).permutation(x),
        lambda x: x[np.random.default_rng(0).permutation(len(x))],
    ),
    ("`adapters.numpy.array(a.tolist())`", boxed(lambda a: a), boxed(unboxed)),
    ("`x.reshape(())`", lambda x: x[:1].item(), lambda x: x[:1].reshape(())),
    ("`list(x)`", lambda x: sum(x.tolist()), lambda x: sum(list(x))),
    ("`adapters.numpy.zeros`", filling(plain_zeros, 0), filling(mirrored_zeros, 0)),
    ("`adapters.numpy.zeros`", filling(plain_zeros, ...), filling(mirrored_zeros, ...)),
    ("`adapters.numpy.zeros`", adding(plain_zeros), adding(mirrored_zeros)),
    ("`np.zeros_like(x)`", adding(plain_zeros), adding(np.zeros_like)),
    ("`.copy()`", reshaping(lambda z: z), reshaping(lambda z: z.copy())),
    ("`adapters.numpy.asarray`", converting(np.asarray), converting(adapters.numpy.asarray)),
    ("copy with `np.array`", converting(np.asarray), converting(np.array)),
    ("Work on a copy", doubling(lambda x: x), doubling(np.copy)),
    ("`rules.primitive`", np.subtract.accumulate, remainders),
    ("`adapters.numpy.r_`", lambda x: np.r_[x, 1], lambda x: adapters.numpy.r_[x, 1]),
    ("`adapters.numpy.c_`", lambda x: np.c_[x, x], lambda x: adapters.numpy.c_[x, x]),
    ("`adapters.numpy.sum`", lambda x: np.sum([x[0], 1]), lambda x: adapters.numpy.sum([x[0], 1])),
    ("`adapters.numpy.full`", lambda x: np.full(2, x[0]), lambda x: adapters.numpy.full(2, x[0])),
    (
        "`adapters.numpy.linalg.norm`",
        lambda x: np.linalg.norm([x[0], 1]),
        lambda x: adapters.numpy.linalg.norm([x[0], 1]),
    ),
    (
        "`adapters.scipy.special.logsumexp`",
        scipy.special.logsumexp,
        adapters.scipy.special.logsumexp,
    ),
    (
        "`rules.wrap(scipy.special.softmax)`",
        scipy.special.softmax,
        rules.wrap(scipy.special.softmax),
    ),
    (
        "`adapters.scipy.linalg.solve`",
        lambda x: scipy.linalg.solve(A, x),
        lambda x: adapters.scipy.linalg.solve(A, x),
    ),
    (
        "`adapters.scipy.linalg.expm`",
        lambda x: scipy.linalg.expm(A / x),
        lambda x: adapters.scipy.linalg.expm(A / x),
    ),
    (
        "`adapters.scipy.fft.rfft`",
        lambda x: scipy.fft.rfft(x).real,
        lambda x: adapters.scipy.fft.rfft(x).real,
    ),
    (
        "`rules.linalg.Sparse(values, rows, columns, shape)`",
        lambda x: scipy.sparse.csr_array((x, (INDICES, INDICES))) @ x,
        lambda x: rules.linalg.Sparse(x, INDICES, INDICES, (3, 3)) @ x,
    ),
]


@pytest.mark.parametrize(("advice", "refused", "changed"), CASES)
def test_the_changed_program_has_the_derivative_of_the_refused_one(advice, refused, changed):
    with pytest.raises((TypeError, ValueError, RuntimeError)) as caught:
        rules.jacobian(refused)(X)
    assert advice in str(caught.value)
    want = np.stack([(refused(X + e) - refused(X - e)) / 2e-6 for e in 1e-6 * np.eye(3)], -1)
    assert_allclose(rules.jacobian(changed)(X), want, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "f"),
    [
        (
            "scipy.integrate.solve_ivp",
            lambda x: scipy.integrate.solve_ivp(lambda t, y: -x * y, (0, 1), X).y,
        ),
        (
            "scipy.integrate.solve_ivp",
            lambda x: rules.wrap(scipy.integrate.solve_ivp)(lambda t, y: -x * y, (0, 1), X).y,
        ),
        ("scipy.linalg.hessenberg", lambda x: adapters.scipy.linalg.hessenberg(A * x)),
        ("CubicSpline", lambda x: scipy.interpolate.CubicSpline(X, x)(1.0)),
        ("scipy.stats.gumbel_r.cdf", scipy.stats.gumbel_r.cdf),
    ],
)
def test_without_a_rule_neither_wrap_nor_a_mirror_is_advised(name, f):
    with pytest.raises(rules.NoRuleError, match=f"^{name}.* has no rule.*ignore_deriv") as caught:
        rules.jacobian(f)(X)
    assert "wrap" not in str(caught.value) and "adapters" not in str(caught.value)
    assert_allclose(
        grad(lambda x: x[0] * f(rules.ignore_derivatives(x)).sum())(X), [f(X).sum(), 0, 0]
    )


def test_keeping_a_value():
    kept = []
    grad(lambda x: kept.extend([x, rules.ignore_derivatives(x)]) or x)(1.0)
    with pytest.raises(ValueError, match=r"Keep `rules.ignore_derivatives\(x\)`"):
        kept[0] * 2
    for convert in float, np.asarray:
        with pytest.raises(ValueError, match="was kept"):
            convert(kept[0])
    assert kept[1] * 2 == 2


def test_results_that_grad_refuses():
    with pytest.raises(TypeError, match="See `jacobian`"):
        grad(np.square)(X)
    assert_allclose(rules.jacobian(np.square)(X), np.diag(2 * X))
    with pytest.raises(TypeError, match="`has_aux=True`"):
        grad(lambda x: (x * x, "a"))(2.0)
    assert grad(lambda x: (x * x, "a"), has_aux=True)(2.0) == (4, "a")
    with pytest.raises(TypeError, match="`.imag`.*`vjp`"):
        grad(lambda x: 2j * x)(1.0)
    assert grad(lambda x: (2j * x).imag)(1.0) == 2 == rules.vjp(lambda x: 2j * x, 1.0)[1](1j)[0]


def test_arguments_that_grad_refuses():
    with pytest.raises(TypeError, match="write 1.0 for 1"):
        grad(sum)([1, 2])
    assert grad(sum)([1.0, 2.0]) == [1, 1]

    def box():
        class Box:
            x: float

            def __init__(self, x):
                self.x = x

        return Box

    with pytest.raises(TypeError, match="dataclass.*`register_container`"):
        grad(lambda p: p.x**2)(box()(3.0))
    rules.register_container(Box := box(), lambda p: ([p.x], None), lambda _, xs: Box(*xs))
    for cls in Box, dataclasses.dataclass(box()):
        assert grad(lambda p: p.x**2)(cls(3.0)).x == 6

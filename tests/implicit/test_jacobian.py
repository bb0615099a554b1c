"""`jacobian=`, in each of its forms and under each transform."""

import jax
import numpy as np
import pytest
import scipy.sparse.linalg
import torch
from numpy.testing import assert_allclose

import rules
from rules import fixed_point, linalg, root
from rules.base import exp, tanh
from tests.support.libraries import gradient, host, to
from tests.support.transforms import TRANSFORMS

NAMES = (
    "vmap",
    "hessian",
    "jvp",
    "backward",
    "forward AD",
    "func.vmap",
    "func.hessian",
    "double backward",
)

K = 3 * np.eye(5) - np.eye(5, k=1) - 0.3 * np.eye(5, k=-1)
X = np.linspace(0.5, 1.5, 5)
LOAD, TRUE = K @ X + X**3, K + np.diag(3 * X**2)
GRADIENT = np.linalg.solve(TRUE.T, np.ones(5))
ROWS, COLUMNS = K.nonzero()


def cubic(x, b):
    return rules.authoring.like(K, rules.authoring.untraced(x)) @ x + x**3 - b


def dense(x, b):
    return rules.authoring.like(K, x) + linalg.to_dense(linalg.Diagonal(3 * x**2))


def sparse(x, b):
    return linalg.Sparse(dense(x, b)[ROWS, COLUMNS], ROWS, COLUMNS, (5, 5))


FORMS = {
    "numpy dense": dense,
    "numpy scipy": lambda x, b: scipy.sparse.csr_array(K) + scipy.sparse.diags_array(3 * x**2),
    "numpy bands": lambda x, b: linalg.Tridiagonal(np.diag(K, -1), 3 + 3 * x**2, np.diag(K, 1)),
    "numpy operator": lambda x, b: linalg.Operator(lambda J, v: J @ v, dense(x, b), (5, 5)),
    "autograd native": lambda x, b: dense(x, b).to_sparse(),
    "autograd jacrev": torch.func.jacrev(cubic),
    "autograd sparse": sparse,
    "jit sparse": sparse,
    "jit jacfwd": jax.jacfwd(cubic),
}


@pytest.mark.sweep(one_in=1, on_jax=4)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("form", FORMS)
def test_forms(form, dtype):
    start, load = np.zeros(5, dtype), LOAD.astype(dtype)
    bar = gradient(form.split()[0], root, cubic, start, load, wrt=2, jacobian=FORMS[form])
    assert bar.dtype == dtype
    assert_allclose(bar, GRADIENT, rtol=1e-5 if dtype == "float32" else 1e-11)


@pytest.mark.sweep(one_in=3, on_jax=9)
@pytest.mark.parametrize(
    "row", [r for r in TRANSFORMS if r[1] in NAMES], ids=lambda r: f"{r[0]}-{r[1]}"
)
def test_transforms(row):
    library, _, order, transform = row

    def logarithm(a):
        """The sum of both unknowns is 3 log a. The Jacobian is not symmetric, and closes over a."""
        xp = rules.namespace(a)

        def f(x, _):
            return {"u": exp(x["u"]) / a - 1, "v": x["v"] - 2 * x["u"]}

        def jacobian(x, _):
            slope = xp.reshape(exp(x["u"]) / a, (-1,))
            n, i = len(slope), np.arange(len(slope))
            values = xp.concat([slope, 0 * slope - 2, 0 * slope + 1])
            return linalg.Sparse(values, np.r_[i, i + n, i + n], np.r_[i, i, i + n], (2 * n, 2 * n))

        return sum(root(f, {"u": 0 * a, "v": 0 * a}, None, jacobian=jacobian).values())

    a = np.array([0.5, 1.5])
    assert_allclose(host(transform(logarithm, to(library, a))), 3 / a if order == 1 else -3 / a**2)


def test_one_factorization_serves_every_order(monkeypatch):
    calls, splu = [], scipy.sparse.linalg.splu
    monkeypatch.setattr(
        scipy.sparse.linalg, "splu", lambda *a, **k: calls.append(1) or splu(*a, **k)
    )
    options = {"jacobian": sparse, "solver": lambda *_: X}
    H = rules.hessian(lambda b: root(cubic, 0 * X, b, **options).sum())(LOAD)
    inverse = np.linalg.inv(TRUE)
    assert_allclose(H, -inverse.T @ np.diag(6 * X * GRADIENT) @ inverse)
    assert len(calls) == 1


@pytest.mark.parametrize("throw", [True, False])
@pytest.mark.parametrize(
    "wrong",
    [
        lambda x, b: K,
        lambda x, b: dense(x, b).T,
        lambda x, b: -dense(x, b),
        lambda x, b: 1.001 * dense(x, b),
    ],
)
def test_a_wrong_jacobian_is_refused(wrong, throw):
    with pytest.raises(ValueError, match="root: jacobian does not agree with f"):
        root(cubic, 0 * X, LOAD, jacobian=wrong, throw=throw, max_iterations=20)


def test_a_wrong_row_in_small_units_is_refused():
    units = np.array([1e9, 1, 1, 1, 1e-9])

    def solved(error):
        jacobian = lambda x, b: (units * error)[:, None] * dense(x, b)  # noqa: E731
        return root(lambda x, b: units * cubic(x, b), 0 * X, LOAD, jacobian=jacobian)

    assert_allclose(solved(1), X)
    with pytest.raises(ValueError, match="does not agree"):
        solved(np.array([1, 1, 1, 1, 1.1]))


def test_scalars_batches_and_complex_numbers():
    def slope(a, start=1.0):
        solved = lambda a: root(lambda x, a: x * x - a, start, a, jacobian=lambda x, a: 2 * x)  # noqa: E731
        return rules.grad(lambda a: solved(a).sum().real)(a)

    for a in 4.0, np.array([[1e-6, 1], [4, 1e6]]), np.array([3 + 4j, 1j]):
        assert_allclose(slope(a), np.conj(0.5 / np.sqrt(a)))

    def rows(b):
        jacobian = lambda x, b: K + 3 * x[..., None] ** 2 * np.eye(5)  # noqa: E731
        return root(lambda x, b: x @ K.T + x**3 - b, 0.0 * b, b, jacobian=jacobian).sum()

    assert_allclose(rules.grad(rows)(np.stack([LOAD] * 3)), [GRADIENT] * 3)
    assert_allclose(root(lambda x, b: 2 * x - b, 0, 3, jacobian=lambda x, b: 2), 1.5)


@pytest.mark.parametrize("form", [dense, sparse])
@pytest.mark.parametrize("rate", [0.1, 1e-6])
def test_a_fixed_point(form, rate):
    def jacobian(x, b):
        J = np.eye(5) - rate * dense(x, b)
        return J if form is dense else scipy.sparse.csr_array(J)

    def solved(b):
        return fixed_point(lambda x, b: x - rate * cubic(x, b), 0 * X, b, jacobian=jacobian)

    assert_allclose(solved(LOAD), X, rtol=1e-8)
    assert_allclose(rules.grad(lambda b: solved(b).sum())(LOAD), GRADIENT, rtol=1e-8)


def test_a_jacobian_does_not_lead_to_an_unstable_fixed_point():
    for gain in 2.0, 1.01:
        f, slope = (lambda x, g: tanh(g * x)), (lambda x, g: g / np.cosh(g * x) ** 2)
        assert_allclose(fixed_point(f, 1e-3, gain, jacobian=slope), fixed_point(f, 1e-3, gain))


def test_bad_input():
    with pytest.raises(ValueError, match=r"root: jacobian returned shape \(4, 5\).*\(5, 5\)"):
        root(cubic, X, LOAD, jacobian=lambda x, b: K[1:])
    with pytest.raises(TypeError, match="root: jacobian must return"):
        root(cubic, X, LOAD, jacobian=lambda x, b: None)
    with pytest.raises(TypeError, match="root: jacobian must be a function"):
        root(cubic, X, LOAD, jacobian=K)
    with pytest.raises(TypeError, match="not both"):
        root(cubic, X, LOAD, jacobian=dense, linear_solver=dense)

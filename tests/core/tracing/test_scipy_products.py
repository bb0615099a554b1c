"""A constant SciPy sparse matrix times a traced array."""

import numpy as np
import pytest
import scipy.sparse

import rules

M = np.array([[1.0, 0, 2], [0, -3, 0], [4, 0, 0], [0, 5, 6]])
FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]
PRODUCTS = {
    "A @ x": (lambda A, x: A @ x, lambda x: M @ x, [(3,), (3, 1), (3, 2)]),
    "x @ A": (lambda A, x: x @ A, lambda x: x @ M, [(4,), (1, 4), (2, 4)]),
    "A.dot(x)": (lambda A, x: A.dot(x), lambda x: M @ x, [(3,), (3, 2)]),
    "A.T @ x": (lambda A, x: A.T @ x, lambda x: M.T @ x, [(4,)]),
    "A * x": (lambda A, x: A * x, lambda x: M @ x, [(3,), (3, 2)]),
    "x * A": (lambda A, x: x * A, lambda x: x @ M, [(4,), (2, 4)]),
}


@pytest.mark.parametrize("family", ["array", "matrix"])
@pytest.mark.parametrize("form", FORMATS)
def test_products_have_the_dense_derivatives(form, family):
    A = getattr(scipy.sparse, f"{form}_{family}")(M)
    for name, (f, dense, shapes) in PRODUCTS.items():
        for shape in shapes if family == "matrix" or "*" not in name else []:
            x = np.random.default_rng(0).normal(size=shape)
            for derivative in rules.grad, rules.hessian:
                got = derivative(lambda x, f=f: np.sum(np.sin(f(A, x))))(x)
                wanted = derivative(lambda x, f=dense: np.sum(np.sin(f(x))))(x)
                np.testing.assert_allclose(got, wanted, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128, np.int8, np.int64, bool])
def test_the_product_has_scipys_dtype(dtype):
    A, x = scipy.sparse.csr_array(M.astype(dtype)), np.ones(3, np.float32)

    def f(x):
        assert (A @ x).dtype == (A @ np.ones(3, np.float32)).dtype
        return np.sum(np.real(A @ x))

    bar = rules.grad(f)(x)
    assert bar.dtype == np.float32 and bar.tolist() == M.astype(dtype).real.sum(0).tolist()


def test_a_product_that_does_not_fit_names_both_shapes():
    with pytest.raises(ValueError, match=r"\(4, 3\).*\(5,\)"):
        rules.grad(lambda x: (scipy.sparse.csr_array(M) @ x).sum())(np.ones(5))


@pytest.mark.parametrize(
    "f", [lambda A, x: A.multiply(x), lambda A, x: A * x, lambda A, x: np.asanyarray(x)]
)
def test_other_conversions_are_still_refused(f):
    with pytest.raises(rules.NoRuleError, match="drop the derivative"):
        rules.grad(lambda x: f(scipy.sparse.csr_array(M), x).sum())(np.ones(3))


def test_it_multiplies_a_structure_too():
    A = scipy.sparse.csr_array(M)
    bar = rules.grad(lambda d: np.sum((A @ rules.linalg.Diagonal(d)) @ np.ones(3)))(np.ones(3))
    assert bar.tolist() == M.sum(0).tolist()


@pytest.mark.parametrize("shape", [(3,), (3, 3), (2, 3, 3)])
@pytest.mark.parametrize("dense", [M[0], M[:3]])
def test_rows_and_stacks(dense, shape):
    x = np.random.default_rng(0).normal(size=shape)
    for f in (lambda A, x: A @ x), (lambda A, x: x @ A):
        got = rules.jacobian(lambda x, f=f: f(scipy.sparse.coo_array(dense), x))(x)
        np.testing.assert_allclose(got, rules.jacobian(lambda x, f=f: f(dense, x))(x), strict=True)

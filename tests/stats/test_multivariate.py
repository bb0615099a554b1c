import jax
import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules import linalg
from rules.stats import dirichlet, multivariate_normal
from tests.support.libraries import host, to

RNG = np.random.default_rng(0)
X, MEAN, ROOT = RNG.normal(size=(2, 5, 4)), RNG.normal(size=4), RNG.normal(size=(4, 4))
COV, VARIANCES = ROOT @ ROOT.T + np.eye(4), np.array([1.0, 2, 3, 4])
ALPHA, SHARES = np.array([0.5, 1, 3.5]), RNG.dirichlet(np.ones(3), 5).T


def differences(f, x):
    return np.array([(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * np.eye(len(x))])


def gradient(library, f, x):
    grad = jax.jit(rules.grad(f)) if library == "jax" else rules.grad(f)
    return host(grad(to(library, x)))


@pytest.mark.parametrize(
    "args",
    [
        *((x, MEAN, COV) for x in (X, X[0], X[0, 0], X[:1, :1], X[0, :0], 0.5)),
        *((X, MEAN, cov) for cov in (2, VARIANCES, None, COV.tolist())),
        (X, None, COV),
        (0.5,),
        (MEAN, 1, 2),
        (MEAN[:, None], [1], [[2]]),
    ],
)
def test_the_normal_has_scipys_values_and_shapes(args):
    for method, given in ("pdf", args), ("logpdf", args), ("entropy", args[1:]):
        expected = getattr(scipy.stats.multivariate_normal, method)(*given)
        assert_allclose(getattr(multivariate_normal, method)(*given), expected, 1e-12, strict=True)
    frozen = multivariate_normal(*args[1:])
    assert frozen.entropy() == multivariate_normal.entropy(*args[1:])
    assert_array_equal(frozen.pdf(args[0]), multivariate_normal.pdf(*args))


SMALL = COV[:2, :2]
COVARIANCES = {
    "dense": lambda v, of: of(COV) + v[:, None] * v,
    "vector": lambda v, of: v,
    "Diagonal": lambda v, of: linalg.Diagonal(v),
    "Tridiagonal": lambda v, of: linalg.Tridiagonal(v[1:] / 9, v, v[1:] / 9),
    "LowRankUpdate": lambda v, of: linalg.LowRankUpdate(linalg.Diagonal(v), of(ROOT[:, :2])),
    "Kronecker": lambda v, of: linalg.Kronecker(of(SMALL) * v[0], linalg.Diagonal(v[2:])),
    "Shifted": lambda v, of: linalg.Shifted(
        linalg.Kronecker(*[linalg.PositiveDefinite(of(SMALL) * v[i]) for i in (0, 1)]), v[2]
    ),
    "factorized": lambda v, of: linalg.factorize(linalg.PositiveDefinite(of(COV) * v[0])),
}


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize(
    ("kind", "library"),
    [*((k, lib) for k in COVARIANCES for lib in ("numpy", "torch")), ("dense", "jax")],
)
def test_the_normals_gradient(kind, library):
    def ours(v):
        cov = COVARIANCES[kind](v, lambda x: to(library, x))
        frozen = multivariate_normal(v / 3, cov)
        return frozen.logpdf(to(library, X) * v[0]).sum() + 3 * frozen.entropy()

    def theirs(v):
        cov = COVARIANCES[kind](v, np.asarray)
        frozen = scipy.stats.multivariate_normal(
            v / 3, linalg.to_dense(cov) if cov.ndim > 1 else cov
        )
        return frozen.logpdf(X * v[0]).sum() + 3 * frozen.entropy()

    assert_allclose(gradient(library, ours, VARIANCES), differences(theirs, VARIANCES), 1e-6)


def test_a_large_sparse_covariance_is_never_dense():
    n = 100_000
    found = multivariate_normal.logpdf(np.ones(n), cov=scipy.sparse.eye_array(n, format="csr") * 4)
    assert found == pytest.approx(n * scipy.stats.norm.logpdf(1, 0, 2))


def test_a_sparse_tensor_that_is_declared_definite():
    cov = linalg.PositiveDefinite(to("torch", COV).to_sparse())
    found = multivariate_normal.logpdf(to("torch", X), cov=cov)
    assert_allclose(host(found), scipy.stats.multivariate_normal.logpdf(X, cov=COV))


def test_a_covariance_that_is_not_definite_gives_nan():
    signs = np.array([-1.0, -1, 1, 1])  # The determinant is positive.
    for cov in signs, np.diag(signs), linalg.Diagonal(signs), -1.0:
        assert np.isnan(multivariate_normal.logpdf(X, MEAN, cov)).all()
        assert np.isnan(multivariate_normal.entropy(MEAN, cov))


@pytest.mark.parametrize("size", [3, 150])
def test_a_dense_covariance_of_any_size(size):
    rng = np.random.default_rng(size)
    x, root, skew = rng.normal(size=size), *rng.normal(size=(2, size, size))
    cov = root @ root.T / size + np.eye(size)
    f = rules.value_and_grad(lambda cov: multivariate_normal.logpdf(x, None, cov))
    value, slope = f(cov + skew - skew.T)
    precision = np.linalg.inv(cov)
    assert_allclose(value, scipy.stats.multivariate_normal.logpdf(x, None, cov), 1e-12)
    assert_allclose(slope, (np.outer(precision @ x, precision @ x) - precision) / 2, atol=1e-12)
    value, slope = f(np.diag([np.inf] + [1.0] * (size - 1)))
    assert np.isnan(value)
    assert np.isnan(slope).all()


def test_single_precision_stays():
    x, cov, shares = (v.astype(np.float32) for v in (X, COV, SHARES))
    assert multivariate_normal.logpdf(x, cov=cov).dtype == np.float32
    assert multivariate_normal.logpdf(x, x[0, 0], 2).dtype == np.float32
    assert multivariate_normal.entropy(cov=linalg.PositiveDefinite(cov)).dtype == np.float32
    assert dirichlet.logpdf(shares, ALPHA.astype(np.float32)).dtype == np.float32
    assert_allclose(dirichlet.logpdf(shares, ALPHA), dirichlet.logpdf(SHARES, ALPHA), 1e-5)


@pytest.mark.parametrize(
    "x", [SHARES, SHARES[:, 0], SHARES[:2], SHARES[:2, :1], [0.5, 0, 0.5], [0.5, 0.5, 0]]
)
def test_dirichlet_has_scipys_values_and_shapes(x):
    ours, theirs = dirichlet(ALPHA), scipy.stats.dirichlet(ALPHA)
    assert_allclose(ours.logpdf(x), theirs.logpdf(x), 1e-12, strict=True)
    assert_allclose(ours.pdf(x), theirs.pdf(x), 1e-12, strict=True)
    assert_allclose(ours.entropy(), theirs.entropy(), 1e-12)


def test_dirichlets_gradient(library):
    shares = np.c_[SHARES[:2], [0.5, 0.5]]

    def f(family, v, x):
        moved = family.logpdf(x[:, :5] * v[0], v).sum()
        return moved + family.pdf(x, v).sum() + family.entropy(v)

    expected = differences(lambda v: f(scipy.stats.dirichlet, v, shares), ALPHA)
    found = gradient(library, lambda v: f(dirichlet, v, to(library, shares)), ALPHA)
    assert_allclose(found, expected, 1e-6)


def test_dirichlet_is_nan_where_scipy_raises():
    for x in [0.2, 0.2, 0.2], [0.7, -0.2, 0.5], [0, 0.5, 0.5], [0.7, 0.7]:
        assert np.isnan(dirichlet.logpdf(x, ALPHA))
    assert np.isnan(dirichlet.pdf(SHARES, ALPHA - 0.7)).all()
    assert np.isnan(rules.grad(dirichlet.entropy)(ALPHA - 0.7)).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: multivariate_normal.pdf(X, MEAN, SMALL), ValueError, "pdf: cov has the shape"),
        (lambda: multivariate_normal.pdf(X[..., :3], MEAN), ValueError, "a point has length 3"),
        (lambda: multivariate_normal.pdf(X, MEAN, COV, True), NotImplementedError, "singular"),
        (lambda: dirichlet.pdf(SHARES.T, ALPHA), ValueError, "dirichlet.pdf: x has the shape"),
        (lambda: dirichlet.entropy(SHARES), ValueError, "alpha must be a vector"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()

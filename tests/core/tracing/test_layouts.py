"""Where the tracer knows how NumPy lays out an array, `reshape` and `ravel` alias as NumPy's do."""

import re

import numpy
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import adapters.numpy
import rules
from rules.core.tracing.layouts import guide

STARTS = """x; x * 2; (x * 2).T; x.T * 2; x[::-1]; x[..., ::2]; x[..., :1]; x[0]; x[..., 0]; x[None]
np.broadcast_to(x[0], x.shape); np.swapaxes(x, 0, 1); filled(np.zeros(x.shape), x); np.ones(x.shape)
filled(np.zeros(x.shape, order="F"), x); filled(x * 2, x).T; filled(x * 2, x)[1:]"""
RESULTS = """a; -a; a + x; a * a.T; a + a[0]; a[..., :1] * a[0]; a + P; a * P.T; np.sin(a); abs(a)
a.copy(); a.copy("F"); a.copy("K"); a.copy("A"); np.copy(a); a.astype("f"); a.flatten(); a.ravel()
a.ravel("F"); a.reshape(3, -1, order="F"); a.flatten("F"); np.copy(a, "F")
np.add.reduce(a); np.maximum.accumulate(a); np.add.reduceat(a, [0, 0], -1)
a.reshape(-1); a.reshape(3, -1); a.reshape(-1, 1); np.reshape(a, a.shape[::-1]); a @ a
a @ a[0]; a[0] @ a; a @ S; S @ a; np.dot(a, a); np.dot(a, 2.0); np.dot(a, a[0]); np.outer(a, a)
a.sum(0); a.mean(-1, keepdims=True); a.max(1); a.prod(0); np.cumsum(a, 0); np.cumprod(a, -1)
np.diff(a); np.add.outer(a, a[0]); np.clip(a, 0, 1); np.where(a > 0, a, 0)
np.tril(a * P); np.where(P.T > 0, a, a); np.stack([a, a], 1); np.stack([a, a], -1)
np.concatenate([a, a], -1)
np.vstack([a, a]); np.hstack([a, a]); np.column_stack([a, a]); np.pad(a, 1); np.roll(a, 1)
np.roll(a, 1, 0); np.tile(a, 1); np.tile(a, (2, 1)); np.repeat(a, 2, -1); np.take(a, [0, 1], -1)
np.linalg.inv(a); np.linalg.solve(a, a); np.zeros_like(a); np.zeros_like(a, numpy.float32)
np.ones_like(a, order="F"); np.full_like(a, x.sum()); np.zeros_like(a, shape=(2, 3)); a[[0, 1]]
a[..., [0, 1]]; a[a > 0]; a[:, [0, 1], :]; np.array(a); np.array([a, a]); np.array(a, order="F")
np.ascontiguousarray(a); np.asfortranarray(a); np.asarray(a, complex); np.c_[a, a]; np.diag(a)
np.flip(a); np.squeeze(a); np.moveaxis(a, 0, -1); np.split(a, [1])[1]; np.atleast_3d(a); a.real
scaled(a[...] * 1, x); scaled((a * 1)[::2], 2); scaled((a * 1).T, x); scaled(P.T.copy("K"), a)"""


def filled(y, x):
    y[0] = x[0]
    return y


def scaled(y, factor):
    y *= factor
    return y


def flags(a):
    views = (a.ravel(), a.reshape(-1), a.T.reshape(-1))
    return a.flags.c_contiguous, a.flags.f_contiguous, *(numpy.shares_memory(a, v) for v in views)


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(3, 3), (3, 3, 3)])
def test_a_layout_that_counts_as_known_is_numpys(shape, order):
    X = numpy.random.default_rng(0).normal(size=shape).copy(order)
    scope = {"P": X.copy(), "S": scipy.sparse.eye_array(3), **globals()}
    known = []

    def compare(x, source):
        try:
            want = eval(source, scope | {"np": numpy, "x": X.copy("K")})
        except (ValueError, IndexError, TypeError):
            return
        got = eval(source, scope | {"np": adapters.numpy, "x": x})
        if type(got) is type(x) and numpy.ndim(want):
            known.append(guide(got) is not None)
            assert not known[-1] or flags(guide(got)) == flags(want), source

    def f(x):
        for start in re.split("; |\n", STARTS):
            for result in re.split("; |\n", RESULTS):
                compare(x, re.sub(r"\ba\b", f"({start})", result))
        return 0.0

    rules.grad(f)(X)
    assert numpy.mean(known) > 0.5


def stencil(np, x):
    u = np.zeros((4, 3))
    flat = u.ravel()
    u[0], u[-1] = x, x**2
    for k in range(3, 9):
        flat[k] = np.sin(flat[k - 3]) * u[-1, k % 3]
    return u @ x


def diagonal(np, x):
    K = np.outer(x, x) + np.eye(3)
    K.reshape(-1)[::4] += np.exp(x)
    return np.linalg.solve(K, x)


def copies(np, x):
    A = np.outer(x, x**2)
    by_columns, strided, column = A.T.ravel(), A[:, :2].reshape(-1), A[:, 0].ravel()
    view = A[:, 0].reshape(-1, 1)
    A *= x
    by_columns[0] = 0
    return np.concatenate([by_columns, strided, column, view[:, 0], A[0]])


def fortran(np, x):
    A = np.ones((2, 3), order="F")
    copy, view = A.ravel(), A.T.ravel()
    A[0] = x**2
    view[1] = x[0] * x[1]
    A.reshape((3, 2), order="F")[2] *= x[:2]
    return np.concatenate([copy, view, A[1]])


def contiguous(np, x):
    A = np.outer(x, x**2)
    np.ascontiguousarray(A)[0] = x
    np.ascontiguousarray(A.T)[1] = 0
    return A @ x


def new_shape(np, x):
    y = np.tile(x, 2)
    tail = y[3:]
    y.shape = 2, -1
    y[1] *= x
    return tail + y.sum(0)


@pytest.mark.filterwarnings("ignore:Setting the shape")
@pytest.mark.parametrize("program", [stencil, diagonal, copies, fortran, contiguous, new_shape])
def test_programs(program):
    def differences(f):
        return numpy.stack([(f(X + e) - f(X - e)) / 2e-6 for e in 1e-6 * numpy.eye(3)], -1)

    def f(x):
        return program(adapters.numpy, x)

    X, J = numpy.array([0.5, -1.25, 2.0]), rules.jacobian(f)
    y, y_dot = rules.jvp(f, (X,), (X,))
    assert_allclose(y, program(numpy, X))
    assert_allclose(y_dot, J(X) @ X, atol=1e-12)
    assert_allclose(J(X), differences(lambda x: program(numpy, x)), atol=1e-7)
    assert_allclose(rules.jacobian(J)(X), differences(J), atol=1e-7)


def test_the_layout_of_an_argument_decides():
    def f(x):
        flat = x.ravel()
        x[0] = 0
        return flat.sum()

    assert rules.grad(f)(numpy.ones((2, 2))).tolist() == [[0, 0], [1, 1]]
    assert rules.grad(f)(numpy.ones((2, 2), order="F")).tolist() == [[1, 1], [1, 1]]
    with pytest.raises(ValueError, match="may share its memory"):
        rules.grad(f)(numpy.ones((2, 4))[:, ::2])

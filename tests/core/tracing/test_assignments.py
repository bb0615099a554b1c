"""Item assignment, `ufunc.at`, `out=` and lists under `grad`, against the plain call."""

import math
import threading
import tracemalloc

import numpy as np
import pytest
import scipy.interpolate
from numpy.testing import assert_allclose, assert_array_equal

import rules
import rules.implicit
from rules import grad, hessian, value_and_grad
from rules.core.tracing.traces import assignable
from tests.support.programs import outcome, program, zeros

X, A = np.array([0.5, -1.25, 2.0]), np.array([[2.0, 1, 0], [0.5, 3, 1], [1, 0, 4]])


def differences(f, x, h=1e-6):
    return np.stack([(f(x + e) - f(x - e)) / (2 * h) for e in h * np.eye(x.size)], -1)


def check(f):
    y, x_bar = value_and_grad(f)(X)
    assert_allclose(y, f(X.copy()), rtol=1e-13)
    assert_allclose(x_bar, differences(f, X), rtol=1e-6, atol=1e-7)
    assert_allclose(hessian(f)(X), differences(grad(f), X), rtol=1e-6, atol=1e-6)


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("first", range(0, 400, 50))
def test_generated_programs(first):
    outcomes = [outcome(program(k), 1 + (k % 5 == 0)) for k in range(first, first + 50)]
    assert outcomes.count("right") >= 42


def recurrence(x):
    y = np.zeros_like(x)
    y[0] = x[0]
    for i in range(1, len(x)):
        y[i] = np.sin(y[i - 1]) + x[i]
    return y @ y


def cholesky(x):
    S, L = A @ A.T + np.outer(x, x), zeros((3, 3))
    for i in range(3):
        for j in range(i + 1):
            s = S[i, j] - L[i, :j] @ L[j, :j]
            L[i][j] = np.sqrt(s) if i == j else s / L[j, j]
    return np.sum(L * A)


def elimination(x):
    M = A * x
    M[[0, 2]] = M[[2, 0]]
    for k in range(2):
        M[k + 1 :] -= np.outer(M[k + 1 :, k] / M[k, k], M[k])
    return np.diag(M).prod()


def diffusion(x):
    u = zeros(5)
    inside = u[1:-1]
    inside[:] = x
    for _ in range(3):
        inside += 0.1 * (u[2:] - 2 * inside + u[:-2]) * inside
        u[0], u[-1] = u[-2], u[1]
    return u @ u


def assembly(x):
    K, nodes = zeros((4, 4)), np.array([[0, 1], [1, 2], [2, 3]])
    np.add.at(K, (nodes[:, :, None], nodes[:, None]), np.exp(x)[:, None, None] * A[:2, :2])
    nodes[:] = 0
    np.maximum.at(K, ([0, 0, 3], [3, 3, 0]), x)
    K[0], K[:, 0], K[0, 0] = 0, 0, 1
    return np.linalg.solve(K, [0, x[0], 1, x[1] * x[2]]).sum()


def buffers(x):
    y, z = np.empty_like(x), np.ones_like(x)
    assert np.matmul(A, x, out=y) is y
    np.divide(y, x, out=z, where=x > 0)
    np.dot(A, z, out=y)
    np.exp(X, out=z)
    y.sort()
    return y @ (z * x)


def complex_parts(x):
    z = np.zeros_like(x, complex)
    z[:2], z[2] = x[:2], 1j * x[2]
    z[::2] *= x[0] + 2j
    return abs(z.sum()) + z.imag @ x


def parts_in_place(x):
    z = np.zeros_like(x, complex)
    real = z.real
    z.real, z.imag[1:] = x, x[:2] ** 2
    z.imag *= x
    z *= z
    real[::2] = z.imag[1:]
    np.add.at(real, [0, 0], x[:2])
    z.real[1], z.imag[1] = z.imag[1], z.real[1]
    return abs(z @ x) + real @ x


def methods(x):
    M, y = A * x, np.zeros_like(x)
    np.copyto(M, M.T)
    np.dot(M, x, y)
    np.clip(y, 0, 6, y)
    y.view().put([1], x[0] ** 2)
    M.flat = M.flatten("F")[1:]
    y.partition(1)
    return y[1] * M.compress([True, False, True], 0).astype(float, order="F")[1] @ x


def the_argument(x):
    head = x[:2]
    x[x < 0] = x[0] ** 2
    x[1:] = x[:-1] * x[1:]
    return head.prod() + x[2]


def parameters(x):
    W = np.tile(x, 2)[1:5].reshape(2, 2)
    p = np.tile(x, 2)
    V = p[:4].reshape(2, 2)
    V[0] *= W[1]
    return p @ p


@pytest.mark.parametrize(
    "f",
    [
        *(recurrence, cholesky, elimination, diffusion, assembly, buffers, complex_parts),
        *(parts_in_place, methods, the_argument, parameters),
    ],
)
def test_programs_to_second_order(f):
    check(f)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * [x[0], 1, x[2]] + (x[1], x[1], 2.0) / x,
        lambda x: [[x[0], 0, 1], [1, x[1], x[2]]] @ x,
        lambda x: x @ [x, [1, 2, x[0]], X],
        lambda x: x ** [1, 2, 3] - [1, 2, 3] + np.dot([1, 2, 3], x),
        lambda x: np.dot([[x[0], 1, 0]], x) + np.maximum(x, [x[2], 0, x[0]]),
        lambda x: np.concatenate([x, [x[0], 1.0], (x[1],)]),
        lambda x: np.stack([x, [x[2], 1, x[0]]]).prod(0),
        lambda x: np.where(x > 0, [x[1], 0, x[0]], x),
        lambda x: np.outer(x, [x[0], x[1]]) + np.kron(x, [x[0], 1]).reshape(3, 2),
        lambda x: np.einsum("i,ij", x, [[x[0], 1], [2, x[1]], [0, 0]]),
        lambda x: np.linalg.solve([[x[0], 1], [2, x[1]]], x[:2]),
        lambda x: np.clip(x, [x[1], 0, 0], a_max=[1, 1, x[0]]),
        lambda x: np.polyval([x[0], 1, x[1]], x) + np.average(x, weights=[x[0], 1, x[2]]),
        lambda x: np.block([[x[0], x[1]], [1.0, x[2]]]),
        lambda x: x * (x < [x[2], 0, 0]) + np.subtract.outer([x[0], 1], x),
    ],
)
def test_lists_of_traced_values(f):
    check(lambda x: np.sum(np.sin(f(x))))


def test_the_third_derivative():
    def cube(s):
        y = zeros(3)
        y[0] = s
        for i in 1, 2:
            y[i] = y[i - 1] * y[0]
        np.add.at(y, [2, 2], y[1] ** 2)
        return y[1:].sum()  # s² + s³ + 2 s⁴

    assert grad(grad(grad(cube)))(0.5) == pytest.approx(6 + 48 * 0.5)


def test_an_array_takes_the_values_of_nested_traces():
    def outer(a):
        y = zeros(2)
        y[0] = a**2

        def inner(b):
            y[1] = a * b
            return y.prod() * b

        return grad(inner)(3.0) + y[0]  # 6 a³ + a²

    assert value_and_grad(outer)(2.0) == (52, 76)


def test_dtypes_and_signed_zeros_are_kept():
    def f(x):
        y = np.zeros_like(x)
        y[0], y[1], y[2] = x[0].astype(float) * 2, -0.0, 3
        assert y.dtype == y[0].dtype == y[:2].dtype == "f"
        return np.copysign(x, y * 1).sum() + y.sum()

    y, x_bar = value_and_grad(f)(X.astype("f"))
    assert y == 5.25 and y.dtype == x_bar.dtype == "f" and x_bar.tolist() == [3, 1, 1]


def test_an_entry_that_is_overwritten_is_a_mask():
    def f(x):
        y = np.sqrt(x)
        y[0] = 1
        return y[1] + y.sum()

    assert_array_equal(grad(f)(np.array([0.0, 4])), [0, 0.5])
    assert np.isnan(grad(lambda x: np.sqrt(x)[0] ** 2)(np.zeros(2))).tolist() == [True, False]


def test_an_array_with_no_derivative_serves_as_a_plain_one():
    def f(x):
        t = zeros(4)
        t[1:] = 1, 2, 4
        t *= 2
        assert t.tolist() == [0, 2, 4, 8] and math.sqrt(t[2]) == 2 and np.histogram(t, 2)[0][0] == 2
        plain = np.ones(4)
        plain += t
        spline = scipy.interpolate.CubicSpline(np.array(t), plain)
        t[0] = x[0]
        return spline(3.0) * t.sum() + rules.special.erf(zeros(3)) @ x

    check(f)
    y, x_bar = value_and_grad(lambda x: zeros(()))(X)
    assert type(y) is type(x_bar) is np.ndarray and not x_bar.any()


def test_only_a_function_that_is_being_differentiated_gets_an_assignable_array():
    made = []
    kernel = rules.primitive(lambda x: made.append(zeros(1)) or 2 * x)
    rules.scalar_rule(kernel, lambda y, x: 2)

    def f(x):
        (thread := threading.Thread(target=lambda: made.append(zeros(1)))).start()
        thread.join()
        made.append(assignable(np.arange(3)))
        return kernel(x).sum()

    grad(f)(X)
    assert [*map(type, [*made, zeros(1)])] == [np.ndarray] * 4


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("y[3] = x[0]", IndexError, "out of bounds"),
        ("y[:2] = x", ValueError, "broadcast"),
        ("y[0] = 1j * x[0]", TypeError, "complex"),
        ("x[0][()] = 1", TypeError, "does not support item assignment"),
        ("np.broadcast_to(y, (2, 3))[0] = 1", ValueError, "read-only"),
        ("np.add.at(np.zeros(3), [0], x[0])", TypeError, "zeros_like"),
        ("np.copyto(np.zeros(3), x)", TypeError, "zeros_like"),
        ("np.sum(x, out=np.zeros_like(x[0], 'f'))", TypeError, "dtype"),
        ("M = np.einsum('i,j', x, x); M.ravel()[0] = 1; M + 1", ValueError, "may share its memory"),
        ("M = A * x; M[:, 2] = M[1]", ValueError, "order of the writes"),
        ("np.concatenate([x[1:], x[:1]], out=x)", ValueError, "order of the writes"),
        ("view = np.asarray(y)[1:]; y[1] = x[0]", ValueError, "still in use"),
        ("np.asarray(y)[1] = 1", ValueError, "read-only"),
    ],
)
def test_what_cannot_be_followed_raises(statement, error, message):
    with pytest.raises(error, match=message):
        grad(lambda x: exec(statement, {"np": np, "A": A, "x": x, "y": np.zeros_like(x)}))(X)


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_shuffling():
    def f(x, M):
        np.random.default_rng(3).shuffle(y := M * x)
        return np.sum(y * M)

    check(lambda x: f(x, X))
    with pytest.raises(TypeError, match="permutation"):
        grad(f)(X, A)


def test_shared_memory_is_reported_as_by_numpy():
    def f(x):
        y = np.zeros_like(x)
        head = y[:2]
        y[:] = x
        head[0] = 1
        assert np.shares_memory(head, y) and not np.shares_memory(head, y[2:])
        assert not np.may_share_memory(y[2:], x)
        return y.sum()

    check(f)


def test_a_function_that_fills_an_array_from_its_closure():
    def f(x):
        w, scale = np.zeros_like(x), zeros(3) + 0.2
        w[0], w[1:] = x[0], x[:2] * x[1:]

        def step(z, p):
            y = zeros(3)
            y[0], y[2] = w[0], x[1]
            for i in range(3):
                y[i] += scale[i] * np.sin(z[i - 1]) + w[1:][0] * p[i]
            return y

        return rules.implicit.fixed_point(step, np.zeros(3), x).sum()

    check(f)


def test_memory_grows_linearly():
    peaks = []
    for n in 200, 2000:
        tracemalloc.start()
        grad(recurrence)(np.ones(n))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 20 * peaks[0]  # A cotangent or a copy for each entry would make it 100.


def test_the_cotangents_of_many_reads_do_not_pile_up():
    def f(W):
        return sum((W[k % 2] @ np.ones(100)).sum() for k in range(200))

    tracemalloc.start()
    W_bar = grad(f)(np.ones((2, 100, 100)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (W_bar == 100).all() and peak < 20 * W_bar.nbytes


def test_full_like_of_a_python_float_at_second_order():
    assert rules.grad(rules.grad(lambda x: np.full_like(x, x) ** 3))(2.0) == 12

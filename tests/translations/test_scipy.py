"""Derivatives of SciPy's special matrices, LU solves, cosine transforms and convolutions."""

import subprocess
import sys

import jax
import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.signal
import torch
from numpy.testing import assert_allclose, assert_array_equal

import adapters.scipy
import rules
from rules import wrap
from rules.testing import check_rule
from tests.support.calls import COSINES, SCIPY_LINALG, SIGNAL, Operand
from tests.support.libraries import host, to
from tests.support.samples.table import normal

MATRICES = ["block_diag", "toeplitz", "circulant", "lu_factor", "lu_solve", "solveh_banded"]
TABLES = {
    scipy.linalg: {name: SCIPY_LINALG[name] for name in MATRICES},
    scipy.fft: COSINES,
    scipy.signal: SIGNAL,
}


def calls():
    for module, table in TABLES.items():
        for group, (names, listed) in enumerate(table.items()):
            for name in names.split():
                for i, call in enumerate(listed):
                    args, kwargs = (call[:-1], call[-1]) if type(call[-1]) is dict else (call, {})
                    if not name.endswith("2d") or args[0].entries.ndim == 2:
                        yield pytest.param(
                            getattr(module, name), args, kwargs, id=f"{name}-{group}-{i}"
                        )


def with_operands(args, dtype):
    return jax.tree.map(lambda x: x.of(dtype) if type(x) is Operand else x, args)


@pytest.mark.sweep(one_in=10)
@pytest.mark.parametrize(("f", "args", "kwargs"), list(calls()))
def test_both_modes_at_second_order(f, args, kwargs):
    for dtype, order in [("float64", 1)] + [("complex128", 2)] * ("orthogonalize" not in kwargs):
        check_rule(f, *with_operands(args, dtype), kwargs=kwargs, libraries=["numpy"], order=order)


def lu_solution(A, trans=0):
    return wrap(scipy.linalg.lu_solve)(wrap(scipy.linalg.lu_factor)(A), A[0] ** 2, trans)


PROGRAMS = {
    "block_diag": lambda A: wrap(scipy.linalg.block_diag)(A, A[0], np.ones((1, 2), "float32")),
    "toeplitz": lambda A: wrap(scipy.linalg.toeplitz)(A[0], A[1]),
    "lu_solve": lambda A: lu_solution(A, 1),
    "solveh_banded": lambda A: wrap(scipy.linalg.solveh_banded)([A[0], A[1] + 9], A[2]),
    "schur": lambda A: abs(wrap(scipy.linalg.schur)(A, "complex")[0]).sum() + A,
    "dctn": lambda A: wrap(scipy.fft.dctn)(A, s=(3, 5)),
    "convolve": lambda A: wrap(scipy.signal.convolve)(A[0], A[1, :2], "same"),
    "correlate": lambda A: wrap(scipy.signal.correlate)(A, A[:2], "valid", "fft"),
    "convolve2d": lambda A: wrap(scipy.signal.convolve2d)(A, A[:2], "same", fillvalue=1.5),
}


@pytest.mark.sweep(one_in=2, on_jax=9)
@pytest.mark.parametrize("library", ["torch", "jax"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_frameworks_arrays_under_vmap(name, library):
    stack, both = normal(2, 4, 4), rules.value_and_grad(lambda A: (PROGRAMS[name](A) ** 2).sum())
    mapped = torch.vmap(both) if library == "torch" else jax.jit(jax.vmap(both))
    for found, expected in zip(mapped(to(library, stack)), zip(*map(both, stack))):
        assert_allclose(host(found), expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("trans", [0, 1, 2])
def test_lu_solve_has_the_gradient_of_solve(trans):
    A = normal(9, 9, complex=True) * np.logspace(-4, 4, 9)[:, None]
    op = [lambda A: A, np.transpose, lambda A: A.conj().T][trans]
    found = rules.grad(lambda A: lu_solution(A, trans).real.sum())(A)
    expected = rules.grad(lambda A: np.linalg.solve(op(A), A[0] ** 2).real.sum())(A)
    assert_allclose(found, expected, atol=1e-11 * abs(expected).max())


@pytest.mark.parametrize("shape", [(5, 9, 9), (5, 9, 4), (5, 4, 9)])
def test_the_pivots_are_scipys(shape):
    for A in normal(*shape), np.sign(normal(*shape)) + np.eye(*shape[1:]) / 8:
        lu, pivots = rules.rrule(scipy.linalg.lu_factor, A)[0]
        assert_allclose(lu, scipy.linalg.lu_factor(A)[0], atol=1e-13)
        assert_array_equal(pivots, scipy.linalg.lu_factor(A)[1], strict=True)


def test_a_poisson_solve_through_the_mirror():
    def solution(f):
        eigenvalues = 2 - 2 * np.cos(np.pi * np.arange(1, 6) / 6)
        return adapters.scipy.fft.idst(adapters.scipy.fft.dst(f, 1) / eigenvalues, 1)

    def laplacian(u):
        return adapters.scipy.signal.convolve(u, [-1, 2, -1], mode="same")

    f, K = normal(5), scipy.linalg.toeplitz([2, -1, 0, 0, 0])
    assert_allclose(rules.jacobian(solution)(f), np.linalg.inv(K))
    assert_allclose(rules.jacobian(laplacian)(f), K)


def test_a_toeplitz_matrix_can_be_changed_in_place():
    def loss(c):
        T = adapters.scipy.linalg.toeplitz(c)
        T[0, 0] = 0
        T += 1
        return T.sum() + c[0]

    assert rules.grad(loss)(np.ones(3)).tolist() == [3, 4, 2]


def test_fourier_transforms_take_scipys_keywords():
    def loss(x):
        y = adapters.scipy.fft.rfft2(x=x, workers=-1)
        return adapters.scipy.fft.fft(y, None, 0, None, True, 2).real.sum()

    expected = rules.grad(lambda x: np.fft.fft(np.fft.rfft2(x), axis=0).real.sum())
    assert_allclose(rules.grad(loss)(np.eye(3)), expected(np.eye(3)))


def test_lists_of_values_with_derivatives():
    def loss(t):
        T = wrap(scipy.linalg.toeplitz)([2 * t, -t, 0])
        return wrap(scipy.linalg.block_diag)(T, [[t, 1]], t).sum()

    assert rules.grad(loss)(1.5) == 4


def test_bands_that_are_not_positive_definite_give_nan():
    bands = np.array([[0, 2.0, 2], [1, 1, 1]])
    assert np.isnan(rules.rrule(scipy.linalg.solveh_banded, bands, np.ones(3))[0]).all()


def test_a_direct_convolution_keeps_small_entries_and_confines_nan():
    x, kernel = np.array([1e20, 0, 0, 1e-20, 0, 0, np.nan]), np.array([1.0, 2])
    y, pullback = rules.rrule(scipy.signal.convolve, x, kernel, "same")
    assert_array_equal(y, scipy.signal.convolve(x, kernel, "same"))
    assert_array_equal(pullback(x)[1], [1e20, 0, 2e-20, 1e-20, 0, np.nan, np.nan])


def test_long_signals_need_no_matrix():
    x, kernel = np.ones(200_000), np.ones(100_000)
    x_bar = rules.grad(lambda x: wrap(scipy.signal.convolve)(x, kernel).sum())(x)
    assert_allclose(x_bar, len(kernel))


@pytest.mark.parametrize(
    ("f", "args", "cause"),
    [
        (scipy.linalg.lu_solve, [(np.eye(2), [0, 2]), np.ones(2)], "pivot 2"),
        (scipy.linalg.lu_solve, [(np.eye(2), [0, 1]), np.ones(3)], "incompatible"),
        (scipy.linalg.lu_solve, [(np.eye(2), [0, 1]), np.ones(2), 3], "trans"),
        (scipy.linalg.lu_factor, [np.eye(2) * np.nan], "NaN"),
        (scipy.linalg.solveh_banded, [np.ones(2), np.ones(2)], "no bands"),
        (scipy.fft.dct, [np.ones(2), 5], "type"),
        (scipy.fft.dct, [np.ones(1), 1], "at least 2"),
        (scipy.fft.idstn, [np.ones(2), 2, (2, 2), 0], "lengths"),
        (scipy.signal.convolve, [np.ones(2), np.eye(2)], "axes"),
        (scipy.signal.convolve, [np.ones(2), np.ones(0)], "empty"),
        (scipy.signal.correlate, [np.ones(2), np.ones(2), "all"], "mode"),
        (scipy.signal.convolve2d, [np.ones((1, 2)), np.ones((2, 1)), "valid"], "as large"),
        (scipy.signal.convolve2d, [np.eye(2), np.eye(2), "full", "edge"], "boundary"),
        (scipy.signal.convolve2d, [np.eye(2), np.eye(2), "full", "fill", 1j], "fillvalue"),
    ],
    ids=lambda v: getattr(v, "__name__", ""),
)
def test_bad_input(f, args, cause):
    with pytest.raises(ValueError, match=f"{f.__name__}: .*{cause}"):
        rules.rrule(f, *args)


def test_scipy_signal_is_not_imported_unasked():
    program = "import sys, rules, scipy.fft, scipy.linalg; rules.wrap(scipy.fft.dct); "
    subprocess.run(
        [sys.executable, "-c", program + "assert 'scipy.signal' not in sys.modules"], check=True
    )

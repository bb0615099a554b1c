"""LAPACK writes to no argument, not even for the length of a call. Such a write can crash."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from tempfile import TemporaryFile

import numpy as np
import pytest

import rules
from rules.backends.numpy import linalg, matrix_functions, solves
from rules.linalg import solve


def protected(x, order):
    """A copy in memory that the operating system lets nobody write to."""
    with TemporaryFile() as file:
        file.write(x.tobytes(order))
        file.flush()
        return np.asarray(np.memmap(file, x.dtype, "r", shape=x.shape, order=order))


def call_every_routine_on_protected_memory():
    for dtype, shape, order in product("fdFD", [(1, 1), (5, 5), (2, 5, 5)], "CF"):
        X = np.random.default_rng(0).normal(size=shape)
        A = (X @ X.mT + np.eye(shape[-1])).astype(dtype)
        given = A, solves.cholesky(A), *linalg.lu_factor(A)
        A, L, lu, pivots = (protected(x, order) for x in given)
        for f in linalg.lu_factor, solves.cholesky, solves.plu, matrix_functions.schur:
            f(A)
        identity = np.broadcast_to(np.eye(shape[-1]), shape)
        for product_with_inverse in (
            linalg.lu_inverse(lu, pivots) @ A,
            solves.cholesky_inverse(L) @ A,
            solves.lu_solve(lu, pivots, A, False),
            solves.lu_solve(lu, pivots, A, True),
            solves.solve_triangular(L, L, True, False),
        ):
            np.testing.assert_allclose(product_with_inverse, identity, atol=1e-5)


def share_a_pullback_between_threads():
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(60, 60)), rng.normal(size=(60, 200))
    pullback, expected = rules.rrule(solve, A, B)[1], np.linalg.solve(A.T, B)
    with ThreadPoolExecutor(2) as pool:
        wrong = sum(pool.map(lambda _: not np.allclose(pullback(B)[2], expected), range(500)))
    assert not wrong, f"{wrong} cotangents are wrong"


@pytest.mark.parametrize(
    "f", [call_every_routine_on_protected_memory, share_a_pullback_between_threads]
)
def test_in_a_process_of_its_own(f):
    code = f"from {__name__} import {f.__name__} as f; f()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

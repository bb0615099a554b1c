"""A sparse factorization's ordering is found once for each pattern."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from numpy.testing import assert_allclose, assert_array_equal

from rules.linalg import PositiveDefinite, solve
from rules.linalg.structures import index_plans
from rules.linalg.structures.superlu import Factors
from tests.support.patterns import field

GRID = sp.csr_array(field(20, 20, "float64"))
SHUFFLED = GRID[np.random.default_rng(0).permutation(400)]
B = np.cos(np.arange(400.0))


@pytest.fixture(autouse=True)
def nothing_kept(monkeypatch):
    monkeypatch.setattr(index_plans, "_KEPT", {})


@pytest.mark.parametrize(
    ("A", "form"), [(GRID, PositiveDefinite), (GRID, sp.csc_array), (SHUFFLED, sp.coo_array)]
)
def test_new_values_reuse_the_ordering(A, form, monkeypatch):
    orderings = []

    def watched(f):
        return lambda A, **options: orderings.append(options["permc_spec"]) or f(A, **options)

    for name in "splu", "spilu":
        monkeypatch.setattr(scipy.sparse.linalg, name, watched(getattr(scipy.sparse.linalg, name)))
    for scale in 1, 2, 3:
        assert_allclose(scale * A @ solve(form(scale * A), B), B, atol=1e-12)
    assert orderings[1:] == ["NATURAL"] * 3


def test_a_result_does_not_depend_on_earlier_calls():
    """These share a pattern, but not a kind of ordering, nor their pivots."""
    weak = GRID - sp.diags_array(0.9 * GRID.diagonal())
    forms = [GRID, weak, PositiveDefinite(GRID), weak + 1j * GRID]
    first = [index_plans._KEPT.clear() or solve(A, B) for A in forms]
    for A, x in [*zip(forms, first)] * 2:
        assert_array_equal(solve(A, B), x)


@pytest.mark.parametrize(
    "A", [GRID, SHUFFLED, sp.block_array([[GRID, GRID[:99].T], [GRID[:99], None]])]
)
def test_the_factors_are_as_sparse_as_scipys(A):
    ours = Factors((A := A.tocoo()).data, A.row, A.col, A.shape[0], False)
    assert ours.lu.nnz <= 1.1 * scipy.sparse.linalg.splu(A.tocsc()).nnz

"""Each library's norm keeps its own meaning."""

import math
import operator

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import rules
from rules.testing import check_rule
from tests.support.libraries import host, to

A = np.array([[1.0, 2.0], [3.0, 4.0]])
NORMS = [("numpy", np.linalg.norm), ("jax", jnp.linalg.norm), ("torch", torch.linalg.norm)]


@pytest.mark.parametrize(("library", "f"), NORMS)
def test_the_1_norm_of_a_matrix_is_its_largest_column(library, f):
    y, pullback = rules.rrule(f, to(library, A), 1)
    assert y == 6
    assert host(pullback(1.0)[1]).tolist() == [[0, 1], [0, 1]]


def test_torch_norm_is_entrywise():
    y, pullback = rules.rrule(torch.norm, torch.tensor(A), 1)
    assert y == 10
    assert pullback(1.0)[1].tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(("library", "f"), NORMS)
@pytest.mark.parametrize(
    "options", [(), ("fro",), (-1,), (math.inf,), (3, 1), (None, 0, True), (1, (1, 0))], ids=str
)
def test_options(library, f, options):
    x = to(library, [[1.0, -2.0, 0.5], [3.0, 4.5, -1.0]])
    assert check_rule(f, x, *options, wrt=[0]) is None


def test_an_option_that_is_not_covered_raises():
    with pytest.raises(TypeError, match=r"torch\.norm.*dtype"):
        rules.rrule(torch.norm, torch.ones(2), dtype=torch.float64)
    with pytest.raises(TypeError, match=r"sin.*out"):
        rules.rrule(np.sin, A, out=A.copy())


def test_operator_pow_is_complex_where_python_is():
    assert rules.rrule(operator.pow, -4.0, 0.5)[0] == pytest.approx(2j)
    assert rules.rrule(operator.pow, -2.0, 2.0)[1](1.0)[1:] == (-4.0, 2.772588722239781)

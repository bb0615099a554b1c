"""Translations beside their libraries: keywords, signs, special values, cut-offs and refusals."""

import inspect

import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.special
import torch
from numpy.testing import assert_allclose, assert_array_equal

import adapters.torch
import rules
from rules.core.dispatch.tables import TABLES, load_translations
from rules.core.values.trees import atoms

M = np.array([[2.0, 1], [0.5, 3]])
SPECIAL = [0.0, -0.0, 2, -2, np.inf, -np.inf, np.nan]


def value(f, *args, **kwargs):
    return rules.rrule(f, *args, **kwargs)[0]


def test_every_translation_takes_its_librarys_names_for_what_it_requires():
    load_translations()
    count = 0
    for f, table in list(TABLES.items()):
        if table.body and not rules.core.dispatch.tables.is_ours(f) and "." in table.name:
            if not inspect.isfunction(inspect.unwrap(f)):
                continue
            required = [p for p in inspect.signature(f).parameters.values() if p.default is p.empty]
            args = [p.name for p in required if p.kind == p.POSITIONAL_ONLY]
            kwargs = {p.name: p.name for p in required if p.kind == p.POSITIONAL_OR_KEYWORD}
            if kwargs:
                bound, count = table.bind(*table.respelled(tuple(args), kwargs))[0], count + 1
                assert [*bound] == [*args, *kwargs], table.name
    assert count > 200


@pytest.mark.parametrize(
    ("f", "kwargs"),
    [
        (np.linalg.det, {"a": M}),
        (np.pad, {"pad_width": 1, "array": M}),
        (scipy.fft.fft, {"x": M, "n": 3}),
        (jax.scipy.special.xlogy, {"y": jnp.asarray(M), "x": jnp.asarray(M.T)}),
        (torch.atan2, {"other": torch.tensor(M), "input": torch.tensor(M.T)}),
        (torch.pow, {"input": torch.tensor(M), "exponent": 3}),
        (torch.linalg.det, {"A": torch.tensor(M)}),
        (torch.sum, {"input": torch.tensor(M), "axis": 0, "keepdims": True}),
    ],
)
def test_a_call_by_keywords(f, kwargs):
    for got in value(f, **kwargs), rules.wrap(f)(**kwargs):
        assert_allclose(got, f(**kwargs), strict=True)


def test_keywords_under_grad_and_override():
    cofactors = [[3, -0.5], [-1, 2]]
    assert_allclose(rules.grad(lambda A: np.linalg.det(a=A))(M), cofactors)
    A = torch.tensor([[0.0, 0], [0, 2]], requires_grad=True)
    with adapters.torch.override():
        torch.linalg.det(A=A).backward()
    assert_allclose(A.grad, [[2, 0], [0, 0]])


def pencil(A):
    return A, A @ A + np.eye(len(A))


@pytest.mark.parametrize(
    ("f", "make", "options"),
    [
        (np.linalg.eigh, np.array, {"UPLO": "U"}),
        (np.linalg.svd, np.array, {"hermitian": True}),
        (scipy.linalg.eigh, np.array, {}),
        (scipy.linalg.eigh, np.array, {"lower": False}),
        (scipy.linalg.eigh, pencil, {"lower": False}),
        (scipy.linalg.svd, lambda A: A[1:], {"lapack_driver": "gesvd"}),
        (torch.linalg.eigh, torch.tensor, {"UPLO": "U"}),
        (jnp.linalg.eigh, jnp.asarray, {"UPLO": "U"}),
        (jnp.linalg.svd, jnp.asarray, {"hermitian": True}),
        (jax.scipy.linalg.eigh, jnp.asarray, {"lower": False}),
    ],
)
@pytest.mark.parametrize("unit", [0, 1j])
def test_vectors_have_the_librarys_signs(f, make, options, unit):
    A, B = np.random.default_rng(0).normal(size=(2, 40, 40))
    args = atoms(make((A + A.T) + unit * (B - B.T)))
    for got, want in zip(value(f, *args, **options), f(*args, **options), strict=True):
        assert_allclose(got, want, atol=1e-9)


def test_a_loss_of_scipys_vectors_has_its_own_slope():
    A, E = (Z + Z.T for Z in np.random.default_rng(1).normal(size=(2, 5, 5)))
    slope = rules.grad(lambda t: rules.wrap(scipy.linalg.eigh)(A + t * E)[1].sum())(0.0)
    V, *near = (scipy.linalg.eigh(A + t * E)[1] for t in (0, -1e-6, 1e-6))
    ends = [(U * np.sign((U * V).sum(0))).sum() for U in near]  # SciPy's signs jump.
    assert slope == pytest.approx((ends[1] - ends[0]) / 2e-6, rel=1e-6)


@pytest.mark.parametrize(
    ("f", "args"),
    [
        *[(f, [torch.tensor(SPECIAL)]) for f in (torch.angle, torch.sign, torch.sgn)],
        (np.full_like, [np.ones(2, np.float32), 0.1, np.float64]),
        (np.full_like, [np.ones(2, np.float32), 2**40 + 1, np.int64]),
        (torch.full_like, [torch.ones(2), -0.0]),
        (np.convolve, [np.array([1.0, 2, 3]), np.array([1, np.inf])]),
    ],
)
def test_special_values(f, args):
    got, want = np.asarray(value(f, *args)), np.asarray(f(*args))
    assert_array_equal(got, want, strict=True)
    assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[got == 0]))


@pytest.mark.parametrize("rcond", [0.5, 1.0])
def test_a_singular_value_at_the_cut_off(rcond):
    A, b = np.diag([1, 0.5, 0.25]), np.ones(3)
    for f, make, options in [
        (jnp.linalg.lstsq, jnp.asarray, {}),
        (np.linalg.lstsq, np.array, {}),
        (torch.linalg.lstsq, torch.tensor, {"driver": "gelsd"}),
    ]:
        args = make(A), make(b), rcond
        got, want = value(f, *args, **options), f(*args, **options)
        assert_allclose(got[0], want[0])
        assert got[2] == want[2]


@pytest.mark.parametrize(
    ("f", "args", "kwargs"),
    [
        (torch.linalg.solve, [torch.eye(3).expand(3, 3, 3), torch.ones(3, 3)], {"left": False}),
        (torch.sign, [torch.tensor(1j)], {}),
        (torch.gather, [torch.ones(3), 0, torch.tensor([-1])], {}),
        (torch.index_select, [torch.ones(3), 0, torch.tensor([-1])], {}),
        (scipy.linalg.pinv, [M], {"rtol": -1}),
    ],
)
def test_what_the_library_refuses(f, args, kwargs):
    for call in f, rules.wrap(f):
        with pytest.raises((RuntimeError, ValueError, IndexError)):
            call(*args, **kwargs)

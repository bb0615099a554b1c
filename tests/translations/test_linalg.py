"""Each library's linear algebra keeps its own meaning, defaults and results."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
import scipy.linalg
import torch

import rules
from adapters.torch import wrap
from rules.core.dispatch.tables import lookup
from rules.core.values.trees import atoms, map_leaves
from rules.testing import check_rule
from tests.support.libraries import host, to
from tests.support.samples.table import CUBE, ROW, SQUARE, STACK, X, values

# Neither is Hermitian, so it matters which triangle is read. Either one is positive definite.
A, REAL = SQUARE, SQUARE.real
B, TALL, FLAT = values(4, 2), values(4, 3), np.diag([1.0, 1e-3, 0.0])[:, :2]
INDEFINITE = np.array([[-1.0, 2.0], [0.5, 3.0]])

ARRAYS = {
    "matmul": [(STACK, ROW)],
    "dot": [(X, CUBE), (ROW, 2.5)],
    "inner": [(X, STACK)],
    "vdot": [(X, X.T + 1)],
    "vecdot": [(X.T, ROW, {"axis": 0})],
    "outer": [(X, ROW)],
    "tensordot": [(X, CUBE, (1, 1))],
    "einsum": [("ij,kj", X, X + 1, {"optimize": True})],
    "kron": [(X, ROW)],
    "cross": [(X.T, ROW, 0, 0, 0)],
    "trace": [(CUBE, 1)],
    "diag": [(ROW, 1)],
    "diagonal": [(CUBE, 1, 2, 1)],
    "matrix_transpose": [(CUBE,)],
}

LINALG = {
    **{name: [(STACK,)] for name in ("det", "slogdet", "inv", "trace", "diagonal", "svdvals")},
    "matmul": [(X, ROW)],
    "vecdot": [(X, ROW)],
    "outer": [(ROW, ROW + 1)],
    "tensordot": [(X, CUBE)],
    "cross": [(X, ROW)],
    "multi_dot": [([ROW, X.T, B.T, A],)],
    "matrix_power": [(A, -2)],
    "norm": [(CUBE, "nuc", (2, 0), True), (X, 2), (X, -2)],
    "vector_norm": [(CUBE, {"ord": 3, "axis": (0, 2)})],
    "matrix_norm": [(CUBE, {"ord": 2, "keepdims": True})],
    "solve": [(STACK, ROW), (STACK, X.T)],
    "pinv": [(TALL,), (FLAT, 0.01), (A, {"hermitian": True})],
    "lstsq": [(TALL, B[:, 0]), (X, B[:2]), (FLAT, ROW, 0.01)],
    "cholesky": [(A,), (A, {"upper": True})],
    "qr": [(TALL,), (TALL, "r"), (TALL, "complete")],
    "svd": [(TALL,), (A, True, False, True)],
    "eig": [(INDEFINITE,), (REAL,)],
    "eigvals": [(INDEFINITE,)],
    "eigh": [(A,), (A, "U")],
    "eigvalsh": [(A,)],
}

SCIPY_LIKE = {
    **{name: [(A,)] for name in ("det", "inv", "expm")},
    "solve": [(A, B), *[(A, B, {"assume_a": kind}) for kind in ("pos", "sym")]],
    "solve_triangular": [(A, B, "C")],
    "cho_solve": [((A, True), B)],
    "cholesky": [(A,), (A, True)],
    "lu": [(TALL,), (TALL, True)],
    "qr": [(TALL,), (TALL, {"mode": "r"}), (TALL, {"mode": "economic"})],
    "svd": [(TALL, False)],
    "eigh": [(A, {"lower": False})],
    "polar": [(TALL,)],
    "sqrtm": [(REAL,), (INDEFINITE,)],
    "solve_sylvester": [(A, STACK[0], TALL)],
}

SCIPY = {
    **SCIPY_LIKE,
    "solve": [
        *SCIPY_LIKE["solve"],
        (A, B, True, {"assume_a": "her"}),
        (REAL, B.real, {"assume_a": "lower triangular", "transposed": True}),
        (STACK, ROW),
    ],
    "norm": [(X, 1)],
    "pinv": [(TALL,), (FLAT, {"atol": 6e-4, "rtol": 6e-4, "return_rank": True})],
    "lstsq": LINALG["lstsq"],
    "svdvals": [(TALL,)],
    "eig": LINALG["eig"],
    "eigvals": LINALG["eigvals"],
    "eigvalsh": [(A,)],
    "logm": SCIPY_LIKE["sqrtm"],
    "solve_continuous_lyapunov": [(A, A.T)],
    "solve_discrete_lyapunov": [(A, A.T)],
}


def cases(tables):
    for module, table in tables.items():
        for name, calls in table.items():
            for i, call in enumerate(calls):
                args, kwargs = (call[:-1], call[-1]) if type(call[-1]) is dict else (call, {})
                label = f"{module.__name__}.{name}-{i}"
                yield pytest.param(getattr(module, name), args, kwargs, id=label)


def without_phases(f, y):
    if f.__name__ in ("eig", "eigh", "svd") and isinstance(y, tuple):
        return [abs(part) for part in y]
    return y


def assert_same(f, y, expected):
    assert isinstance(y, tuple) == isinstance(expected, tuple)
    assert getattr(y, "_fields", None) == getattr(expected, "_fields", None)
    assert [host(a).dtype for a in atoms(y)] == [host(a).dtype for a in atoms(expected)]
    for a, b in zip(*(atoms(without_phases(f, z)) for z in (y, expected)), strict=True):
        np.testing.assert_allclose(host(a), host(b), atol=1e-12, rtol=1e-11, strict=True)


@pytest.mark.parametrize(
    ("f", "args", "kwargs"), list(cases({np: ARRAYS, np.linalg: LINALG, scipy.linalg: SCIPY}))
)
def test_numpy_and_scipy(f, args, kwargs):
    assert_same(f, rules.rrule(f, *args, **kwargs)[0], f(*args, **kwargs))
    # FLAT is at a cut-off. The checker compares phases too, and they vary with LAPACK's routine.
    other_routine = f is scipy.linalg.eigh or (f is np.linalg.eigh and args[1:])
    if args[0] is not FLAT and not other_routine:
        check_rule(f, *args, kwargs=kwargs, invariant=lambda y: without_phases(f, y))


JAX_ONLY = {
    "matmul": [(X, ROW, {"precision": "highest"})],
    **{name: LINALG[name][-1:] for name in ("pinv", "lstsq", "svd", "eigvals")},
    "cholesky": [(A,), (A, {"upper": True, "symmetrize_input": False})],
    "eigh": [(A, "U"), (A, "U", False)],
    "eigvalsh": [(A,)],
}
JAX_SCIPY = {
    **{name: SCIPY_LIKE[name][:1] for name in ("cholesky", "eigh", "sqrtm", "lu")},
    "solve": SCIPY_LIKE["solve"][1:],
}


@pytest.mark.parametrize(
    ("f", "args", "kwargs"), list(cases({jnp.linalg: JAX_ONLY, jax.scipy.linalg: JAX_SCIPY}))
)
def test_jax_where_it_differs(f, args, kwargs):
    def both():
        given = map_leaves(jnp.asarray, args, lambda x: isinstance(x, np.ndarray))
        return lookup(f).body(*given, **kwargs), f(*given, **kwargs)

    assert_same(f, *jax.jit(both)())


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (torch.linalg.cholesky, ()),
        (torch.linalg.eigvalsh, ("U",)),
        (torch.linalg.solve, (ROW.real,)),
        (torch.Tensor.logdet, ()),
        (torch.Tensor.__matmul__, (X.real.T,)),
    ],
    ids=lambda v: getattr(v, "__name__", ""),
)
def test_torch_has_its_own_gradient_at_a_matrix_that_is_not_symmetric(f, args):
    x, *args = (to("torch", a) if isinstance(a, np.ndarray) else a for a in (STACK.real, *args))
    y, pullback = rules.rrule(f, x, *args)
    expected, vjp = torch.func.vjp(lambda x: f(x, *args), x)
    torch.testing.assert_close((y, pullback(y)[1]), (expected, *vjp(y)))


def test_torch_solve_under_nested_vmap():
    """torch's own `lu_solve` is wrong here."""
    stack, b = to("torch", STACK.real), to("torch", ROW.real)
    found = torch.vmap(torch.func.jacrev(lambda A: wrap(torch.linalg.solve)(A, b)))(stack)
    inverse = stack.inverse()
    torch.testing.assert_close(found, -torch.einsum("sij,sk->sijk", inverse, inverse @ b))


def test_torch_normalize_divides_a_short_vector_by_eps():
    x = torch.tensor([[0.0, 0.0], [3.0, 4.0]])
    _, pullback = rules.rrule(torch.nn.functional.normalize, x, eps=0.5)
    torch.testing.assert_close(pullback(1.0)[1], torch.tensor([[2, 2], [0.032, -0.024]]))


def test_scipy_checks_that_its_input_is_finite():
    with pytest.raises(ValueError, match=r"scipy\.linalg\.inv.*NaN"):
        rules.rrule(scipy.linalg.inv, np.nan * REAL)
    assert np.isnan(rules.rrule(scipy.linalg.det, np.nan * REAL, check_finite=False)[0])


@pytest.mark.parametrize(
    ("f", "args", "kwargs"),
    [
        (np.matmul, (A, A), {"out": A.copy()}),
        (np.dot, (A, A), {"precision": "highest"}),
        (np.einsum, ("ii", A), {"dtype": complex}),
        (np.linalg.qr, (A, "raw"), {}),
        (np.linalg.solve, (A, B), {"assume_a": "pos"}),
        (scipy.linalg.eigh, (A, A), {"type": 2}),
        (scipy.linalg.eigh, (A,), {"subset_by_index": (0, 1)}),
        (scipy.linalg.qr, (A,), {"pivoting": True}),
        (scipy.linalg.solve, (A, B), {"assume_a": "banded"}),
        (jnp.matmul, (A, A), {"preferred_element_type": complex}),
        (jax.scipy.linalg.cho_solve, ((STACK, True), X), {}),
        (torch.linalg.lu, (torch.eye(2),), {"pivot": False}),
    ],
    ids=lambda v: getattr(v, "__name__", ""),
)
def test_an_option_that_is_not_covered_raises(f, args, kwargs):
    with pytest.raises((rules.NoRuleError, NotImplementedError), match=": no rule covers"):
        rules.rrule(f, *args, **kwargs)

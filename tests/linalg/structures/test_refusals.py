"""Every public function on every structure: a result, or an error that says what is wrong."""

import inspect
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse

from rules import NoRuleError, linalg
from rules.linalg import Hermitian, Kronecker, LowRankUpdate, PositiveDefinite, Structure
from tests.support.structures import KINDS, N


@dataclass(frozen=True, eq=False)
class Bare(Structure):
    """A user's structure that has no kernels yet."""

    values: np.ndarray
    shape = (N, N)


FUNCTIONS = {name: f for name in linalg.__all__ if not inspect.isclass(f := getattr(linalg, name))}
NESTS = {
    "plain": lambda A: A,
    "Hermitian": Hermitian,
    "PositiveDefinite": PositiveDefinite,
    "factorized": linalg.factorize,
    "declared factors": lambda A: PositiveDefinite(linalg.factorize(Hermitian(A))),
    "factorized declaration": lambda A: linalg.factorize(PositiveDefinite(A)).mT,
    "Shifted": lambda A: linalg.Shifted(A, 2.0),
    "declared shift": lambda A: PositiveDefinite(linalg.Shifted(Hermitian(A), 1.0)),
    "Kronecker": lambda A: Kronecker(Hermitian(A), PositiveDefinite(np.eye(1))),
    "update": lambda A: Hermitian(LowRankUpdate(Hermitian(A), np.ones((N, 1)))),
}
MATRICES = {
    **{k: lambda kind=kind: kind.build(*[x[0] for x in kind.fields]) for k, kind in KINDS.items()},
    "Bare": lambda: Bare(np.ones(N)),
    "Cholesky factor": lambda: linalg.cholesky(MATRICES["PositiveDefinite Sparse"]()),
    "eigenvectors": lambda: linalg.eigh(MATRICES["Diagonal"]()).eigenvectors,
    "SciPy": lambda: scipy.sparse.csr_array(np.eye(N)),
}


def calls(name, A, other):
    """Arguments with A in each required place, and `other` in the rest."""
    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    count = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    special = {
        "cho_solve": [((A, True), other), ((other, True), A)],
        "einsum": [("ij,jk", A, other)],
        "funmh": [(np.exp, A)],
        "eigsh": [(A, 2)],
        "svd_truncated": [(A, 2)],
        "matrix_power": [(A, 2)],
        "powmh": [(A, 0.5)],
    }
    return special.get(name) or [
        [*[other] * k, A, *[other] * (count - k - 1)] for k in range(count)
    ]


def nested(kind):
    for nest, f in NESTS.items():
        try:
            yield nest, f(MATRICES[kind]())
        except NoRuleError:
            continue


@pytest.mark.sweep(one_in=8)
@pytest.mark.parametrize("kind", MATRICES)
def test_a_call_gives_a_result_or_has_no_rule(kind):
    faults = []
    for nest, A in nested(kind):
        for name, f in FUNCTIONS.items():
            for args in calls(name, A, np.eye(N)):
                try:
                    f(*args)
                except NoRuleError:
                    continue
                except Exception as error:
                    # Whether undeclared factors are Hermitian depends on their values.
                    if "needs a Kronecker of Hermitian factors" not in str(error):
                        faults.append(f"{name} of {nest}: {error!r:.150}")
    assert not faults, "\n".join(faults)


@pytest.mark.sweep(one_in=8)
@pytest.mark.parametrize("kind", MATRICES)
def test_shapes_that_do_not_fit_are_both_named(kind):
    faults, others = [], [np.ones(5), np.eye(5), linalg.Diagonal(np.ones(5))]
    for nest, A in nested(kind):
        for name in sorted(FUNCTIONS.keys() - {"kron", "outer", "einsum"}):
            for other, args in [(x, args) for x in others for args in calls(name, A, x)]:
                if not any(x is other for x in args) or (name == "cho_solve" and other.ndim < 2):
                    continue
                try:
                    FUNCTIONS[name](*args)
                    message = "no error"
                except NoRuleError:
                    continue
                except Exception as error:
                    message = repr(error)
                if not all(s in message for s in ("ValueError", str(A.shape), str(other.shape))):
                    faults.append(f"{name} of {nest}: {message:.150}")
    assert not faults, "\n".join(faults)


def ones(*shape):
    return np.ones(shape)


WIDE = linalg.Sparse(ones(2, 1), [0], [0], (3, 4))
MISFITS = [
    ("matmul", lambda: ones(2, 5) @ WIDE, (2, 5), (2, 3, 4)),
    ("matmul", lambda: ones(5, 1, 3) @ WIDE, (5, 1, 3), (2, 3, 4)),
    ("matmul", lambda: WIDE @ ones(5, 4, 1), (2, 3, 4), (5, 4, 1)),
    ("matmul", lambda: linalg.matmul(ones(2, 3, 4), ones(5, 4, 1)), (2, 3, 4), (5, 4, 1)),
    (
        "solve",
        lambda: linalg.solve(linalg.Diagonal(ones(2, 3)), ones(5, 3, 1)),
        (2, 3, 3),
        (5, 3, 1),
    ),
    ("Tridiagonal", lambda: linalg.Tridiagonal(ones(2), ones(4), ones(3)), (2,), (4,)),
    ("Tridiagonal", lambda: linalg.Tridiagonal(ones(2, 3), ones(5, 4), ones(3)), (2, 3), (5, 4)),
    ("Banded", lambda: linalg.Banded(ones(2, 5), 1, 1), (2, 5), (3, 5)),
    ("Sparse", lambda: linalg.Sparse(ones(2, 3), [0], [0], (1, 1)), (2, 3), (1,)),
    ("Kronecker", lambda: Kronecker(ones(2, 1, 4), ones(3, 5, 1)), (2, 1, 4), (3, 5, 1)),
    ("LowRankUpdate", lambda: LowRankUpdate(ones(3, 3), ones(4, 1)), (3, 3), (4, 1)),
    ("LowRankUpdate", lambda: LowRankUpdate(ones(2, 3, 3), ones(5, 3, 1)), (2, 3, 3), (5, 3, 1)),
    (
        "Operator",
        lambda: linalg.Operator(max, 1, (3, 3), preconditioner=ones(2, 2)),
        (3, 3),
        (2, 2),
    ),
]


@pytest.mark.parametrize(("name", "f", "first", "second"), MISFITS)
def test_batches_and_fields_that_do_not_fit_are_both_named(name, f, first, second):
    with pytest.raises(ValueError, match=f"^{name}: ") as caught:
        f()
    assert str(first) in str(caught.value) and str(second) in str(caught.value)


@pytest.mark.parametrize("b", [[1.0, 2.0], linalg.Diagonal(ones(2))])
def test_a_right_hand_side_that_is_no_array_is_the_one_named(b):
    with pytest.raises(NoRuleError, match="solve: the argument 'b' must be a dense array"):
        linalg.solve(linalg.Sparse(ones(2), [0, 1], [0, 1], (2, 2)), b)

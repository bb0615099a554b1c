"""Structures and dense solvers on generated matrices, against 50-digit dense mathematics.

Wherever SciPy's LU is accurate, each result must be nearly as accurate. Elsewhere it may be loud.
"""

import functools

import mpmath
import numpy as np
import pytest
import scipy.linalg

import rules
from rules import base
from rules.linalg import (
    Diagonal,
    Hermitian,
    Kronecker,
    LowRankUpdate,
    Operator,
    PositiveDefinite,
    Sparse,
    Triangular,
    det,
    factorize,
    inv,
    matmul,
    slogdet,
    solve,
    to_dense,
)
from tests.support.matrices import cases, matrix, normal, right_side

N = 7
DTYPES = "float32", "float64", "complex128"
ROWS, COLUMNS = np.indices((N, N)).reshape(2, -1)


def sparse(M):
    return Sparse(base.reshape(M, (-1,)), ROWS, COLUMNS, (N, N))


def herm(M):
    return (M + M.conj().T) / 2


def updated(M, L, R=None):
    return M + L @ (L if R is None else R).conj().T


def alone(A, seed):
    return [A]


def split(A, seed):
    """M, L and R with A = M + L Rᴴ, where M is singular for odd seeds, and else nearly so."""
    wide, rng = A.astype(np.result_type(A, float)), np.random.default_rng(seed)
    E = np.eye(N)[:, rng.permutation(N)[:2]]
    L = wide @ E * (1 - (1 - seed % 2) * np.finfo(A.dtype).eps ** 0.6)
    return [X.astype(A.dtype) for X in (wide - L @ E.T, L, E)]


def on_a_diagonal(A, seed):
    """Two rows and columns of A, which are of rank 4, on a diagonal with small or zero entries."""
    wide, rng = A.astype(np.result_type(A, float)), np.random.default_rng(seed)
    E = np.eye(N)[:, rng.permutation(N)[:2]]
    d = abs(wide).max(1) ** 0.5 * abs(wide).max(0) ** 0.5
    d = d * np.where(E.any(1), (1 - seed % 2) * np.finfo(A.dtype).eps ** 0.6, 1)
    rest = (np.eye(N) - E @ E.T) @ wide.conj().T @ E
    return [X.astype(A.dtype) for X in (d, np.c_[wide @ E, E], np.c_[E, rest])]


def with_a_root(A, seed):
    """A diagonal with two tiny entries, and three columns of a factor of A."""
    U = np.linalg.cholesky(A.astype(np.result_type(A, float)))[:, :3]
    d = A.diagonal().real * np.where(np.arange(N) < 2, (seed % 2) * np.finfo(A.dtype).eps, 1)
    return [d.astype(A.real.dtype), U.astype(A.dtype)]


def operator(M):
    return Operator(lambda M, x: matmul(M, x), M, (N, N))


def two_factors(A, seed):
    return [A, matrix("graded", 2, seed, A.dtype)]


def same(M):
    return M


def diagonal_update(d, *factors):
    return LowRankUpdate(Diagonal(d), *factors)


def dense_diagonal_update(d, *factors):
    return updated(np.diag(d), *factors)


ANY, HERMITIAN, DEFINITE = "general indefinite definite", "indefinite definite", "definite"
# The symmetries that it takes, its fields, the structure, and the dense matrix.
KINDS = {
    "array": (ANY, alone, same, same),
    "factorized array": (ANY, alone, factorize, same),
    "Diagonal": (DEFINITE, lambda A, seed: [A.diagonal().copy()], Diagonal, np.diag),
    "Triangular": (DEFINITE, alone, Triangular, np.triu),
    "Hermitian": (HERMITIAN, alone, Hermitian, herm),
    "PositiveDefinite": (DEFINITE, alone, PositiveDefinite, herm),
    "Kronecker": ("general", two_factors, Kronecker, np.kron),
    "update of an array": (ANY, split, LowRankUpdate, updated),
    "update of factors": (ANY, split, lambda M, *L: LowRankUpdate(factorize(M), *L), updated),
    "update of Sparse": (DEFINITE, split, lambda M, *L: LowRankUpdate(sparse(M), *L), updated),
    "update of Diagonal": (ANY, on_a_diagonal, diagonal_update, dense_diagonal_update),
    "definite update": (
        DEFINITE,
        with_a_root,
        lambda d, U: PositiveDefinite(diagonal_update(d, U)),
        dense_diagonal_update,
    ),
    "GMRES": (ANY, alone, operator, same),
    "CG": (DEFINITE, alone, lambda M: PositiveDefinite(operator(M)), herm),
}


def exact(x):
    return np.vectorize(
        lambda v: mpmath.mpmathify(v.item() if hasattr(v, "item") else v), [object]
    )(x)


def rounded(x):
    return np.array(x, complex)


def mathematics(X, determinant, b, E, F):
    """Values and derivatives, from the inverse X and the matrix's first two derivatives."""
    x, XE = X @ b, X @ E
    slope = np.trace(XE)
    return {
        "solve": x,
        "solve'": -XE @ x,
        "inv": X,
        "inv'": -XE @ X,
        "det": determinant,
        "det'": determinant * slope,
        "logdet'": slope,
        "logdet''": np.trace(X @ F) - np.trace(XE @ XE),
    }


def ours(name, A, b):
    if name.startswith("solve"):
        return solve(A, b)
    return {"i": lambda: to_dense(inv(A)), "d": lambda: det(A), "l": lambda: slogdet(A)[1]}[
        name[0]
    ]()


def outcomes(kind, family, n, seed, dtype, symmetry):
    """For each quantity, our error and SciPy's, in units of the precision."""
    _, fields_of, build, dense = KINDS[kind]
    fields, rng = (
        fields_of(matrix(family, n, seed, dtype, symmetry), seed),
        np.random.default_rng(1),
    )
    # Each entry moves by a share of its own size, and the zeros of a diagonal by one of the next.
    sizes = [np.maximum(abs(x), np.median(abs(x))) if x.ndim == 1 else abs(x) for x in fields]
    moves = [(s * normal(rng, x.shape, x.dtype)).astype(x.dtype) for s, x in zip(sizes, fields)]
    real = np.finfo(dtype).dtype.type

    def at(t, f=build, fields=fields, moves=moves):
        return f(*[x + t * v for x, v in zip(fields, moves)])

    M = dense(*fields)
    b = right_side(M, seed)
    with mpmath.workdps(50):
        before, A, after = (
            at(t, dense, [*map(exact, fields)], [*map(exact, moves)]) for t in (-1, 0, 1)
        )
        E, F, A = (after - before) / 2, after - 2 * A + before, mpmath.matrix(A.tolist())
        if not (determinant := mpmath.det(A)):
            return
        X = np.array((A**-1).tolist())
        truth = {k: rounded(v) for k, v in mathematics(X, determinant, exact(b), E, F).items()}
    E, F, X = rounded(E), rounded(F), rounded(X)
    with np.errstate(all="ignore"):
        lu = scipy.linalg.lu_factor(M)
        inverse = scipy.linalg.lu_solve(lu, np.eye(len(M), dtype=M.dtype))
        theirs = mathematics(inverse, complex(scipy.linalg.det(M)), b, E, F)
    terms = abs(X.T * E).sum()
    scales = {"logdet'": terms, "det'": abs(truth["det"]) * terms, "logdet''": terms**2}
    for name, want in truth.items():
        if (kind in ("GMRES", "CG") and "solve" not in name) or (
            "Sparse" in kind and "inv" in name
        ):
            continue
        size = scales.get(name, abs(want).max())
        if not np.finfo(dtype).tiny * 1e3 < size < np.finfo(dtype).max / 1e3:
            continue
        weights = normal(rng, want.shape, dtype) if name[:3] != "log" else np.array(1.0)
        f, other = lambda t, name=name: ours(name, at(t), b), theirs[name]
        if "'" in name:
            want, other = (np.sum(weights * y).real for y in (want, other))
            f = functools.partial(
                lambda f, w, t: base.sum(base.real(w * f(t))), f, weights.astype(dtype)
            )
        for _ in range(name.count("'")):
            f = rules.grad(f)
        try:
            got = f(real(0))
        except RuntimeError as error:
            assert "did not converge" in str(error)
            got = real(np.nan)
        assert np.finfo(got.dtype).dtype == real
        yield name, *[np.max(abs(y - want)) / size / np.finfo(dtype).eps for y in (got, other)]


def verdict(kind, dtype, error, theirs):
    eps = np.finfo(dtype).eps
    allowed = 100 * eps**-0.25 if kind in ("GMRES", "CG") else 300
    if error <= allowed + 30 * theirs:
        return "right"
    if not theirs * eps < eps**0.5 and (np.isnan(error) or not theirs * eps < 0.1):
        return "ill conditioned"
    return "loud" if np.isnan(error) else "wrong"


CASES = [
    (kind, *case)
    for kind, (symmetries, *_) in KINDS.items()
    for case in cases([N], range(2), DTYPES, symmetries.split())
]


@pytest.mark.sweep(one_in=16)
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case)))
def test_as_accurate_as_scipy(case):
    verdicts = {name: verdict(case[0], case[4], *errors) for name, *errors in outcomes(*case)}
    assert not {name: v for name, v in verdicts.items() if v in ("loud", "wrong")}

"""Each structure beside the dense matrix that it means, which is written here with plain NumPy."""

from typing import Any, NamedTuple

import numpy as np

from rules.linalg import (
    Banded,
    Diagonal,
    Hermitian,
    Kronecker,
    LowRankUpdate,
    Operator,
    PositiveDefinite,
    Shifted,
    Sparse,
    Triangular,
    Tridiagonal,
    factorize,
    matmul,
    matrix_transpose,
)
from tests.support.samples.table import values

N = 6
# Every entry of the diagonal, (1, 4) twice, and nothing symmetric.
ROWS = np.array([0, 1, 2, 3, 4, 5, 1, 1, 3, 5, 0, 2])
COLUMNS = np.array([0, 1, 2, 3, 4, 5, 4, 4, 0, 2, 3, 1])


class Kind(NamedTuple):
    build: Any
    dense: Any
    """For one member of a batch."""
    fields: list
    """Each has a batch of 2."""
    more: str = ""
    """The functions that it has beyond those of every structure with entries."""


def small(*shape, seed=0):
    return values(2, *shape, low=-0.5, high=0.5, seed=seed)


def square(n, seed=0):
    return small(n, n, seed=seed) * 0.6 + 2 * np.eye(n)


def herm(A):
    return (A + A.conj().T) / 2


def tridiagonal(lower, diagonal, upper):
    return np.diag(lower, -1) + np.diag(diagonal) + np.diag(upper, 1)


def banded(bands, lower=2, upper=1):
    i, j = np.indices((N, N))
    inside = (-upper <= i - j) & (i - j <= lower)
    return np.where(inside, bands[np.clip(upper + i - j, 0, lower + upper), j], 0)


def sparse(v):
    return np.einsum("k,ki,kj->ij", v, np.eye(N)[ROWS], np.eye(N)[COLUMNS])


def as_sparse(v):
    return Sparse(v, ROWS, COLUMNS, (N, N))


def as_operator(M):
    return Operator(lambda M, x: matmul(M, x[..., None])[..., 0], M, M.shape)


D = small(N) + 2
SIGNED = D * [1, -1, 1, 1, -1, -1]
THREE = [small(N - 1), D, small(N - 1, seed=1)]
PIVOTING = [3 * THREE[0] + 2, small(N), THREE[2] - 1]
BANDS = small(4, N) * 0.7 + 2 * (np.arange(4) == 1)[:, None]
ENTRIES = small(12) + 2 * (np.arange(12) < N)
U, V = small(N, 2), small(N, 2, seed=1)
SPECTRAL = "inv eigh eigvalsh expm"

KINDS = {
    "Diagonal": Kind(Diagonal, np.diag, [SIGNED], SPECTRAL),
    "Triangular": Kind(Triangular, np.triu, [square(N)], "inv expm"),
    "unit Triangular": Kind(
        lambda M: Triangular(M, True, True),
        lambda M: np.tril(M, -1) + np.eye(N),
        [square(N)],
        "inv expm",
    ),
    "Hermitian": Kind(Hermitian, herm, [square(N) - 4 * np.diag(np.arange(N) % 2)], SPECTRAL),
    "Tridiagonal": Kind(Tridiagonal, tridiagonal, PIVOTING),
    "Banded": Kind(lambda B: Banded(B, 2, 1), banded, [BANDS[:, [1, 0, 2, 3]] + 1]),
    "Sparse": Kind(as_sparse, sparse, [ENTRIES * np.where(np.arange(12) < 2, -0.1, 1)]),
    "LowRankUpdate": Kind(
        lambda d, L, R: LowRankUpdate(Diagonal(d), L, R),
        lambda d, L, R: np.diag(d) + L @ R.conj().T,
        [SIGNED, U, V],
        "inv",
    ),
    "LowRankUpdate of Sparse": Kind(
        lambda v, L: LowRankUpdate(as_sparse(v), L),
        lambda v, L: sparse(v) + L @ L.conj().T,
        [ENTRIES, U],
    ),
    "Kronecker": Kind(Kronecker, np.kron, [square(2) * [1, -1], square(3)], "inv"),
    "Kronecker of structures": Kind(
        lambda d, M: Kronecker(Diagonal(d), Triangular(M)),
        lambda d, M: np.kron(np.diag(d), np.triu(M)),
        [D[:, :3], square(2)],
        "inv",
    ),
    "Kronecker of PositiveDefinite": Kind(
        lambda A, B: Kronecker(PositiveDefinite(A), PositiveDefinite(B)),
        lambda A, B: np.kron(herm(A), herm(B)),
        [square(2), square(3)],
        "inv cholesky eigh eigvalsh",
    ),
    "Shifted Kronecker": Kind(
        lambda A, B, s: Shifted(Kronecker(Hermitian(A), Hermitian(B)), s),
        lambda A, B, s: np.kron(herm(A), herm(B)) + s * np.eye(N),
        [square(2) * [1, -1], square(3), small() + 1],
    ),
    "Operator": Kind(as_operator, lambda M: M, [square(N)]),
    "factorized array": Kind(factorize, lambda M: M, [square(N)[:, ::-1].copy()], "inv"),
}
DEFINITE = {
    "array": Kind(lambda M: M, lambda M: M, [square(N)], f"{SPECTRAL} cholesky"),
    "Diagonal": Kind(Diagonal, np.diag, [D], f"{SPECTRAL} cholesky"),
    "Tridiagonal": Kind(Tridiagonal, tridiagonal, THREE),
    "Banded": KINDS["Banded"]._replace(fields=[BANDS]),
    "Sparse": Kind(as_sparse, sparse, [ENTRIES]),
    "LowRankUpdate": KINDS["LowRankUpdate"]._replace(fields=[D, U / 2, V]),
    "Kronecker": KINDS["Kronecker of PositiveDefinite"],
    "Operator": KINDS["Operator"],
}


def _around(kind, outer, dense):
    return kind._replace(
        build=lambda *xs: outer(kind.build(*xs)), dense=lambda *xs: dense(kind.dense(*xs))
    )


for name, kind in DEFINITE.items():
    KINDS[f"PositiveDefinite {name}"] = _around(kind, PositiveDefinite, herm)
for name in "Sparse", "Banded", "Operator":
    KINDS[f"Hermitian {name}"] = _around(DEFINITE[name], Hermitian, herm)
for name in "Banded", "Sparse", "LowRankUpdate", "PositiveDefinite array", "factorized array":
    KINDS[f"transposed factors of {name}"] = _around(
        KINDS[name], lambda A: matrix_transpose(factorize(A)), np.transpose
    )

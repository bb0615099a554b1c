"""Seeded matrices of the kinds that people have, and that random ones never are.

`matrix(family, n, seed, dtype, symmetry)` is a nonsingular array, and `cases()` lists arguments
for it. A Hermitian one is so to the last bit. Before its rows and columns are scaled, none has a
condition number above 1e4, so that rounding to float32 leaves a definite one definite.
"""

import itertools

import numpy as np
import scipy.linalg

SYMMETRIES = ("general", "indefinite", "definite")


def normal(rng, shape, dtype):
    x = rng.standard_normal(shape)
    return x + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else x


def _with_values(values, rng, dtype, symmetry):
    """A full matrix with these singular values. If indefinite, every second is negated."""
    n = len(values)
    U, V = (np.linalg.qr(normal(rng, (n, n), dtype))[0] for _ in range(2))
    if symmetry == "indefinite":
        values = values * (-1.0) ** np.arange(1, n + 1)
    return (U * values) @ (V if symmetry == "general" else U).conj().T


def plain(n, rng, dtype, symmetry):
    return _with_values(rng.uniform(0.5, 5, n), rng, dtype, symmetry)


def poisson(n, rng, dtype, symmetry):
    """Second differences, with convection if general, and a shift if indefinite."""
    wind = rng.uniform(0.1, 0.9) if symmetry == "general" else 0
    A = 2 * np.eye(n) - (1 + wind) * np.eye(n, k=-1) - (1 - wind) * np.eye(n, k=1)
    # Halfway between two eigenvalues. Beyond 150 rows a mass term bounds the condition number.
    shift = 2 - 2 * np.cos(np.pi * (n // 2 + 0.5) / (n + 1)) if n > 1 else 3
    return A - (shift if symmetry == "indefinite" else -4e-4 * (n > 150)) * np.eye(n)


def blocks(n, rng, dtype, symmetry, part=plain):
    """Up to three decoupled blocks. For half of the seeds their rows are interleaved."""
    cuts = np.unique([0, *rng.integers(1, max(n, 2), 2), n])
    A = scipy.linalg.block_diag(*(part(m, rng, dtype, symmetry) for m in np.diff(cuts)))
    order = rng.permutation(n) if rng.integers(2) else np.arange(n)
    return A[np.ix_(order, order)]


def identity_rows(n, rng, dtype, symmetry, part=poisson):
    """Boundary conditions: a third of the rows are the identity's, the first and last among them.

    So are those columns, unless the matrix is general.
    """
    fixed = np.zeros(n, bool)
    fixed[[0, -1, *rng.permutation(n)[: max(n // 3 - 2, 0)]]] = n > 2
    A = np.eye(n, dtype=np.result_type(dtype, float))
    A[np.ix_(~fixed, ~fixed)] = part(np.sum(~fixed), rng, dtype, symmetry)
    if symmetry == "general":
        A[np.ix_(~fixed, fixed)] = -np.eye(n, k=1)[np.ix_(~fixed, fixed)]
    return A


def graded(n, rng, dtype, symmetry, part=plain):
    """Unknowns in different units: the diagonal spans half of the digits of `dtype`."""
    scales = np.geomspace(1, float(np.finfo(dtype).eps) ** 0.25, n)
    rows = rng.permutation(scales) * 10.0 ** rng.integers(-2, 3)
    columns = rng.permutation(scales) if symmetry == "general" else rows
    return rows[:, None] * part(n, rng, dtype, symmetry) * columns


def clusters(n, rng, dtype, symmetry):
    """Three groups of values, each as wide as the square root of the precision."""
    width = float(np.finfo(dtype).eps) ** 0.5
    values = rng.choice([0.1, 1, 7], n) * (1 + width * rng.uniform(-1, 1, n))
    return _with_values(values, rng, dtype, symmetry)


def repeated(n, rng, dtype, symmetry):
    """Copies of one block, so that values repeat exactly."""
    m = max(n // 3, 1)
    copies = [plain(m, rng, dtype, symmetry)] * (n // m)
    return scipy.linalg.block_diag(*copies, np.eye(n % m))


def low_rank(n, rng, dtype, symmetry):
    """Rank two, and a floor of a thousandth."""
    values = np.where(np.arange(n) < 2, rng.uniform(1, 5, n), 1e-3)
    return _with_values(values, rng, dtype, symmetry)


def mixture(n, rng, dtype, symmetry):
    """Graded blocks, each of a family of its own."""

    def part(m, *rest):
        families = plain, poisson, identity_rows, clusters, repeated, low_rank
        return families[rng.integers(len(families))](m, *rest)

    return graded(n, rng, dtype, symmetry, lambda *args: blocks(*args, part))


FAMILIES = {
    f.__name__: f
    for f in (plain, poisson, blocks, identity_rows, graded, clusters, repeated, low_rank, mixture)
}


def matrix(family, n, seed=0, dtype=np.float64, symmetry="general"):
    assert symmetry in SYMMETRIES
    A = FAMILIES[family](n, np.random.default_rng([seed, n]), dtype, symmetry)
    return (A if symmetry == "general" else (A + A.conj().T) / 2).astype(dtype)


def right_side(A, seed=0, columns=None):
    """A vector for `A`, or so many columns, each a thousandth of the one before."""
    B = normal(np.random.default_rng([seed, 1]), (len(A), columns or 1), A.dtype)
    B = (B * 1e-3 ** np.arange(columns or 1)).astype(A.dtype)
    return B if columns else B[:, 0]


def cases(sizes=(7,), seeds=(0,), dtypes=("float64",), symmetries=SYMMETRIES, families=FAMILIES):
    """The arguments of `matrix`, in every combination."""
    return list(itertools.product(families, sizes, seeds, dtypes, symmetries))

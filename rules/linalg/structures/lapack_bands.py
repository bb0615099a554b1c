"""One banded or tridiagonal matrix on the host. A zero pivot gives NaN."""

from typing import Any

import numpy as np

from rules.authoring import Array


def _lapack(name: str, x: Array) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, (x,))


def banded_lu(bands: Array, lower: int, upper: int) -> tuple[Array, Array]:
    room = np.zeros((lower, bands.shape[1]), bands.dtype)
    if not upper and np.isfinite(multipliers := bands[1:] / bands[0]).all():
        # Substitution is accurate in every row, whatever its scale. Exchanges would spoil that.
        return np.concatenate([room, bands[:1], multipliers]), np.arange(bands.shape[1])
    return _lapack("gbtrf", bands)(np.concatenate([room, bands]), lower, upper)[:2]


def banded_solve(lu: Array, pivots: Array, B: Array, lower: int, upper: int, trans: bool) -> Array:
    if not (abs(lu[lower + upper]) > 0).all():
        return B * np.nan
    # SciPy's wrappers shift the pivots in place.
    return _lapack("gbtrs", lu)(lu, lower, upper, B, pivots.copy(), trans=trans)[0]


def is_definite(bands: Array) -> bool:
    """Whether a Hermitian matrix is positive definite, given its diagonal and the bands below."""
    return _lapack("pbtrf", bands)(bands, lower=1)[1] == 0


def banded_cholesky(bands: Array) -> Array:
    """The bands of L, given a matrix's diagonal and the bands below. NaN unless it is definite."""
    L, info = _lapack("pbtrf", bands)(bands, lower=1)
    return L * np.nan if info else L


def slogdet_of(diagonal: Array, swaps: Array) -> tuple[Any, Any]:
    """The sign and log |det|, from the diagonal of U and a flag for each exchange of rows."""
    diagonal = diagonal.astype(np.result_type(diagonal, float))
    return (-1) ** int(swaps.sum()) * np.sign(diagonal).prod(), np.log(abs(diagonal)).sum()


def _tridiagonal_lu(entries: Array) -> tuple[Array, ...]:
    """The multipliers, U's three diagonals and the row exchanges.

    SciPy's wrapper needs an order above 2, so the matrix is padded with an identity.
    """
    n = (len(entries) + 2) // 3
    parts = zip(np.split(entries, [n - 1, 2 * n - 1]), (0, 1, 0))
    padded = [np.pad(part, (0, 2), constant_values=fill) for part, fill in parts]
    *factors, pivots, _ = _lapack("gttrf", entries)(*padded)
    return *[x[:n] for x in factors], pivots[:n] != np.arange(1, n + 1)


def tridiagonal_slogdet(entries: Array) -> tuple[Any, Any]:
    _, diagonal, _, _, swaps = _tridiagonal_lu(entries)
    return slogdet_of(diagonal, swaps)


def tridiagonal_slopes(entries: Array) -> Array:
    """The derivatives of log det, by going back through the elimination.

    Step i has a row (p, q, 0) left from the step before, and the next row of the matrix. It takes
    one as its pivot row a, and leaves b - m a of the other, where m = b₀ / a₀. The slopes P and Q
    in p and q then obey a recurrence, which is a triangular system with two bands.
    """
    # In single precision, a run of exchanges can make a pivot underflow.
    m, a0, a1, a2, swaps = _tridiagonal_lu(entries.astype(np.result_type(entries, float)))
    if not (abs(a0) > 0).all():
        return entries * np.nan

    def next_(x: Array) -> Array:
        return np.append(x[1:], x.dtype.type(0))

    c = np.where(swaps, 1, -m)  # Q[i] = c[i] P[i + 1].
    bands = np.stack([np.roll(c * a2 * next_(c) / a0, 2), np.roll(c * a1 / a0, 1), np.ones_like(c)])
    P = _lapack("tbtrs", bands)(bands, np.where(swaps, 0, 1 / a0)[:, None], diag="U")[0][:, 0]
    Q = c * next_(P)
    t = (next_(P) * a1 + next_(Q) * a2) / a0
    share = np.where(swaps, -m, 1)
    lower = np.where(swaps, 1 / a0 + m * t, -t)
    diagonal, upper = np.append(P[0], share * next_(P)), np.append(Q[0], share * next_(Q))
    return np.concatenate([lower[:-1], diagonal[:-1], upper[:-2]])

"""The stabilizing solution of a Riccati equation, in double precision on the host.

SciPy reads X from an ordered QZ decomposition, and may return numbers where there is no solution.
So Newton's method refines that X, and it is kept only if the steps converge and the closed loop is
stable by more than rounding could change.
"""

from typing import Any

import numpy as np

from rules.authoring import Array, matmul, quiet
from rules.linalg.functions.schur_kernels import schur, schur_of_adjoint
from rules.linalg.functions.sylvester import sylvester_from_factors
from rules.linalg.matrices import adjoint, diagonal_of, hermitian_part, largest_entry
from rules.linalg.solves.general import solve
from rules.linalg.systems import finite_members

_EPS = float(np.finfo(float).eps)
_NEWTON_STEPS = 6


def gain(X: Array, A: Array, B: Array, R: Array, S: Array, discrete: bool) -> Array:
    """The K of the best control u = -K x, if X gives the cost from then on."""
    BX = matmul(adjoint(B), X)
    if discrete:
        return solve(hermitian_part(R) + matmul(BX, B), matmul(BX, A) + adjoint(S))
    return solve(hermitian_part(R), BX + adjoint(S))


def accumulated(F: Array, C: Array, d: Array, discrete: bool) -> Array:
    """The Z with Z = Fᴴ Z F + C, or with Fᴴ Z + Z F + C = 0: the cost C, summed along the motion.

    It is solved for in the units `d`, a row of powers of two that balances F.
    """
    F, units = F * (d / d.mT), d * d.mT
    factors = schur(F)
    C = C * (units if discrete else -units)
    Z = sylvester_from_factors(
        adjoint(F), F, C, factors=(schur_of_adjoint(factors), factors), discrete=discrete
    )
    return hermitian_part(Z) / units


def _by_scipy(*matrices: Array, discrete: bool, balanced: bool) -> Array:
    import scipy.linalg

    A, B, Q, R, S = matrices
    f = scipy.linalg.solve_discrete_are if discrete else scipy.linalg.solve_continuous_are
    try:
        return f(A, B, Q, R, None, S, balanced)  # SciPy 1.16 takes a lone `s=` for `e`.
    except ValueError:  # How SciPy says that there is no solution, or that an entry is not finite.
        return np.full_like(A, np.nan)


def _balancing_units(F: Array) -> Array:
    import scipy.linalg

    balance = scipy.linalg.get_lapack_funcs("gebal", [F])
    return np.array([[balance(M, scale=True)[3]] for M in finite_members(F)[0]])


def _residual(X: Array, K: Array, F: Array, Q: Array, R: Array, S: Array, discrete: bool) -> Array:
    """The residual, stacked on a diagonal matrix that stands for its rounding error."""

    def terms(X: Array, K: Array, F: Array, Q: Array, R: Array, S: Array) -> list[Array]:
        motion = [adjoint(F) @ X @ F, -X] if discrete else [2 * X @ F]
        return [*motion, Q, adjoint(K) @ R @ K, -2 * S @ K]

    given = X, K, F, Q, R, S
    sizes: Any = sum(map(abs, terms(*map(abs, given))))
    rounding = 4 * _EPS * diagonal_of(sizes)[..., None] * np.eye(X.shape[-1])
    return np.stack([sum(terms(*given)), rounding])


def _is_stable(F: Array, discrete: bool) -> Array:
    F, finite = finite_members(F)
    w = np.linalg.eigvals(F)[..., None]
    margin = 1 - abs(w) if discrete else -w.real
    return finite & np.all(margin > 8 * _EPS * largest_entry(F), axis=-2, keepdims=True)


@quiet
def stabilizing_solution(*matrices: Array, discrete: bool, balanced: bool) -> list[Array]:
    """X and its gain, or NaN, and units that balance the closed loop, given A, B, Q, R and S."""
    batch = np.broadcast_shapes(*[M.shape[:-2] for M in matrices])
    (n, m), dtype = matrices[1].shape[-2:], np.promote_types(matrices[0].dtype, float)
    if 0 in (*batch, n):
        return [np.ones((*batch, rows, n)) for rows in (n, m, 1)]
    stacks = [np.broadcast_to(M, batch + M.shape[-2:]).astype(dtype) for M in matrices]
    A, B, Q, R, S = [M.reshape(-1, *M.shape[-2:]) for M in stacks]
    Q, R = hermitian_part(Q), hermitian_part(R)
    X = np.array(
        [_by_scipy(*Ms, discrete=discrete, balanced=balanced) for Ms in zip(A, B, Q, R, S)]
    )

    # Where the solution is 0, no step is small beside it.
    floor = _EPS * largest_entry(X)
    for _ in range(_NEWTON_STEPS):
        K = gain(X, A, B, R, S, discrete)
        F = A - B @ K
        d = _balancing_units(F)
        step, error = accumulated(F, _residual(X, K, F, Q, R, S, discrete), d, discrete)
        X = X + step
        going = largest_entry(step) > 1e-9 * largest_entry(X) + largest_entry(error) + floor
        if not going.any():
            break

    K = gain(np.stack([X, X - error, X + error]), A, B, R, S, discrete)
    sound = ~going & _is_stable((A - B @ K) * (d / d.mT), discrete).all(axis=0)
    results = np.where(sound, X, np.nan), np.where(sound, K[0], np.nan), d
    return [M.reshape(*batch, -1, n) for M in results]

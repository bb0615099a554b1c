"""The stabilizing solution of a Riccati equation, in double precision on the host.

SciPy reads X from an ordered QZ decomposition, and may return numbers where there is no solution.
So Newton's method refines that X, with residuals in extended precision, for as long as the error
falls. X is kept only if that error is small, and the closed loop is stable by more than rounding
could change.
"""

from typing import NamedTuple

import numpy as np

from rules._internal import quiet
from rules.authoring import Array, matmul
from rules.linalg.functions.schur_kernels import schur, schur_of_adjoint
from rules.linalg.functions.split_products import Pair
from rules.linalg.functions.sylvester import sylvester_from_factors
from rules.linalg.matrices import adjoint, diagonal_of, hermitian_part, largest_entry
from rules.linalg.solves.general import solve
from rules.linalg.systems import finite_matrices

_EPS = float(np.finfo(float).eps)
_NEWTON_STEPS = 8


class _Iterate(NamedTuple):
    """An iterate of Newton's method, with its gain K and the units d that balance the loop."""

    X: Array
    rest: Array
    """The part of the solution that was lost in rounding it to X."""
    K: Array
    d: Array
    step: Array
    """The next Newton step, which is also an estimate of the error of X."""
    spread: Array
    """How far rounding the data could move X."""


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
    return np.array([[balance(M, scale=True)[3]] for M in finite_matrices(F)[0]])


def _gain_and_residual(X: Pair, *matrices: Array, discrete: bool) -> tuple[Array, Array]:
    """The gain and the equation's residual, computed in extended precision.

    Both cancel most digits of a large X, and Newton's steps would amplify the rounding error that
    is left.
    """
    A, B, Q, R, S = map(Pair.of, matrices)
    BX = B.H @ X
    weight, cross = (R + BX @ B, BX @ A + S.H) if discrete else (R, BX + S.H)
    K = Pair.of(solve(weight.high, cross.high))
    K = K + Pair.of(solve(weight.high, (cross - weight @ K).high))
    motion = A.H @ (X @ A) - X if discrete else X @ A + A.H @ X
    residual = motion + Q + K.H @ (weight @ K - cross) - cross.H @ K
    return K.high, hermitian_part(residual.high)


def _effect_of_rounding(X: Array, K: Array, F: Array, *data: Array, discrete: bool) -> Array:
    """A change in the running cost of the size that rounding the data could cause.

    It is diagonal and positive, so that it affects every mode.
    """
    A, Q, S = map(abs, data)
    sizes = Q + 2 * S @ abs(K)
    motion = abs(X) + abs(X @ F).mT @ A if discrete else 2 * abs(X) @ A
    return 4 * _EPS * diagonal_of(sizes + motion)[..., None] * np.eye(X.shape[-1])


def _is_stable(F: Array, discrete: bool) -> Array:
    F, finite = finite_matrices(F)
    w = np.linalg.eigvals(F)[..., None]
    margin = 1 - abs(w) if discrete else -w.real
    return finite & np.all(margin > 8 * _EPS * largest_entry(F), axis=-2, keepdims=True)


def _has_derivatives(X: Array, F: Array, d: Array, eps: float, discrete: bool) -> Array:
    """Whether a gradient keeps some digits when X and F are rounded to the precision `eps`.

    The gradient is a product of W and G, as in the pullback in `riccati`, and cancels if X is
    ill-conditioned. For such an X, one gradient is computed with and without simulated rounding,
    and the two are compared.
    """
    X, F = finite_matrices(X * (d * d.mT))[0], F * (d / d.mT)
    sizes = abs(np.linalg.eigvalsh(X))[..., None, :]
    harmless = sizes.min(axis=-1, keepdims=True) >= eps ** (1 / 3) * largest_entry(sizes)
    if harmless.all():
        return harmless
    n = X.shape[-1]
    rounding = 1 + eps / 2 * np.stack(
        [np.zeros((1, n, n)), np.cos(np.arange(n * n) ** 2).reshape(1, n, n)]
    )
    X, F = X * rounding, F * rounding
    G = accumulated(adjoint(F), np.eye(n, dtype=F.dtype), np.ones_like(d), discrete) * rounding
    exact, rounded = (X @ F if discrete else X) @ G
    return harmless | (largest_entry(rounded - exact) <= eps**0.25 * largest_entry(exact))


@quiet
def stabilizing_solution(*matrices: Array, discrete: bool, balanced: bool) -> list[Array]:
    """X and its gain, or NaN, and units that balance the closed loop, given A, B, Q, R and S.

    The units are NaN where derivatives would have no accuracy.
    """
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

    def examined(X: Pair) -> _Iterate:
        K, residual = _gain_and_residual(X, A, B, Q, R, S, discrete=discrete)
        d = _balancing_units(F := A - B @ K)
        rounding = _effect_of_rounding(X.high, K, F, A, Q, S, discrete=discrete)
        step, spread = accumulated(F, np.stack([residual, rounding]), d, discrete)
        return _Iterate(X.high, X.low, K, d, step, spread)

    # Where the solution is 0, no step is small beside it.
    floor, best = _EPS * largest_entry(X), examined(Pair.of(X))
    going = np.ones_like(floor, bool)
    for _ in range(_NEWTON_STEPS):
        going &= largest_entry(best.step) > 4 * _EPS * largest_entry(best.X) + _EPS * floor
        if not going.any():
            break
        new = examined(Pair(best.X, best.rest) + Pair.of(best.step))
        going &= largest_entry(new.step) < largest_entry(best.step)
        best = _Iterate(*[np.where(going, *both) for both in zip(new, best)])

    X, _, K, d, step, spread = best
    doubt = np.stack([0 * X, 4 * step, spread, -spread])
    moved = _gain_and_residual(
        Pair(X, best.rest) + Pair.of(doubt), A, B, Q, R, S, discrete=discrete
    )[0]
    sound = _is_stable((A - B @ moved) * (d / d.mT), discrete).all(axis=0)
    sound &= largest_entry(step) <= _EPS**0.25 * largest_entry(X) + floor
    eps = float(np.finfo(matrices[0].dtype).eps)
    d = np.where(_has_derivatives(X, A - B @ K, d, eps, discrete), d, np.nan)
    results = np.where(sound, X, np.nan), np.where(sound, K, np.nan), d
    return [M.reshape(*batch, -1, n) for M in results]

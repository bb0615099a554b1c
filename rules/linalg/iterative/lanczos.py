"""The Lanczos process in the form of conjugate gradients, for A + t I at many t ≥ 0 at once.

All these matrices have one Krylov space, so a step takes one product. Conjugate gradients give the
pivots d of the tridiagonal T = L D Lᵀ, and the squares beta of the entries of L. Those of T + t I
are d + lift and beta ratio², where

    ratio = d / (d + lift),    the next lift = t + lift beta ratio,

and its residual is that of A times the product of the ratios so far. Nothing here is subtracted.

The vectors are columns. A number for each has shape (..., 1, m), and the t have shape (..., q, m).
Nothing differentiates these functions.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from rules._internal import quiet, routines
from rules.authoring import Array, conj, namespace, real_part, require
from rules.linalg.iterative.loops import nonzero
from rules.linalg.matrices import epsilon

Product = Callable[[Array], Array]


def _dots(X: Array, Y: Array) -> Array:
    return namespace(X).sum(real_part(conj(X) * Y), axis=-2, keepdims=True)


def lengths(X: Array) -> Array:
    """The norm of each column, at any scale."""
    xp = namespace(X)
    X = X / nonzero(size := xp.max(abs(X), axis=-2, keepdims=True))
    return size * xp.sqrt(_dots(X, X))


class _Step(NamedTuple):
    """What a step found. `gain` is the step length for each t, and 0 in a finished column."""

    active: Array
    pivot: Array
    beta: Array
    gain: Array
    shifted_beta: Array


class _State(NamedTuple):
    X: Array
    R: Array
    P: Array
    squares: Array
    lift: Array
    shrink: Array
    active: Array
    count: Any


def _iterated(
    times: Product, Z: Array, t: Array, limit: int, gather: Callable[..., Any], sums: Any
) -> tuple[_State, Any, Array]:
    """Solve A X = Z for unit columns, with `sums = gather(sums, old, step, new)` at each step.

    The last result is false for the columns that met a pivot that is not positive.
    """
    xp, eps = namespace(Z), epsilon(Z)

    def advanced(state: tuple[_State, Any]) -> tuple[_State, Any]:
        old, sums = state
        AP = times(old.P)
        pivot = _dots(old.P, AP) / nonzero(old.squares)
        active = old.active & (pivot > 0) & (pivot < math.inf)
        pivot = xp.where(active, pivot, 1)
        length = xp.where(active, 1 / pivot, 0)
        R = old.R - length * AP
        squares = _dots(R, R)
        beta = xp.where(active, squares / nonzero(old.squares), 0)
        ratio = pivot / (pivot + old.lift)
        # A large t is done early, and would go on into subnormal numbers, which are slow.
        kept = xp.where(old.shrink * ratio > eps**2, ratio, 0)
        new = _State(
            old.X + length * old.P,
            R,
            R + beta * old.P,
            squares,
            t + old.lift * beta * ratio,
            old.shrink * kept,
            active & (squares > eps**1.5),
            old.count + 1,
        )
        step = _Step(active, pivot, beta, length * ratio, beta * kept**2)
        return new, gather(sums, old, step, new)

    squares = _dots(Z, Z)
    end, sums = routines.while_loop(
        lambda state: xp.any(state[0].active) & (state[0].count < limit),
        advanced,
        (_State(0 * Z, Z, Z, squares, t, 1 + 0 * t, squares > 0, 0), sums),
    )
    return end, sums, end.active | (end.squares <= eps**1.5)


def _if_solved(times: Product, Z: Array, end: _State, size: Array, sound: Array, y: Array) -> Array:
    """y, or NaN where it is not `sound`. It raises unless a fresh product confirms the rest."""
    xp, eps, residuals = namespace(Z), epsilon(Z), lengths(Z - times(end.X))
    rounding = 32 * eps * size * lengths(end.X)
    solved = ~end.active & (residuals <= 32 * eps**0.75 + rounding)
    error = RuntimeError(
        "estimate_logdet: the quadrature did not converge in {0:.0f} steps, and has a residual of "
        "{1:.3g}. The matrix is singular or too ill-conditioned, or its product is not linear."
    )
    y = require(solved | ~sound, error, end.count, xp.max(xp.where(sound, residuals, 0)), result=y)
    return xp.where(solved & sound, y, xp.nan)


class _Sums(NamedTuple):
    """The integral, and what T has shown of the spectrum."""

    integral: Array
    trace_of_inverse: Array
    norm_of_inverse: Array
    largest_diagonal: Array
    direction_squared: Array
    last_product: Array


@quiet
def log_quadrature(product: Product, Z: Array, limit: int) -> tuple[Array, Array, Array]:
    """zᴴ log(A) z for each unit column z, and a bound below and above the eigenvalues of its T.

    It is the Gauss quadrature log(T)[0, 0], by log x = log c + ∫ 1 / (c + t) - 1 / (x + t) dt. Each
    step adds a term to (T + t I)⁻¹[0, 0], and for c = T[0, 0] the first term cancels. The integral
    is by the trapezoidal rule in log t, whose error at a spacing h is exp(-2π² / h).

    It is NaN if A is not definite, or so nearly singular that rounding decides the result.
    """
    xp, eps, AZ = namespace(Z), epsilon(Z), product(Z)
    unit, digits = lengths(AZ), -math.log(eps)
    h = 2 * math.pi**2 / (digits + 4)
    grid = xp.arange(int(3 * digits / h), dtype=unit.dtype, device=routines.device(Z))
    zero = xp.zeros_like(unit) * unit
    t = xp.exp(h * grid - 2 * digits)[:, None] + zero

    def times(X: Array) -> Array:
        return product(X) / unit

    def gather(s: _Sums, old: _State, step: _Step, _: _State) -> _Sums:
        term = h * old.squares * xp.sum(t * step.gain * old.shrink**2, axis=-2, keepdims=True)
        inverse = xp.where(step.active, s.direction_squared / step.pivot, 0)
        diagonal = xp.where(step.active, step.pivot + s.last_product, 0)
        return _Sums(
            s.integral + xp.where(s.largest_diagonal > 0, term, 0),
            s.trace_of_inverse + inverse,
            xp.maximum(s.norm_of_inverse, inverse),
            xp.maximum(s.largest_diagonal, diagonal),
            1 + step.beta * s.direction_squared,
            step.beta * step.pivot,
        )

    start = _Sums(zero, zero, zero, zero, 1 + zero, zero)
    end, s, definite = _iterated(times, Z, t, limit, gather, start)
    size = 2 * s.largest_diagonal
    # An error of eps in the products moves the smallest eigenvalue, and the result, by these parts.
    has_digits = (eps * size * s.norm_of_inverse < 0.25) & (eps * size * _dots(Z, end.X) < eps**0.2)
    y = xp.log(_dots(Z, AZ) / _dots(Z, Z)) - s.integral
    y = _if_solved(times, Z, end, size, definite & has_digits, y)
    return y, unit / s.trace_of_inverse, unit * size


@quiet
def shifted_solves(product: Product, B: Array, shifts: Array, size: Array, limit: int) -> Array:
    """(A + t I)⁻¹ B for the ascending `shifts`, side by side. `size` is near the norm of A."""
    xp, least, scale = namespace(B), shifts[..., :1, :], lengths(B)
    Z, unit = B / nonzero(scale), size + least

    def times(X: Array) -> Array:
        return (product(X) + least * X) / unit

    def gather(sums: tuple[Array, Array], _: _State, step: _Step, new: _State) -> tuple:
        X, P = sums
        X = routines.add_product(X, step.gain[..., None, :, :], P, sign=1, overwrite=False)
        P = step.shifted_beta[..., None, :, :] * P
        R, shrink = new.R[..., None, :], new.shrink[..., None, :, :]
        return X, routines.add_product(P, shrink, R, sign=1, overwrite=False)

    t = (shifts - least) / unit + 0 * scale
    P = Z[..., None, :] + 0 * t[..., None, :, :]
    end, (X, _), definite = _iterated(times, Z, t, limit, gather, (0 * P, P))
    X = X * _if_solved(times, Z, end, 1.0, definite, scale / unit)[..., None, :]
    return xp.reshape(X, (*X.shape[:-2], X.shape[-2] * X.shape[-1]))

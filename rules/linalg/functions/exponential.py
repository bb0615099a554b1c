"""The matrix exponential by scaling and squaring, and Al-Mohy and Higham's Fréchet derivative.

exp(A) is r(A / 2^s) squared s times, where r = (V - U)⁻¹ (V + U) is the Padé approximant of degree
13. The derivative applies the product rule to each step, and reuses the step's terms. Every matrix
of a batch has its own s. The squares are kept for the derivative if s can be read. A traced program
cannot store an unknown number of them, so there the derivative computes them again. Compiled code
for small matrices keeps nothing, since reading the terms would take longer than computing them.
"""

import math
from typing import NamedTuple

import numpy as np

from rules._internal import as_one_operation, routines, tabulated
from rules.authoring import (
    Array,
    Known,
    detach,
    eye_like,
    matmul,
    namespace,
    narrowed,
    primitive,
    widened,
)
from rules.linalg.checks import square
from rules.linalg.functions.frechet import first, frechet_rules
from rules.linalg.matrices import diagonal_of, largest_entry
from rules.linalg.small import solvers
from rules.linalg.small.entrywise import fused_if_small, is_compiled, is_small_batch

_B = [math.comb(13, k) / math.perm(26, k) for k in range(14)]
_ROWS = tuple(tuple(_B[k : k + 5 : 2]) for k in (9, 8, 3, 2))
# The 1-norm up to which the approximant and its derivative are exact in double precision.
_REACH = 4.74


class _Pade(NamedTuple):
    """U = A W, W = A⁶ W1 + W2 + b1 I and V = A⁶ Z1 + Z2 + I, for the scaled A."""

    A: Array
    powers: tuple[Array, ...]
    W1: Array
    Z1: Array
    W: Array
    lu: Array
    pivots: Array


def _product(A: Array, B: Array) -> Array:
    return routines.small_matmul(A, B) if is_small_batch(A) else matmul(A, B)


def _laid_out(A: Array) -> Array:
    """Many small matrices with the batch innermost in memory, which suits `_product`."""
    return routines.along_batch(A) if is_small_batch(A) else A


def _for_caller(A: Array) -> Array:
    """Undo `_laid_out`, for a result that is returned to the user."""
    return routines.contiguous(A) if is_small_batch(A) else A


def _combinations(*powers: Array) -> tuple[Array, ...]:
    """W1, Z1, W2 and Z2 from A², A⁴ and A⁶; or their derivatives, from those of the powers."""
    A2, A4, A6 = powers
    if is_small_batch(A2):
        return tuple(a * A2 + b * A4 + c * A6 for a, b, c in _ROWS)
    xp = namespace(*powers)
    weights = tabulated(A2, np.array, _ROWS)
    sums = xp.reshape(matmul(weights, xp.reshape(xp.stack(powers), (3, -1))), (4, *A2.shape))
    return tuple(sums[i, ...] for i in range(4))


def _pade(A: Array) -> tuple[_Pade, Array, Array, Array]:
    """The terms, s, the approximant R, and the diagonal of R - I."""
    xp, n, eye = namespace(A), A.shape[-1], eye_like(A)
    # The mean cannot overflow where the 1-norm would.
    mean = xp.max(xp.sum(xp.abs(A) * (1 / n), axis=-2, keepdims=True), axis=-1, keepdims=True)
    s = xp.ceil(xp.log2(mean) + math.log2(n / _REACH))
    s = xp.where(xp.isfinite(s) & (s > 0), s, 0)
    # A large norm may come from mixed units, whose small entries pivoting would erase. Two more
    # halvings make V - U diagonally dominant, and elimination without pivots is blind to units.
    s = xp.where(s > 3, s + 2, s)
    # 2^-s may be subnormal, which XLA flushes to zero.
    half = xp.floor(s / 2)
    A = xp.where(xp.isfinite(mean), 2**-half, xp.nan) * A * 2 ** (half - s)
    A2 = _product(A, A)
    A4 = _product(A2, A2)
    A6 = _product(A4, A2)
    W1, Z1, W2, Z2 = _combinations(A2, A4, A6)
    W = _product(A6, W1) + W2 + _B[1] * eye
    U, V = _product(A, W), _product(A6, Z1) + Z2 + eye
    lu, pivots = solvers.lu_factor(V - U)
    excess = _laid_out(solvers.lu_solve(lu, pivots, 2 * U, adjoint=False))
    return _Pade(A, (A2, A4, A6), W1, Z1, W, lu, pivots), s, excess + eye, diagonal_of(excess)


def _pade_derivative(terms: _Pade, R: Array, E: Array) -> Array:
    A, (A2, A4, A6), W1, Z1, W, lu, pivots = terms
    A2_dot = _product(A, E) + _product(E, A)
    A4_dot = _product(A2, A2_dot) + _product(A2_dot, A2)
    A6_dot = _product(A4, A2_dot) + _product(A4_dot, A2)
    W1_dot, Z1_dot, W2_dot, Z2_dot = _combinations(A2_dot, A4_dot, A6_dot)
    U_dot = _product(A, _product(A6, W1_dot) + _product(A6_dot, W1) + W2_dot) + _product(E, W)
    V_dot = _product(A6, Z1_dot) + _product(A6_dot, Z1) + Z2_dot
    right = U_dot + V_dot + _product(U_dot - V_dot, R)
    return _laid_out(solvers.lu_solve(lu, pivots, right, adjoint=False))


def _square(s: Array, R: Array, excess: Array) -> tuple[Array, Array, Array]:
    """One squaring of each matrix that still needs any. `s` counts how many each has left.

    A large entry of A makes s large, and the diagonal of R so near 1 that rounding would erase
    the rest of A. So `excess`, that diagonal less 1, is squared by itself while it is small.
    """
    xp = namespace(R)
    eye = eye_like(R, xp.bool)
    excess = excess * (2 + excess) + xp.sum(xp.where(eye, 0, R * R.mT), axis=-1)
    squared = _product(R, R)
    small = xp.abs(excess) < 0.5
    excess = xp.where(small, excess, diagonal_of(squared) - 1)
    squared = xp.where(eye & small[..., None], 1 + excess[..., None], squared)
    return s - 1, xp.where(s > 0, squared, R), excess


def _square_derivative(s: Array, R: Array, L: Array) -> Array:
    """The derivative L after one more squaring of R.

    It is halved at each squaring, instead of scaling the tangent by 2^-s at the start, which could
    underflow.
    """
    return namespace(L).where(s > 0, (_product(R, L) + _product(L, R)) * 0.5, L)


def _any_left(state: tuple) -> Array:
    """Whether any matrix has squarings to come. Their counts are first in the state."""
    return namespace(state[0]).any(state[0] > 0)


def _finish(R: Array, excess: Array, s: Array) -> Array:
    return routines.while_loop(_any_left, lambda state: _square(*state), (s, R, excess))[1]


def _finish_derivative(L: Array, R: Array, excess: Array, s: Array) -> Array:
    def step(state: tuple) -> tuple:
        s, R, excess, L = state
        return *_square(s, R, excess), _square_derivative(s, R, L)

    return routines.while_loop(_any_left, step, (s, R, excess, L))[-1]


def _shared(A: Array) -> tuple:
    """What the value and derivative share: the Padé terms, s, the squares of R, and `excess`.

    `_square` explains the last.
    """
    terms, s, R, excess = routines.jit(_pade)(_laid_out(A))
    squares = [R]
    for k in range(routines.largest_if_known(s)):
        _, R, excess = routines.jit(_square)(s - k, R, excess)
        squares.append(R)
    return terms, s, tuple(squares), excess


def _value(factors: tuple) -> Array:
    _, s, (*used, R), excess = factors
    # The product with 1 keeps a change to the result from reaching the factors.
    return _for_caller(1 * as_one_operation(_finish, first, R, excess, s - len(used)))


def _derivative(factors: tuple, E: Array) -> Array:
    (terms, s, squares, excess), E = factors, _laid_out(E)
    *used, last = squares
    L = routines.jit(_pade_derivative)(terms, squares[0], E)
    for k, R in enumerate(used):
        L = routines.jit(_square_derivative)(s - k, R, L)
    L = as_one_operation(_finish_derivative, first, L, last, excess, s - len(used))
    return _for_caller(namespace(L).where(largest_entry(E) == 0, 0, L))


@fused_if_small
def _value_afresh(A: Array) -> Array:
    return 1 * A if 0 in A.shape else _value(_shared(A))


@fused_if_small
def _derivative_afresh(A: Array, E: Array) -> Array:
    return 1 * E if 0 in A.shape else _derivative(_shared(A), E)


def _factorize(A: Array, _: object = None) -> tuple:
    A = detach(square("expm", A))
    return () if 0 in A.shape or is_compiled(A) else _shared(A)


@primitive
def expm(A: Array) -> Array:
    """The matrix exponential, of a matrix of any norm. It may be defective.

    Y_dot is the Fréchet derivative L(A, A_dot), the integral of exp(tA) A_dot exp((1 - t) A) over t
    from 0 to 1, and A_bar = L(Aᴴ, Y_bar). Both reuse the value's Padé terms.
    """
    return _expm(A, factors=_factorize(A))


@primitive
def _expm(A: Array, *, factors: Known) -> Array:
    return narrowed(_value(factors) if factors else _value_afresh(widened(A)), A)


@primitive
def _expm_derivative(A: Array, E: Array, *, factors: Known) -> Array:
    return _derivative(factors, E) if factors else _derivative_afresh(A, E)


frechet_rules(expm, _expm, _expm_derivative, _factorize, _factorize)

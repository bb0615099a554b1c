"""Matrix products with more than the working precision, for residuals. Nothing differentiates them.

If the entries in each row of A, and in each column of B, are small integer multiples of one power
of two, then A B has no rounding error. So each factor is split into such a leading part and a small
rest.
"""

import dataclasses
import math

from rules.authoring import Array, is_complex, matmul, namespace
from rules.linalg.matrices import adjoint, epsilon


def _leading(M: Array, axis: int) -> Array:
    """M, rounded to so few bits along `axis` that sums of products of two such parts are exact."""
    xp = namespace(M)
    bits = math.ceil((math.log2(2 * M.shape[axis]) - math.log2(epsilon(M))) / 2) + 1
    shift = xp.max(xp.abs(M), axis=axis, keepdims=True) * 2.0**bits
    shift = xp.where(shift < float(xp.finfo(M.dtype).max) / 2, shift, 0)
    shift = shift * (1 + 1j) if is_complex(M) else shift
    return (M + shift) - shift


def split_product(A: Array, B: Array) -> tuple[Array, Array]:
    """Two matrices whose sum is A B: one that is exact, and a small one that is rounded."""
    A1, B1 = _leading(A, -1), _leading(B, -2)
    return matmul(A1, B1), matmul(A1, B - B1) + matmul(A - A1, B)


@dataclasses.dataclass(frozen=True)
class Pair:
    """A matrix as the unevaluated sum of its rounded value and what the rounding left out."""

    high: Array
    low: Array

    @staticmethod
    def of(M: Array) -> "Pair":
        return Pair(M, namespace(M).zeros_like(M))

    @property
    def H(self) -> "Pair":
        return Pair(adjoint(self.high), adjoint(self.low))

    def __add__(self, other: "Pair") -> "Pair":
        total = _two_sum(self.high, other.high)
        return _two_sum(total.high, total.low + (self.low + other.low))

    def __sub__(self, other: "Pair") -> "Pair":
        return self + Pair(-other.high, -other.low)

    def __matmul__(self, other: "Pair") -> "Pair":
        exact, rest = split_product(self.high, other.high)
        return _two_sum(exact, rest + matmul(self.high, other.low) + matmul(self.low, other.high))


def _two_sum(a: Array, b: Array) -> Pair:
    """a + b and its exact rounding error, by Knuth's two-sum."""
    total = a + b
    part = total - a
    return Pair(total, (a - (total - part)) + (b - part))

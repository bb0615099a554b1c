"""Ball arithmetic on NumPy arrays: numbers and their derivatives, each with a bound on its error.

An array holds long doubles, or `Decimal`s with the precision of the current context. So one formula
serves both for a quick try and for a slow one that survives much cancellation. Values may be
complex. Errors are real, and theirs is the dtype of a jet.
"""

import decimal
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from rules.authoring import Array
from rules.special.complex_decimals import ComplexDecimal

_LONG = np.finfo(np.longdouble)
_decimals, _ln = np.frompyfunc(Decimal, 1, 1), np.frompyfunc(lambda x: x.ln(), 1, 1)
_complex_decimals = np.frompyfunc(ComplexDecimal.of, 1, 1)


def _is_complex(x: Array) -> bool:
    return ComplexDecimal in map(type, x.flat) if x.dtype == object else x.dtype.kind == "c"


def epsilon(like: Array) -> Any:
    """A bound on the relative error of one operation. A complex one rounds several times."""
    eps = Decimal((0, (1,), 1 - decimal.getcontext().prec)) if like.dtype == object else _LONG.eps
    return 3 * eps if _is_complex(like) else eps


def doubles(x: Array) -> Array:
    return x.astype(complex if _is_complex(x) else float)


def numbers(x: Array, dtype: Any) -> Array:
    """Doubles as long doubles or `Decimal`s, exactly."""
    if np.iscomplexobj(x):
        return _complex_decimals(x) if dtype == np.dtype(object) else x.astype(np.clongdouble)
    x = np.atleast_1d(np.asarray(x, float))
    return _decimals(x) if dtype == np.dtype(object) else x.astype(dtype)


class Ball:
    """The true number is within `error` of `value`. An integer operand is exact."""

    __slots__ = ("error", "value")

    def __init__(self, value: Array, error: Array) -> None:
        self.value, self.error = value, error

    @staticmethod
    def rounded(value: Array, error: Array) -> "Ball":
        return Ball(value, error + epsilon(value) * abs(value))

    def size(self) -> Array:
        return abs(self.value) + self.error

    def __neg__(self) -> "Ball":
        return Ball(-self.value, self.error)

    def __add__(self, other: "Ball | int") -> "Ball":
        if isinstance(other, int):
            return Ball.rounded(self.value + other, self.error)
        return Ball.rounded(self.value + other.value, self.error + other.error)

    def __mul__(self, other: "Ball | int") -> "Ball":
        if isinstance(other, int):
            return Ball.rounded(self.value * other, self.error * abs(other))
        error = abs(self.value) * other.error + self.error * other.size()
        return Ball.rounded(self.value * other.value, error)

    def __truediv__(self, n: int) -> "Ball":
        return Ball.rounded(self.value / n, self.error / abs(n))

    def _relative_error(self) -> Array:
        return self.error / np.maximum(abs(self.value) - self.error, 0)

    def reciprocal(self) -> "Ball":
        y = 1 / self.value
        return Ball.rounded(y, abs(y) * self._relative_error())

    def log(self) -> "Ball":
        y = (_ln if self.value.dtype == object else np.log)(self.value)
        return Ball.rounded(y, self._relative_error() + _is_complex(y) * epsilon(y))

    def exp(self) -> "Ball":
        y = np.exp(self.value)
        underflow = 0 if y.dtype == object else _LONG.tiny
        error = abs(np.exp(self.value + self.error)) * (self.error + epsilon(y))
        return Ball.rounded(y, error + underflow)


class Jet:
    """A polynomial in ε₀, ε₁, ..., whose squares are 0, with balls for coefficients.

    The bits of a key in `parts` say which of them it multiplies, and a missing part is 0. With each
    added to one argument of a function, the part that has them all is the mixed derivative.
    """

    __slots__ = ("parts",)

    def __init__(self, parts: dict[int, Ball]) -> None:
        self.parts = parts

    @staticmethod
    def of(x: Array, dtype: Any, directions: Sequence[int] = ()) -> "Jet":
        """The doubles x, plus the ε of each direction."""
        exact = numbers(x, dtype)
        value, zero = +exact, numbers(np.zeros(exact.shape), dtype)
        seeds = {1 << i: Ball(zero + 1, zero) for i in directions}
        return Jet({0: Ball(value, abs(value - exact))} | seeds)

    @property
    def dtype(self) -> Any:
        return self.parts[0].error.dtype

    @property
    def rough(self) -> Array:
        """The value in doubles, by which to choose a method."""
        return doubles(self.parts[0].value)

    @property
    def order(self) -> int:
        return max(key.bit_count() for key in self.parts)

    def full(self, x: Any) -> "Jet":
        """A constant of the same shape."""
        return Jet.of(np.broadcast_to(x, self.parts[0].value.shape), self.dtype)

    def rearranged(self, f: Callable[[Array], Array]) -> "Jet":
        return Jet({k: Ball(f(p.value), f(p.error)) for k, p in self.parts.items()})

    def __getitem__(self, index: Any) -> "Jet":
        return self.rearranged(lambda x: x[index])

    def collapsed(self) -> "Jet":
        """A vector's first entry alone if all are equal, as those of a parameter often are."""
        arrays = (x for p in self.parts.values() for x in (p.value, p.error))
        return self[:1] if all((x == x[:1]).all() for x in arrays) else self

    def __neg__(self) -> "Jet":
        return Jet({k: -p for k, p in self.parts.items()})

    def __add__(self, other: "Jet | int") -> "Jet":
        if isinstance(other, int):
            return Jet(self.parts | {0: self.parts[0] + other})
        both = {k: p + other.parts[k] for k, p in self.parts.items() if k in other.parts}
        return Jet(self.parts | other.parts | both)

    def __sub__(self, other: "Jet | int") -> "Jet":
        return self + -other

    def __mul__(self, other: "Jet | int") -> "Jet":
        if isinstance(other, int):
            return Jet({k: p * other for k, p in self.parts.items()})
        parts: dict[int, Ball] = {}
        for i, p in self.parts.items():
            for j, q in other.parts.items():
                if not i & j:
                    parts[i | j] = parts[i | j] + p * q if i | j in parts else p * q
        return Jet(parts)

    def __truediv__(self, other: "Jet | int") -> "Jet":
        if isinstance(other, int):
            return Jet({k: p / other for k, p in self.parts.items()})
        r = other.parts[0].reciprocal()
        return self * other._taylor(r, lambda last, n: -last * r)

    def _taylor(self, y: Ball, following: Callable[[Ball, int], Ball]) -> "Jet":
        """The function whose value is y, and whose nth coefficient follows from the one before."""
        total, n = Jet({0: y}), 1
        power = step = Jet({k: p for k, p in self.parts.items() if k})
        while power.parts:
            y = following(y, n)
            total, power, n = total + power * Jet({0: y}), power * step, n + 1
        return total

    def exp(self) -> "Jet":
        return self._taylor(self.parts[0].exp(), lambda last, n: last / n)

    def log(self) -> "Jet":
        r = self.parts[0].reciprocal()
        return self._taylor(
            self.parts[0].log(), lambda last, n: r if n == 1 else last * r * (1 - n) / n
        )

    def plus(self, other: "Jet | int") -> "Jet":
        """The sum with its actual rounding error, by Knuth's two-sum, so an exact one stays so."""
        other = self.full(other) if isinstance(other, int) else other
        p, q = self.parts[0], other.parts[0]
        total = p.value + q.value
        share = total - p.value
        lost = (p.value - (total - share)) + (q.value - share)
        return Jet((self + other).parts | {0: Ball(total, p.error + q.error + abs(lost))})

    def sizes(self, factor: Array) -> dict[int, Array]:
        """Bounds on the parts of a product with any jet whose parts are at most `factor`."""
        scale, sizes = numbers(factor, self.dtype), {k: p.size() for k, p in self.parts.items()}
        totals = {k: sum(s for j, s in sizes.items() if j & k == j) for k in sizes}
        return {k: np.where(scale == 0, scale, scale * total) for k, total in totals.items()}

    def blurred(self, errors: dict[int, Array]) -> "Jet":
        return self + Jet({k: Ball(np.zeros_like(e), e) for k, e in errors.items()})


def combine(f: Callable[..., Array], *jets: Jet) -> Jet:
    """`f`, which only moves entries, on the corresponding arrays of several jets."""
    zeros = [jet.full(0).parts[0] for jet in jets]

    def part(key: int) -> Ball:
        balls = [jet.parts.get(key, zero) for jet, zero in zip(jets, zeros)]
        return Ball(f(*[p.value for p in balls]), f(*[p.error for p in balls]))

    return Jet({key: part(key) for key in sorted({k for jet in jets for k in jet.parts})})


def where(flags: Array, f: Jet, g: Jet) -> Jet:
    return combine(lambda x, y: np.where(flags, x, y), f, g)


def assemble(pieces: Sequence[tuple[Array, Jet]]) -> Jet:
    """A vector from pieces, each with the places of its entries."""
    order = np.argsort(np.concatenate([places for places, _ in pieces]))
    return combine(lambda *xs: np.concatenate(xs)[order], *[jet for _, jet in pieces])


def only(flags: Array, f: Callable[..., Jet], *args: Jet) -> Jet:
    """`f` where the flags are set. Elsewhere the error is infinite."""
    if flags.all():
        return f(*args)
    zero, infinite = (numbers(np.full((~flags).sum(), x), args[0].dtype) for x in (0, math.inf))
    pieces = [(np.flatnonzero(flags), f(*[x[flags] for x in args]))] if flags.any() else []
    keys = pieces[0][1].parts if pieces else [0]
    unknown = Jet(dict.fromkeys(keys, Ball(zero, infinite)))
    return assemble([*pieces, (np.flatnonzero(~flags), unknown)])

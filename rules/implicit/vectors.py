"""The solvers see their unknowns, however many arrays they are, as one real vector."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rules import base
from rules._internal import routines
from rules.authoring import Array, branch, cast, is_complex, namespace, real_dtype, widened
from rules.linalg.iterative.loops import chosen, signs

Arrays = Sequence[Array]
Function = Callable[[Arrays], Arrays]
Operator = Callable[[Array], Array]

# Tolerances and steps are these powers of the machine epsilon, and so suit every precision.
TIGHT = 0.75
"""Three quarters of the digits: the default tolerance."""
MEDIUM = 0.5
"""Half of the digits: two computations that agree so far are taken to be of the same number."""
LOOSE = 0.25
"""A quarter of the digits: the least that any answer must have."""
DIFFERENCE = 1 / 3
"""The step of a finite difference, relative to its argument."""

_FREQUENCY, _CHIRP, _PHASE = 2.4, 1.3, 2.2
"""Arbitrary numbers, which keep the vectors of `Packing.pattern` unlike one another."""


class Packing:
    """Joins arrays like the given ones into one real vector, and splits that again.

    Both directions copy, since a user's function may change its argument in place.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.xp = xp = namespace(*arrays)
        self.parts = [(tuple(x.shape), x.dtype, is_complex(x)) for x in arrays]
        self.sizes = [math.prod(shape) * (1 + two) for shape, _, two in self.parts]
        self.size = sum(self.sizes)
        self.dtype = max((real_dtype(widened(x)) for x in arrays), key=lambda d: d.itemsize)
        self.eps = max(float(xp.finfo(x.dtype).eps) for x in arrays)
        self.device = routines.device(*arrays)

    def join(self, arrays: Arrays) -> Array:
        pieces = [
            cast(self.xp.reshape(piece, (-1,)), self.dtype)
            for x, (*_, two) in zip(arrays, self.parts)
            for piece in ((base.real(x), base.imag(x)) if two else (x,))
        ]
        return 1 * pieces[0] if len(pieces) == 1 else self.xp.concat(pieces)

    def split(self, v: Array) -> list[Array]:
        arrays, ends = [], itertools.accumulate(self.sizes)
        for (shape, dtype, two), size, end in zip(self.parts, self.sizes, ends):
            x = v if size == self.size else v[end - size : end]
            x = base.complex(x[: size // 2], x[size // 2 :]) if two else x
            arrays.append(1 * cast(self.xp.reshape(x, shape), dtype))
        return arrays

    def on_vectors(self, f: Function) -> Operator:
        return lambda v: self.join(f(self.split(v)))

    def flags(self, v: Array) -> list[Array]:
        """A vector of flags, split. A complex entry is flagged if either part is."""
        return [x != 0 for x in self.split(cast(v, self.dtype))]

    def whole(self, v: Array) -> Array:
        """A vector of flags, with both parts of each complex entry that has one flagged."""
        parts = [self.xp.reshape(x, (-1,)) for x in self.flags(v)]
        return self.xp.concat([x for x, p in zip(parts, self.parts) for _ in range(1 + p[2])])

    def row_norms(self, v: Array) -> Array:
        """For each entry, the norm of all that share its index on the arrays' first axis.

        If they have no such axis in common, that is all of v.
        """
        xp, firsts = self.xp, {shape[:1] for shape, *_ in self.parts}
        (count,) = firsts.pop() if len(firsts) == 1 and () not in firsts else (1,)
        pieces = [
            xp.reshape(v[end - size : end], (1 + two, count, size // (1 + two) // count))
            for (*_, two), size, end in zip(
                self.parts, self.sizes, itertools.accumulate(self.sizes)
            )
        ]
        norms = sum(xp.sum(x * x, axis=(0, 2), keepdims=True) for x in pieces) ** 0.5
        return xp.concat([xp.reshape(xp.broadcast_to(norms, x.shape), (-1,)) for x in pieces])

    def signs(self) -> Array:
        return signs(self.xp, self.size, self.dtype, self.device)

    def pattern(self, k: Any) -> Array:
        """The k-th of a sequence of unrelated vectors, with entries between -1 and 1."""
        index = cast(self.xp.arange(self.size, device=self.device), self.dtype)
        return self.xp.cos((k + 1) * (_FREQUENCY + _CHIRP * k) * index + _PHASE * k)


class Outcome(NamedTuple):
    """What a solver returns. `residual` is that of the worst equation, for the error message."""

    x: Array
    converged: Array
    steps: Any
    residual: Array
    singular: Any = None
    """Whether a linear system was found to be singular, if the solver can tell."""

    def or_else(self, other: Callable[[], "Outcome"]) -> "Outcome":
        """This outcome if it has converged. Only otherwise is `other()` computed and returned."""

        def either() -> Outcome:
            new = other()
            singular = None if self.singular is None else new.singular
            return chosen(self.converged, self, new)._replace(steps=new.steps, singular=singular)

        return branch(self.converged, lambda: self, either)


def largest(v: Array) -> Array:
    return routines.with_nan_of(namespace(v).max(abs(v)), v, (0,))

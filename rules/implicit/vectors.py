"""The solvers' view of their unknowns, as one real vector."""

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


class Packing:
    """Between arrays like these and a vector. Both ways copy, since a step may work in place."""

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

    def signs(self) -> Array:
        return signs(self.xp, self.size, self.dtype, self.device)

    def pattern(self, k: Any) -> Array:
        """The k-th of a sequence of unrelated vectors, with entries between -1 and 1."""
        index = cast(self.xp.arange(self.size, device=self.device), self.dtype)
        return self.xp.cos((k + 1) * (2.4 + 1.3 * k) * index + 2.2 * k)


class Outcome(NamedTuple):
    x: Array
    converged: Array
    steps: Any
    residual: Array

    def or_else(self, other: Callable[[], "Outcome"]) -> "Outcome":
        """This one if it has converged. The other is computed only if it is needed."""

        def either() -> Outcome:
            new = other()
            return chosen(self.converged, self, new)._replace(steps=new.steps)

        return branch(self.converged, lambda: self, either)


def largest(v: Array) -> Array:
    return namespace(v).max(abs(v))

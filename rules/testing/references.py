"""What the derivatives should be, from values of the function alone."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules.authoring import Array
from rules.testing.chosen_vectors import near_one, per_leaf
from rules.testing.differences import Estimate, curvature, size, slope
from rules.testing.problems import Problem, joined, leaves_of

_MOST_ENTRIES = 32
"""How many entries of an argument are perturbed one at a time."""


def _random_like(rng: np.random.Generator, x: Array) -> Array:
    """Entries away from zero, and exact in every precision."""

    def draw() -> Array:
        return rng.choice([-1, 1], x.shape) * rng.integers(32, 128, x.shape) / 128

    return np.asarray(draw() + 1j * draw() if x.dtype.kind == "c" else draw())


class Reference:
    """Random or chosen vectors, and finite differences along them, for all the libraries."""

    def __init__(self, problem: Problem, seed: int, cotangent: Any = None) -> None:
        self.problem, rng = problem, np.random.default_rng(seed)
        self.values = problem.values
        self.level = size(joined(self.values))
        self.directions = [_random_like(rng, x) for x in problem.points]
        self.other_directions = [_random_like(rng, x) for x in problem.points]
        self.weights = [_random_like(rng, y) for y in self.values]
        self.entries = [np.sort(rng.permutation(x.size)[:_MOST_ENTRIES]) for x in problem.points]
        if problem.chosen is not None:
            # Any other direction might leave the set on which the function is defined.
            self.directions = problem.directions
            self.other_directions = [np.asarray(d * rng.uniform(-1, 1)) for d in self.directions]
            self.entries = [entries[:0] for entries in self.entries]
        self.unused: list[int] = []
        """The outputs whose chosen cotangent is a symbolic zero."""
        if cotangent is not None:
            self._choose_weights(cotangent)

    def _choose_weights(self, cotangent: Any) -> None:
        p = self.problem
        y = p.call(p.leaves)
        given = per_leaf("cotangent", *leaves_of(p.invariant(y) if p.invariant else y), cotangent)
        self.weights = [0 * r if w is None else w for w, r in zip(near_one(given), self.weights)]
        if not joined(self.weights).any():
            raise ValueError("check_rule: the cotangent is zero, so nothing would be checked")
        self.unused = [k for k, w in enumerate(given) if w is None and not p.invariant]

    def _along(self, i: int, direction: Array, reach: float) -> Estimate:
        directions = [direction if k == i else None for k in range(len(self.directions))]
        return slope(functools.partial(self.problem.displaced, directions), self.level, reach)

    def reach(self, i: int) -> float:
        return max(1.0, size(self.problem.points[i]))

    @functools.cached_property
    def tangents(self) -> list[Estimate]:
        """For each leaf, the change in what is observed along that leaf's direction."""
        return [self._along(i, d, self.reach(i)) for i, d in enumerate(self.directions)]

    @functools.cached_property
    def columns(self) -> list[list[tuple[int, complex, Estimate]]]:
        """For each leaf, the change as each chosen entry moves by 1, and by 1j if it is complex."""
        return [
            [
                (k, unit, self._along(i, unit * basis(x, k), max(1.0, size(x.flat[k]))))
                for k in self.entries[i]
                for unit in units(x)
            ]
            for i, x in enumerate(self.problem.points)
        ]

    def cotangent(self, i: int, weights: Array) -> Array:
        """The cotangent of a leaf, at its chosen entries."""
        x = self.problem.points[i]
        x_bar = np.zeros(x.size, x.dtype)
        for k, unit, column in self.columns[i]:
            x_bar[k] += unit * np.vdot(weights, column.value).real
        return x_bar[self.entries[i]]

    def loss(self, observed: Sequence[Array], weights: Sequence[Array]) -> Any:
        """A real function of any library's arrays, whose cotangent depends on its argument."""
        level = self.level or 1.0
        return sum((w * y * (1 + y / (4 * level))).real.sum() for w, y in zip(weights, observed))

    @functools.cached_property
    def hessian(self) -> Estimate:
        """The Hessian of `loss` in the plane of the two directions. Python numbers stay fixed."""
        weights, moves = joined(self.weights), [hasattr(x, "dtype") for x in self.problem.leaves]

        def along(a: int, b: int) -> Estimate:
            pairs = zip(self.directions, self.other_directions, moves)
            line = [a * u + b * v if moving else None for u, v, moving in pairs]
            return curvature(
                lambda t: self.loss([self.problem.displaced(line, t)], [weights]),
                self.level * weights.size**0.5,
            )

        uu, vv, both = along(1, 0), along(0, 1), along(1, 1)
        uv = (both.value - uu.value - vv.value) / 2
        return Estimate(
            np.array([[uu.value, uv], [uv, vv.value]]), uu.error + vv.error + both.error
        )


def units(x: Array) -> tuple[complex, ...]:
    return (1, 1j) if x.dtype.kind == "c" else (1,)


def basis(x: Array, k: int) -> Array:
    return (np.arange(x.size) == k).reshape(x.shape).astype(float)

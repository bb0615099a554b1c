"""exp(A) X from products alone, as (e^(h mu) T(h (A - mu I)))^s X with h = 1 / s.

T is the Taylor polynomial of the exponential. As in Al-Mohy and Higham, "Computing the action of
the matrix exponential" (2011), the number of steps s follows from the growth of the powers of
A - mu I, which for a non-normal matrix may be far below its norm. Our steps are shorter than
theirs, since the terms of a step of length t can be e^(2 t) times their sum. No series ends early,
so a part of X that is small now and grows later is kept.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rules._internal import flatten, rebuild, routines
from rules.authoring import Array, conj, namespace, require
from rules.linalg.iterative.loops import nonzero, probes
from rules.linalg.matrices import epsilon

Product = Callable[[Array], Array]
Pullback = Callable[[Array, Array], Sequence[Array]]
"""From V and W, the gradients of Re tr(Wᴴ (A - mu I) V): in V, and then in the arrays of A."""

LARGEST = 1e7
"""A matrix of this size takes 8e7 products. A larger one is refused."""
_CHECKPOINTS = 24
"""Enough to halve the largest number of steps down to one."""


class Schedule(NamedTuple):
    steps: Array
    length: Array
    """h for each matrix, or NaN for one that is not finite."""
    factor: Array
    """e^(h mu)."""
    degree: int


def reach_and_degree(X: Array) -> tuple[int, int]:
    """The size of h (A - mu I), and a degree that leaves only rounding, in X's precision."""
    return (4, 32) if epsilon(X) < 1e-10 else (2, 16)


def probe(X: Array) -> Array:
    """A fixed, irregular column for each matrix of X, with no entry near 0."""
    z = probes(X, 0)
    return z + z / nonzero(abs(z)) + namespace(X).zeros_like(X[..., :1])


def growth(times: Product, Z: Array) -> Array:
    """The factor by which a product enlarges each column of Z, over the terms of one series.

    It is the larger of the geometric means over the two halves. The first half shows a transient,
    and the second an eigenvalue of which Z holds little.
    """
    xp, half = namespace(Z), reach_and_degree(Z)[1] // 2

    def sizes(Z: Array) -> Array:
        return xp.max(abs(Z), axis=-2, keepdims=True)

    def multiplied(_: Any, state: tuple[Array, Array]) -> tuple[Array, Array]:
        size = sizes(Z := times(state[0]))
        return Z / nonzero(size), state[1] * size ** (1 / half)

    one = xp.ones_like(size := sizes(Z))
    Z, first = routines.repeat(multiplied, (Z / size, one), half)
    return xp.maximum(first, routines.repeat(multiplied, (Z, one), half)[1])


def schedule(size: Array, shift: Array, degree: int, reach: int | None = None) -> Schedule:
    """The steps for a stack of matrices A - shift I of these sizes. All take as many."""
    xp = namespace(size)
    finite = xp.isfinite(size)
    largest = xp.max(xp.where(finite, size, 0))
    error = ValueError(
        "expm_multiply: the work grows with the norm of A, and {0:.3g} is too large. "
        "`expm` of a dense matrix has no such limit."
    )
    size = require(largest <= LARGEST, error, largest, result=size)
    # A compiler may drop the callback that raises.
    reach = reach or reach_and_degree(size)[0]
    steps = xp.clip(xp.ceil(xp.where(largest <= LARGEST, largest, 0) / reach), min=1)
    length = xp.where(size <= LARGEST, 1 / steps, xp.nan)
    return Schedule(steps, length, xp.exp(shift / steps), degree)


def least_degree(norm: float, eps: float) -> int:
    """The degree beyond which the terms are only rounding, for a matrix of this norm."""
    degree = 1
    while norm ** (degree + 1) / math.factorial(degree + 1) > eps / 16:
        degree += 1
    return degree


def _while(going: Callable[[Any], Array], step: Callable[[Any], Any], state: Any) -> Any:
    """A loop on nested tuples of arrays. Under `vmap`, a finished element stays as it is."""

    def guarded(old: Any) -> Any:
        if not routines.is_tracked(flag := going(old)):
            return step(old)
        olds, news, where = list[Array](), list[Array](), namespace(flag).where
        skeleton = flatten(step(old), news, lambda x: hasattr(x, "dtype"))
        flatten(old, olds, lambda x: hasattr(x, "dtype"))
        return rebuild(skeleton, [where(flag, a, b) for a, b in zip(news, olds)])

    return routines.while_loop(going, guarded, state)


def _step(times: Product, plan: Schedule, X: Array, checked: bool) -> Array:
    def added(k: Any, state: tuple[Array, Array]) -> tuple[Array, Array]:
        term = times(state[0]) * (plan.length / (k + 1))
        return term, state[1] + term

    xp, (last, Y) = namespace(X), routines.repeat(added, (X, X), plan.degree)
    if not checked:
        return Y * plan.factor
    tail, size = (xp.max(abs(M), axis=-2, keepdims=True) for M in (last, Y))
    return Y * xp.where(tail <= epsilon(X) ** (2 / 3) * size, plan.factor, xp.nan)


def advanced(times: Product, plan: Schedule, X: Array, steps: Array, checked: bool) -> Array:
    """X after so many steps. If `checked`, a column is NaN unless each series converged."""
    return _while(
        lambda state: state[0] > 0,
        lambda state: (state[0] - 1, _step(times, plan, state[1], checked)),
        (steps, X),
    )[1]


def _step_back(times: Product, pull: Pullback, plan: Schedule, X: Array, bars: tuple) -> tuple:
    """Pull `bars[0]` back through the step from X, and add to the gradients that follow it."""
    terms = routines.iterates(lambda k, V: times(V) * (plan.length / (k + 1)), X, plan.degree)
    U = bars[0] * conj(plan.factor)

    def pulled(k: Any, bars: tuple) -> tuple:
        j = plan.degree - k
        parts = pull(terms[j - 1], bars[0] * (plan.length / j))
        return tuple(total + part for total, part in zip((U, *bars[1:]), parts))

    return routines.repeat(pulled, (U, *bars[1:]), plan.degree)


def gradients(
    times: Product, pull: Pullback, plan: Schedule, U: Array, V: Array, zeros: Sequence[Array]
) -> list[Array]:
    """The gradient of Re tr(Uᴴ exp(A) V) in the arrays of A, which are like the `zeros`.

    The steps are pulled back from last to first. Running them backwards would be unstable, so each
    start is computed again from a stack of checkpoints, each halfway from the one below to the step
    that is wanted. That takes log2(s) vectors, and s log2(s) / 2 steps.
    """
    xp = namespace(V)

    def undone(state: tuple) -> tuple:
        left, stack, bars = state

        def pushed(stack: tuple) -> tuple:
            place, X = stack[0]
            ahead = xp.floor((left - place) / 2)
            return (place + ahead, advanced(times, plan, X, ahead, False)), *stack[:-1]

        stack = _while(lambda stack: stack[0][0] < left - 1, pushed, stack)
        return left - 1, (*stack[1:], stack[-1]), _step_back(times, pull, plan, stack[0][1], bars)

    start = plan.steps, ((0 * plan.steps, V),) * _CHECKPOINTS, (U, *zeros)
    return list(_while(lambda state: state[0] > 0, undone, start)[2][1:])

"""Checking and projecting the cotangents that go into a rule's pullback and come out of it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import quiet
from rules.backends.silence import loud
from rules.core.values.copies import copied
from rules.core.values.spaces import Space
from rules.core.values.tangents import (
    AbstractZero,
    MissingTangent,
    NoTangent,
    Pullback,
    Thunk,
    is_zero,
    unthunk,
)


def fit(name: str, what: str, project: Callable[[Any], Any], tangent: Any) -> Any:
    """`project(tangent)`. If the tangent does not fit, the error names the function `name`."""
    tangent = unthunk(tangent)
    try:
        return project(tangent)
    except (TypeError, ValueError) as error:
        if type(error) not in (TypeError, ValueError):
            raise
        raise type(error)(f"{name}: wrong {what}: {error}") from None


def fitted_cotangent(name: str, space: Space, bar: Any) -> Any:
    """A pullback's result `bar`, unthunked and projected into `space`, or None if it is zero."""
    if type(bar) is Thunk:
        bar = bar.compute()
    if space.holds(bar):
        return bar
    bar = fit(name, "result of the pullback", space.reduce, bar)
    if type(bar) is MissingTangent:
        bar.refuse()
    return None if isinstance(bar, AbstractZero) else bar


def check_count(name: str, bars: Any, arguments: int) -> None:
    if not isinstance(bars, (tuple, list)) or len(bars) <= arguments:
        count = len(bars) if isinstance(bars, (tuple, list)) else "no tuple of"
        raise TypeError(
            f"{name}: the pullback returned too few cotangents: {count} values, where it must "
            f"return {arguments + 1}, the function's own and one per argument"
        )


class UnaryPullback(functools.partial):
    """The pullback `func(y, x, y_bar)` of an elementwise function of one array.

    It gives the cotangent of `x` alone, already fitted, with None for zero in and out. Only `y` and
    `x` are arrays, and either may be None, so an adapter need not search it for what to save.
    """


class ProjectedPullback:
    """A rule's pullback `body`, wrapped to check and project the cotangents that pass through.

    Only `body` holds arrays, so an adapter need look nowhere else for residuals.
    """

    __slots__ = ("body", "copies", "inputs", "name", "output")

    def __init__(
        self, name: str, body: Pullback, inputs: list[Space], output: Space, copies: bool = False
    ) -> None:
        self.name = name
        self.body = body
        self.inputs = inputs
        self.output = output
        self.copies = copies
        """Whether to copy the cotangent, which a user could change before a thunk reads it."""

    def with_body(self, body: Any) -> "ProjectedPullback":
        return ProjectedPullback(self.name, body, self.inputs, self.output, self.copies)

    def unprojected(self, y_bar: Any) -> Sequence[Any]:
        """What the rule itself returns."""
        if not self.output.holds(y_bar):
            y_bar = fit(self.name, "cotangent", self.output.accept, y_bar)
            if is_zero(y_bar):
                return NoTangent(), *[space.zero() for space in self.inputs]
        bars = self.body(y_bar)
        if type(bars) is not tuple or len(bars) <= len(self.inputs):
            check_count(self.name, bars, len(self.inputs))
        return bars

    @quiet
    def __call__(self, y_bar: Any, *, lazy: bool = False) -> tuple[Any, ...]:
        """The function's own cotangent, then one per argument; with `lazy`, perhaps as thunks."""
        bars = self.unprojected(copied(y_bar) if lazy and self.copies else y_bar)
        if lazy:
            return bars[0], *[s.reduce_lazily(bar) for s, bar in zip(self.inputs, bars[1:])]
        fitted = [bars[0] if type(bars[0]) is NoTangent else unthunk(bars[0])]
        for space in self.inputs:
            bar = bars[len(fitted)]
            if type(bar) is Thunk:
                bar = bar.compute()
            if not space.holds(bar):
                bar = fit(self.name, "result of the pullback", space.reduce, bar)
            fitted.append(bar)
        return tuple(fitted)

    # Python puts it in the error for a wrong call.
    loud(__call__).__qualname__ = "pullback"

"""Kinks, where a first derivative is a convention, and a second is NaN.

The convention for the gradient of `norm` at 0 is 0. By it, the Hessian of `exp(-norm(x) ** 2)`
would be 0 there too, where it is -2 I. So when a rule is itself differentiated, a zero is added to
its result whose derivative is NaN wherever the perturbation leaves a kink.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import as_array, like, namespace, routines
from rules.backends.arrays import LIBRARY, Array, Known
from rules.core.definitions import primitive
from rules.core.dispatch.methods import Rule
from rules.core.dispatch.registry import frule, rrule
from rules.core.dispatch.tables import table_of
from rules.core.shorthands.products import constant, nan_at
from rules.core.values import masks
from rules.core.values.arguments import is_floating, is_framework_array, is_numeric
from rules.core.values.registry_version import RegistryVersion
from rules.core.values.spaces import space_of
from rules.core.values.tangents import (
    Dots,
    Forward,
    MissingTangent,
    NoTangent,
    Reverse,
    Thunk,
    ZeroTangent,
    is_zero,
    unthunk,
)
from rules.core.values.trees import ArrayFree

Test = Callable[..., Any] | None


class Kink(ArrayFree):
    """How perturbations meet the kinks of a function.

    `left(vs, *args, **options)` flags the entries of the result that are at a kink, and that leave
    it when the arguments move by `vs`. `reach(flags, *args, **options)` takes such flags to one
    array per argument, which flags the entries that those depend on and broadcasts with it. The
    default suits an elementwise function.

    One that `drops_nan` has a pullback that gives 0 at a kink even for a NaN cotangent.
    """

    def __init__(
        self,
        left: Callable[..., Any],
        reach: Callable[..., Any] | None = None,
        *,
        drops_nan: bool = False,
    ) -> None:
        self.left, self.drops_nan = left, drops_nan
        self.reach = reach or (lambda flags, *args, **options: [flags] * len(args))


class _Kinked(ArrayFree):
    """A function, its `Kink`, and the positions `at` of the arguments in which it has kinks."""

    def __init__(self, f: Callable[..., Any], kink: Kink, at: tuple[int, ...]) -> None:
        self.f, self.kink, self.at = f, kink, at


def one_sided(f: Callable[..., Any], *tests: Test) -> None:
    """As `kinks`, where the value and every derivative are those of one side, as at a jump.

    A smooth function that is built on such a one gets its true derivatives, so they stay finite.
    """
    table_of(f).kinks = tests


def kinks(f: Callable[..., Any], *tests: Test, kink: Kink | None = None) -> None:
    """`tests[i](y, *args, **options)` flags where the derivative in `args[i]` is a convention.

    There `debug(strict=True)` raises, and second derivatives along that argument are NaN.
    """
    table = table_of(f)
    kink = kink or Kink(functools.partial(_left_by_tests, f, tests))
    table.kinks, kinked = tests, _Kinked(f, kink, tuple(i for i, test in enumerate(tests) if test))

    def through_kinks(mode: str, rule: Rule) -> Rule:
        return functools.partial(_rrule if mode == "rrule" else _frule, kinked, rule)

    table.through_kinks = through_kinks
    RegistryVersion.advance()


def _left_by_tests(f: Any, tests: Sequence[Test], vs: Any, *args: Any, **options: Any) -> Any:
    """The default `Kink.left`: flags for the results that `vs` moves away from a kink.

    It goes entry by entry if `f` is elementwise. Otherwise the whole result is flagged if an
    argument that has a kink moves at all.
    """
    y, found = f(*args, **options), []
    for test, v in zip(tests, vs):
        if test:
            at, moves = as_array(test(y, as_array(args[0]), *args[1:], **options)), v != 0
            if not table_of(f).has_scalar_rule:
                at, moves = at.any(), as_array(moves).any()
            found.append(at & moves)
    return functools.reduce(operator.or_, found)


def _zeros(x: Any) -> Any:
    return namespace(x).zeros_like(x) if LIBRARY[type(x)] else 0.0


def _left(kink: Kink, xs: Sequence[Any], vs: Sequence[Any], options: Any) -> Array:
    xs = [*map(constant, xs)]
    vs = [_zeros(x) if v is None or is_zero(v) else constant(v) for x, v in zip(xs, vs)]
    return as_array(kink.left(vs, *xs, **options))


def _nans(flags: Array, x: Any) -> Array:
    """NaN at the flags and else 0, as a function of `x`, so that third derivatives are NaN too."""
    x = as_array(x)
    return nan_at(flags, namespace(x).where(flags, x, like(0.0, x)))


def _nans_in_arguments(kink: Kink, flags: Array, xs: Any, at: Sequence[int], options: Any) -> list:
    reached = kink.reach(flags, *map(constant, xs), **options)

    def can_move(x: Any) -> bool:
        """Beside a framework's arrays, a number or a NumPy array is a constant."""
        return is_floating(x) and (is_framework_array(x) or not is_framework_array(flags))

    return [
        space_of(x).reduce(_nans(reached[i], x)) if i in at and can_move(x) else ZeroTangent()
        for i, x in enumerate(xs)
    ]


def _weighted(flags: Array, live: Any) -> Array:
    return flags if live is True or flags.shape != as_array(live).shape else flags & live


@primitive
def _cotangent_zeros(xs: list, *, kink: Any, at: Any, live: Known, options: Any) -> list:
    """Zeros to add to the arguments' cotangents, whose derivative is NaN on leaving a kink.

    That derivative is its own transpose, so `_curvature` serves both modes.
    """
    return [_zeros(x) if i in at and is_floating(x) else None for i, x in enumerate(xs)]


def _curvature(xs: list, vs: Any, *, kink: Kink, at: Any, live: Any, options: Any) -> list:
    return _nans_in_arguments(kink, _weighted(_left(kink, xs, vs, options), live), xs, at, options)


@frule.register(_cotangent_zeros)
def _(dots: Dots, xs: list, **settings: Any) -> Forward:
    return _cotangent_zeros(xs, **settings), _curvature(xs, dots[1], **settings)


@rrule.register(_cotangent_zeros)
def _(xs: list, **settings: Any) -> Reverse:
    return _cotangent_zeros(xs, **settings), lambda vs: (
        NoTangent(),
        _curvature(xs, vs, **settings),
    )


@primitive
def _tangent_zeros(
    xs: list, *, kink: Any, at: Any, us: Known, like_y: Known, options: Any
) -> Array:
    """Zeros to add to the result's tangent, whose derivative is NaN on leaving a kink.

    `us` are the tangents of the arguments.
    """
    return _zeros(like_y)


@frule.register(_tangent_zeros)
def _(dots: Dots, xs: list, *, kink: Kink, at: Any, us: Any, like_y: Any, options: Any) -> Forward:
    zeros = _tangent_zeros(xs, kink=kink, at=at, us=us, like_y=like_y, options=options)
    flags = _left(kink, xs, us, options) & _left(kink, xs, dots[1], options)
    return zeros, _nans(flags, zeros)


@rrule.register(_tangent_zeros)
def _(xs: list, *, kink: Kink, at: Any, us: Any, like_y: Any, options: Any) -> Reverse:
    def pullback(w: Array) -> tuple:
        flags = _weighted(_left(kink, xs, us, options), masks.live_entries(w))
        return NoTangent(), _nans_in_arguments(kink, flags, xs, at, options)

    return _tangent_zeros(xs, kink=kink, at=at, us=us, like_y=like_y, options=options), pullback


def _is_differentiated(args: Sequence[Any], at: Sequence[int]) -> bool:
    """Whether a rule on these arguments may itself be differentiated."""
    for i in at:
        if (
            i < len(args)
            and LIBRARY[type(x := args[i])] not in (None, "numpy")
            and routines.is_tracked(x)
        ):
            return all(args[k] is None or is_numeric(args[k]) for k in at if k < len(args))
    return False


def _settings(f: Any, options: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in options.items() if k not in table_of(f).parameters.known}


def _plus(bar: Any, x: Any, terms: Callable[[], Any], i: int) -> Any:
    bar = unthunk(bar)
    return bar if type(bar) in (NoTangent, MissingTangent) else space_of(x).reduce(bar) + terms()[i]


def _pullback(kinked: _Kinked, options: Any, pull: Any, *values: Any) -> Any:
    """The rule's pullback `pull`, with the zeros of `_cotangent_zeros` added if they are needed.

    `values` are the arguments, and then the cotangent.
    """
    kink, at, options, args, y_bar = kinked.kink, kinked.at, options or {}, values[:-1], values[-1]
    bars = pull(y_bar)
    if masks.LOCAL.finding_masks and kink.drops_nan:
        terms = lambda: _nans_in_arguments(kink, y_bar != y_bar, args, at, options)  # noqa: E731
    elif _is_differentiated(args, at):
        live = masks.live_entries(y_bar) if is_numeric(y_bar) else True
        settings = {"kink": kink, "at": at, "live": live, "options": options}
        terms = functools.cache(lambda: _cotangent_zeros(list(args), **settings))
    else:
        return bars
    return bars[0], *[
        Thunk(functools.partial(_plus, bar, x, terms, i)) if i in at and is_floating(x) else bar
        for i, (bar, x) in enumerate(zip(bars[1:], args))
    ]


def _rrule(kinked: _Kinked, rule: Rule, /, *args: Any, **options: Any) -> Reverse:
    y, pull = rule(*args, **options)
    settings = _settings(kinked.f, options) if options else None
    return y, functools.partial(_pullback, kinked, settings, pull, *args)


def _frule(kinked: _Kinked, rule: Rule, dots: Dots, /, *args: Any, **options: Any) -> Forward:
    f, kink, at = kinked.f, kinked.kink, kinked.at
    y, y_dot = rule(dots, *args, **options)
    if not _is_differentiated(args, at):
        return y, y_dot
    us = [None if is_zero(u) else u for u in dots[1:]]
    settings = {"kink": kink, "at": at, "us": us, "options": _settings(f, options)}
    if is_floating(y):
        return y, y_dot + _tangent_zeros(list(args), like_y=y, **settings)
    return y, y_dot

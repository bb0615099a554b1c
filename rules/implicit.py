"""Fixed points, differentiated implicitly.

If x = f(x, p), and A and B are the Jacobians of f in x and in p, then x_dot = A x_dot + B p_dot.
Likewise p_bar = Bᴴ u, where u = Aᴴ u + x_bar. Both are fixed points again, which converge as the
first does, so every order of derivative is found by the same function.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from rules.authoring import (
    LIBRARY,
    Array,
    Dots,
    Forward,
    NoTangent,
    Reverse,
    RuleConfig,
    ZeroTangent,
    atoms,
    builtin,
    flatten,
    floating,
    frule,
    frule_via_ad,
    is_floating,
    is_numeric,
    is_zero,
    library_of,
    like,
    loops_on_values,
    namespace,
    nest,
    rebuild,
    require,
    routines,
    rrule,
    rrule_via_ad,
    spread,
)

__all__ = ["fixed_point"]


def _leaves(tree: Any) -> tuple[Any, list[Array]]:
    leaves: list[Array] = []
    return flatten(tree, leaves, is_numeric), leaves


def _size(x: Array) -> Array:
    xp = namespace(x)
    return xp.max(xp.abs(x)) if 0 not in x.shape else xp.sum(xp.abs(x))


def _every(flags: list[Array]) -> Array:
    return functools.reduce(operator.and_, flags)


@builtin
@loops_on_values
def fixed_point(
    f: Callable[[Any, Any], Any],
    x0: Any,
    params: Any,
    *,
    tol: float | None = None,
    max_iterations: int = 10_000,
) -> Any:
    """The limit of `x = f(x, params)` from `x0`. Both may be structures of arrays.

    It stops when a step changes each array by at most `tol` times its largest entry, by default
    eps to the power 3/4, and raises a RuntimeError if that never happens. Derivatives are
    implicit, so they keep no iterates, and `x0` gets a zero one.
    """
    skeleton, xs = _leaves(x0)
    if not (callable(f) and xs):
        raise TypeError(
            "fixed_point: expected a function, and a start that holds numbers or arrays"
        )
    arrays = [x for x in atoms((x0, params)) if LIBRARY[type(x)] and is_floating(x)]
    library = library_of(*arrays)
    model = next((x for x in arrays if library_of(x) == library), floating(0.0))
    xs = [floating(x) if LIBRARY[type(x)] == LIBRARY[type(model)] else like(x, model) for x in xs]
    xp = namespace(model)

    def mapped(xs: list[Array]) -> list[Array]:
        ys = spread([skeleton], [f(rebuild(skeleton, xs), params)], [True] * len(xs))
        return [floating(y) if LIBRARY[type(y)] else like(y, model) for y in ys]

    def step(state: tuple) -> tuple:
        xs, peaks, count, done, _ = state
        ys = mapped(xs)
        sizes, eps = [_size(y) for y in ys], [float(xp.finfo(y.dtype).eps) for y in ys]
        # The peak gives a scale to an iteration whose limit is zero.
        close = [
            _size(y - x) <= (e**0.75 if tol is None else tol) * (size + e * peak)
            for x, y, size, peak, e in zip(xs, ys, sizes, peaks, eps)
        ]
        finite = _every([xp.isfinite(size) for size in sizes])
        peaks = [xp.maximum(*pair) for pair in zip(peaks, sizes)]
        return ys, peaks, count + 1, (done | _every(close)) & finite, finite

    # One step outside the loop settles the shapes and dtypes, which `f` may broadcast or widen.
    xs = mapped(xs)
    xs, _, _, done, _ = routines.while_loop(
        lambda state: ~state[3] & state[4] & (state[2] < max_iterations),
        step,
        step((xs, [_size(x) for x in xs], 1, False, True)),
    )
    message = f"fixed_point: value or derivative did not converge in {max_iterations} steps"
    require(done, RuntimeError(message))
    return rebuild(skeleton, xs)


def _dense(skeleton: Any, xs: list[Array], tangent: Any) -> list[Array]:
    flat = spread([skeleton], [tangent], [True] * len(xs))
    return [0 * x if t is None else t for t, x in zip(flat, xs)]


def _linear_fixed_point(apply: Any, f: Any, x: Any, params: Any, b: Any, options: Any) -> Any:
    """The tangent u of x for which u = apply(f, x, params, u) + b."""
    skeleton, xs = _leaves(x)

    def step(us: list[Array], given: tuple) -> list[Array]:
        *point, bs = given
        images = _dense(skeleton, us, apply(*point, nest(skeleton, us)))
        return [image + b for image, b in zip(images, bs)]

    bs = _dense(skeleton, xs, b)
    return nest(skeleton, fixed_point(step, bs, (f, x, params, bs), **options))


def _pulled(config: RuleConfig, f: Any, x: Any, params: Any, u: Any) -> Any:
    return rrule_via_ad(config, lambda x: f(x, params), x)[1](u)[1]


def _pushed(config: RuleConfig, f: Any, x: Any, params: Any, u: Any) -> Any:
    return frule_via_ad(config, (NoTangent(), u), lambda x: f(x, params), x)[1]


@rrule.register(fixed_point)
def _(config: RuleConfig, f: Any, x0: Any, params: Any, **options: Any) -> Reverse:
    x = fixed_point(f, x0, params, **options)

    def pullback(x_bar: Any) -> tuple:
        u = _linear_fixed_point(functools.partial(_pulled, config), f, x, params, x_bar, options)
        f_bar, _, params_bar = rrule_via_ad(config, f, x, params)[1](u, lazy=True)
        return NoTangent(), f_bar, ZeroTangent(), params_bar

    return x, pullback


@frule.register(fixed_point)
def _(config: RuleConfig, dots: Dots, f: Any, x0: Any, params: Any, **options: Any) -> Forward:
    x, dots = fixed_point(f, x0, params, **options), (dots[1], ZeroTangent(), dots[3])
    if is_zero(dots):
        return x, ZeroTangent()
    _, b = frule_via_ad(config, dots, f, x, params)
    return x, _linear_fixed_point(functools.partial(_pushed, config), f, x, params, b, options)

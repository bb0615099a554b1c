"""The hypergeometric functions ₁F₁ and ₂F₁, differentiable to any order in every argument."""

import functools
from collections.abc import Callable

import numpy as np

from rules._internal import routines
from rules.authoring import Array, Numeric, common_shape, elementwise, is_complex, namespace
from rules.special.evaluation import evaluate
from rules.special.hypergeometric_kernels import derivative


def _run(wrt: tuple[int, ...], or_scipy: bool, *args: Array) -> list[Array]:
    y = derivative(args, wrt)
    if or_scipy:
        *tops, c, _ = arrays = np.broadcast_arrays(*[a.real for a in args[:-1]], args[-1])
        # A series that starts with 0 / 0 is 1 for us, and for SciPy may be infinite.
        theirs = np.isnan(y) | ((c <= 0) & np.any(np.equal(tops, 0), axis=0))
        import scipy.special

        f = scipy.special.hyp1f1 if len(args) == 3 else scipy.special.hyp2f1
        y[theirs] = f(*[x[theirs] for x in arrays])
    with np.errstate(over="ignore"):
        return [y.astype(args[0].dtype)]


def _on_host(*args: Array, wrt: tuple[int, ...] = (), or_scipy: bool = False) -> Array:
    arrays = namespace(*args).broadcast_arrays(*args)
    return routines.call_on_host(functools.partial(_run, wrt, or_scipy), arrays[:1], arrays)[0]


def _check(name: str, *args: Numeric) -> None:
    if any(map(is_complex, args[:-1])):
        raise TypeError(f"{name}: complex input is supported for x, but not for the parameters")
    common_shape(name, *[getattr(x, "shape", ()) for x in args])


def _slope(place: int, y: Array, *args: Array, wrt: tuple[int, ...] = ()) -> Array:
    higher = _confluent_derivative if len(args) == 3 else _gauss_derivative
    return higher(*args, wrt=tuple(sorted((*wrt, place))))


def _slopes(count: int) -> list[Callable[..., Array]]:
    return [functools.partial(_slope, place) for place in range(count)]


@elementwise(*_slopes(3))
def _confluent_derivative(a: Array, b: Array, x: Array, *, wrt: tuple[int, ...]) -> Array:
    return evaluate(_on_host, a, b, x, wrt=wrt)


@elementwise(*_slopes(4))
def _gauss_derivative(a: Array, b: Array, c: Array, x: Array, *, wrt: tuple[int, ...]) -> Array:
    return evaluate(_on_host, a, b, c, x, wrt=wrt)


@elementwise(*_slopes(3))
def hyp1f1(a: Numeric, b: Numeric, x: Numeric, /) -> Numeric:
    """Kummer's confluent hypergeometric function, the sum of (a)ₖ xᵏ / ((b)ₖ k!).

    The slope in x is a hyp1f1(a + 1, b + 1, x) / b. The slopes in a and b are those of the series,
    term by term, and the one in a is an infinite series even where the value is a polynomial. Every
    order exists. At b = 0, -1, ... it is NaN, unless a is a whole number from b to 0.

    It takes real parameters and any finite x, real or complex, and runs on the host. The value and
    each derivative are NaN unless an estimate of their relative error is below 1.5e-14, as it is
    for parameters up to a few hundred.
    """
    _check("hyp1f1", a, b, x)
    return evaluate(_on_host, a, b, x)


@elementwise(*_slopes(4))
def hyp2f1(a: Numeric, b: Numeric, c: Numeric, x: Numeric, /) -> Numeric:
    """Gauss's hypergeometric function, the sum of (a)ₖ (b)ₖ xᵏ / ((c)ₖ k!).

    The slope in x is a b hyp2f1(a + 1, b + 1, c + 1, x) / c. The slopes in the parameters are those
    of the series, term by term. Every order exists. At c = 0, -1, ... it is NaN, unless a or b is a
    whole number from c to 0.

    It takes any finite x ≤ 1, and a polynomial takes x > 1 too, where the slope in its whole
    parameter is NaN. If it is infinite at x = 1, its slopes in the parameters are NaN there. The
    parameters are real. A complex x gives the principal branch.

    It runs on the host. The value and each derivative are NaN unless an estimate of their relative
    error is below 1.5e-14, as it is for parameters up to about 50 and x above -1e12.
    """
    _check("hyp2f1", a, b, c, x)
    return evaluate(_on_host, a, b, c, x)


@elementwise(*_slopes(3))
def hyp1f1_or_scipy(a: Numeric, b: Numeric, x: Numeric, /) -> Numeric:
    """`hyp1f1`, with SciPy's value in place of NaN, so that a program keeps the value it had."""
    _check("hyp1f1", a, b, x)
    return evaluate(_on_host, a, b, x, or_scipy=True)


@elementwise(*_slopes(4))
def hyp2f1_or_scipy(a: Numeric, b: Numeric, c: Numeric, x: Numeric, /) -> Numeric:
    """`hyp2f1`, with SciPy's value in place of NaN."""
    _check("hyp2f1", a, b, c, x)
    return evaluate(_on_host, a, b, c, x, or_scipy=True)

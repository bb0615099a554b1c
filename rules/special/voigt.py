"""The Faddeeva function w, whose real part is Voigt's profile.

Near the real axis that part is far smaller than the modulus, to which the error of `erfcx` is
relative. So w is computed apart: in the upper half plane it is i / π times the integral of
exp(-t²) / (z - t), which the trapezoidal rule gives once the residue at t = z is added.
"""

import functools
import math

from numpy.polynomial import Polynomial

from rules._internal import routines
from rules.authoring import Array, Numeric, elementwise, is_complex, namespace, promote, widened
from rules.special.evaluation import horner, is_single, on_columns, run_kernel

_STEP = 0.5
"""The rule's error is about exp(-π² / step²)."""


@elementwise(lambda y, z: _derivative(z, n=1))
def wofz(z: Numeric, /) -> Numeric:
    """The Faddeeva function exp(-z²) erfc(-iz). The result is complex, also for real input.

    Its slope is 2i / √π - 2 z y, which is computed without that cancellation. Above the real axis
    and on it, the real part keeps its relative accuracy where it is far less than the modulus.
    """
    return _derivative(z, n=0)


@elementwise(lambda y, z, *, n: _derivative(z, n=n + 1))
def _derivative(z: Numeric, *, n: int) -> Numeric:
    """The n-th derivative of w."""
    return run_kernel(_anywhere, z if is_complex(z) else widened(*promote(z)) + 0j, n=n)


def _gaussian(z: Array, n: int) -> tuple[list[Array], Array]:
    """exp(-z²) and its derivatives up to the n-th, less a factor that would underflow too early."""
    xp, x, y = namespace(z), z.real, z.imag
    exponent = (y - x) * (y + x)
    vanishes, held = exponent < -800, xp.where(exponent < 0, exponent / 2, 0)
    first = xp.where(vanishes, 0, xp.exp(exponent - held - 2j * (x * y)))
    return _recurrence(xp.where(vanishes, 0, z), first, 0, n), xp.exp(held)


def _recurrence(z: Array, f: Array, constant: complex, n: int) -> list[Array]:
    """The derivatives up to the n-th of a solution of f' = constant - 2 z f."""
    fs = [f]
    for k in range(n):
        fs.append((-2 * k * fs[-2] if k else constant) - 2 * z * fs[-1])
    return fs


def _by_trapezoids(z: Array, n: int) -> Array:
    """The n-th derivative, for a column z in the upper half plane."""
    xp, x, y = namespace(z), z.real, z.imag
    # Of the two grids that are symmetric about 0, take the one whose nodes are further from x.
    offset = x / _STEP - xp.round(x / _STEP)
    is_shifted = xp.abs(offset) < 0.25
    counted = xp.arange(10 if is_single(z) else 14, dtype=x.dtype, device=routines.device(x))
    t = _STEP * xp.where(is_shifted, counted + 0.5, counted)
    weights = xp.where(t == 0, 0.5, xp.exp(-t * t))

    # The terms at t and -t, over one denominator.
    u = 1 / (((x - t) * (x + t) - y * y) + 2j * (x * y))
    powers = range(0, n + 2, 2)
    pairs = sum(
        math.comb(n + 1, j) * math.prod([z * u] * (n + 1 - j) + [t * u] * j) for j in powers
    )
    factor = 2j * _STEP / math.pi * (-1) ** n * math.factorial(n)
    total = factor * xp.sum(weights * pairs, axis=-1, keepdims=True)

    # The residue is 2 exp(-z²) s, where s is a logistic function of 2πiz / step.
    q = xp.exp(2 * math.pi * (1j * offset - y / _STEP))
    s, (gaussian, scale) = q / xp.where(is_shifted, q + 1, q - 1), _gaussian(z, n)
    residue, logistic = 0, Polynomial([0, 1])
    for k in range(n + 1):
        term = gaussian[n - k] * horner(logistic.coef.tolist(), s)
        residue = residue + 2 * math.comb(n, k) * (2j * math.pi / _STEP) ** k * term
        logistic = logistic.deriv() * Polynomial([0, 1, -1])
    return xp.where(y < math.pi / _STEP, total + residue * scale, total)


def _above(z: Array, n: int) -> Array:
    xp = namespace(z)
    size, by_trapezoids = xp.abs(z), functools.partial(_by_trapezoids, z)

    def near() -> Array:
        """Here the derivatives of the nearest term and of the residue would cancel."""
        return _recurrence(z, by_trapezoids(0), 2j / math.sqrt(math.pi), n)[n]

    w = routines.either(size < 2, near, lambda: by_trapezoids(n)) if n else by_trapezoids(0)
    far = 1j / math.sqrt(math.pi) * (-1) ** n * math.factorial(n) * math.prod([1 / z] * (n + 1))
    return xp.where(size > (1e5 if is_single(z) else 1e9), xp.where(size == math.inf, 0, far), w)


def _anywhere(z: Array, n: int) -> Array:
    """Below the real axis, w(z) = 2 exp(-z²) - w(-z)."""
    xp, is_below = namespace(z), z.imag < 0
    w = on_columns(_above, [xp.where(is_below, -z, z)], 2048, False, n=n)
    gaussian, scale = _gaussian(z, n)
    g = xp.where(scale < 1, gaussian[n] * scale, gaussian[n])
    return xp.where(is_below, g + g + w if n % 2 else g + g - w, w)

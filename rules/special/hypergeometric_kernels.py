"""A derivative of ₁F₁ or ₂F₁, from the first method and precision whose error is small enough."""

import decimal
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules.authoring import Array
from rules.special.balls import Jet, doubles, numbers
from rules.special.hypergeometric_methods import CONFLUENT, GAUSS
from rules.special.hypergeometric_series import degree

TOLERANCE = max(2.0**-46, 4096 * float(np.finfo(np.longdouble).eps))
"""On the relative error. It is the larger one where a long double is only a double."""

_DIGITS = (40, 160, 640)
_BLOCK = 4096


def _jets(args: Array, wrt: Sequence[int], dtype: Any) -> list[Jet]:
    return [
        Jet.of(x, dtype, [i for i, j in enumerate(wrt) if j == place])
        for place, x in enumerate([*args[:-1].real, args[-1]])
    ]


def _unknown(args: Array) -> Array:
    return math.nan * np.ones_like(args[0])


def _attempt(args: Array, wrt: Sequence[int], n: int, dtype: Any) -> tuple[Array, Array]:
    """The derivative or NaN, and whether any method found a finite error.

    The nth derivative in x is (a)ₙ (b)ₙ / (c)ₙ F(a + n, b + n, c + n, x).
    """
    *tops, c, x = _jets(args, wrt, dtype)
    is_pole = degree(Jet({0: c.parts[0]})) < math.inf
    factor = x.full(1)
    for k in range(n):
        factor = math.prod([a + k for a in tops], start=factor) / (c + k)
    shifted = [*[a.plus(n) for a in (*tops, c)], x]
    y, is_bounded = _unknown(args), np.zeros(args.shape[1], bool)
    tolerance, smallest = numbers([TOLERANCE, math.ulp(0)], dtype)
    for i, method in enumerate(GAUSS if len(tops) == 2 else CONFLUENT):
        # At a pole only the polynomial has a meaning, and the transformations do not hold.
        places = np.flatnonzero(np.isnan(y) & ~(is_pole & (i > 0)))
        if not places.size:
            break
        parts = (factor[places] * method(*[v[places] for v in shifted])).parts
        ball = parts.get((1 << len(wrt)) - 1, x[places].full(0).parts[0])
        is_finite = np.all([p.error < math.inf for p in parts.values()], axis=0)
        is_good = (ball.error <= tolerance * abs(ball.value)) | (ball.error * 2 < smallest)
        y[places] = np.where(is_finite & is_good, doubles(ball.value), y[places])
        is_bounded[places] |= is_finite
    return y, is_bounded


def _block(args: Array, wrt: Sequence[int], n: int) -> Array:
    *tops, c, x = _jets(args, wrt, np.longdouble)
    last, y = degree(*tops), _unknown(args)
    is_defined = np.isfinite(args).all(axis=0) & (last <= degree(Jet({0: c.parts[0]})))
    y[is_defined & (last < n)] = 0
    is_open = is_defined & (last >= n)
    if len(tops) == 2:
        excess = c.plus(-tops[0]).plus(-tops[1]).plus(-n).rough
        on_cut = (x.rough.imag == 0) & (x.rough.real >= 1)
        diverges = is_open & (last == math.inf) & on_cut & ((x.rough != 1) | (excess <= 0))
        is_open &= ~diverges
        if not wrt:
            import scipy.special

            at_one = diverges & (x.rough == 1)
            y[at_one] = math.inf * scipy.special.gammasgn(args[:3, at_one].real).prod(axis=0)
    if is_open.any():
        y[is_open] = _attempt(args[:, is_open], wrt, n, np.longdouble)[0]
    for digits in _DIGITS:
        is_open &= np.isnan(y)
        if not is_open.any():
            break
        context = decimal.Context(
            digits, decimal.ROUND_HALF_EVEN, decimal.MIN_EMIN, decimal.MAX_EMAX, clamp=0, traps=[]
        )
        with decimal.localcontext(context):
            y[is_open], is_bounded = _attempt(args[:, is_open], wrt, n, object)
        is_open[is_open.copy()] = is_bounded
    return y


def derivative(args: Sequence[Array], wrt: Sequence[int]) -> Array:
    """Of ₁F₁ for three arguments and ₂F₁ for four, once in each place that `wrt` lists."""
    columns = np.array(np.broadcast_arrays(*args), np.result_type(args[-1], float))
    flat, y = columns.reshape(len(args), -1), np.empty(columns[0].size, columns.dtype)
    if len(args) == 4 and np.iscomplexobj(flat):
        # On the cut, the sign of the imaginary zero chooses the side, as in SciPy.
        x = flat[-1]
        on_cut = (x.imag == 0) & (x.real > 1)
        x.imag = np.where(on_cut, np.copysign(1e-200 * x.real, x.imag), x.imag)
    in_parameters = [i for i in wrt if i < len(args) - 1]
    with np.errstate(all="ignore"):
        for start in range(0, y.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            y[block] = _block(flat[:, block], in_parameters, len(wrt) - len(in_parameters))
    return y.reshape(columns.shape[1:])

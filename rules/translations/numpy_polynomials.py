"""Translations of NumPy's polynomial functions, whose coefficients start at the highest power.

Some of them drop leading coefficients that are 0. That is refused where it would drop a derivative.
"""

from typing import Any

import numpy as np

from rules import base, linalg
from rules.authoring import Array, Option, untraced
from rules.translations import Translations, uncovered
from rules.translations.numpy_linalg import NUMPY_ONLY
from rules.translations.numpy_results import at_least, derivative_of, floats, is_traced
from rules.translations.numpy_sequences import convolve


def _coefficients(name: str, p: Any) -> Array:
    p = at_least(1, floats(p))
    return p if p.ndim == 1 else uncovered(name, ndim=p.ndim)


def _of_full_degree(name: str, p: Any) -> Array:
    """The coefficients from the first that is not 0."""
    p = _coefficients(name, p)
    if len(p) < 2 or p[0] != 0:
        return p
    if is_traced(p):
        uncovered(name, leading_coefficient=0)
    return np.trim_zeros(p, "f") if p.any() else p[-1:]


def _aligned(name: str, a1: Any, a2: Any) -> list[Array]:
    pair = _coefficients(name, a1), _coefficients(name, a2)
    return [base.pad(p, (max(map(len, pair)) - len(p), 0)) for p in pair]


@derivative_of(np.polyadd)
def _polyadd(y: Array, a1: Any, a2: Any) -> Array:
    return base.add(*_aligned("np.polyadd", a1, a2))


@derivative_of(np.polysub)
def _polysub(y: Array, a1: Any, a2: Any) -> Array:
    return base.subtract(*_aligned("np.polysub", a1, a2))


@derivative_of(np.polymul)
def _polymul(y: Array, a1: Any, a2: Any) -> Array:
    return convolve(_of_full_degree("np.polymul", a1), _of_full_degree("np.polymul", a2))


@derivative_of(np.polydiv)
def _polydiv(y: Any, u: Any, v: Any) -> tuple:
    """Long division. NumPy's remainder may start with rounding errors, which stand for zeros."""
    rest, v, quotient = _coefficients("np.polydiv", u), _coefficients("np.polydiv", v), []
    while len(rest) >= len(v):
        quotient.append(rest[0] / v[0])
        rest = rest[1:] - base.pad(quotient[-1] * v[1:], (0, len(rest) - len(v)))
    if len(y[1]) < len(rest):
        uncovered("np.polydiv", leading_coefficient_of_remainder=0)
    return base.stack(quotient) if quotient else None, base.pad(rest, (len(y[1]) - len(rest), 0))


@derivative_of(np.polyder)
def _polyder(y: Array, p: Any, m: Option = 1) -> Array:
    p = _coefficients("np.polyder", p)
    for _ in range(int(m)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@derivative_of(np.polyint)
def _polyint(y: Array, p: Any, m: Option = 1, k: Any = None) -> Array:
    p, k = _coefficients("np.polyint", p), _coefficients("np.polyint", 0 if k is None else k)
    for i in range(int(m)):
        p = base.concat([p / np.arange(len(p), 0, -1), k[i : i + 1] if len(k) > 1 else k])
    return p


@derivative_of(np.poly)
def _poly(y: Array, seq_of_zeros: Any) -> Array:
    zeros, p = at_least(1, floats(seq_of_zeros)), np.ones(1)
    for z in base.unstack(linalg.eigvals(zeros) if zeros.ndim == 2 else zeros):
        p = base.pad(p, (0, 1)) - z * base.pad(p, (1, 0))
    return p


@derivative_of(np.roots)
def _roots(y: Array, p: Any) -> Array:
    """The eigenvalues of the companion matrix, in NumPy's order."""
    p = _of_full_degree("np.roots", p)
    if not len(y):
        return None
    w = linalg.eigvals(base.concat([(-p[1:] / p[0])[None], np.eye(len(y) - 1, len(y))]))
    return base.take(w, abs(y[:, None] - untraced(w)).argmin(axis=1))


def _powers(x: Array, exponents: Array) -> Array:
    return base.pow(x[:, None], exponents)


@derivative_of(np.vander)
def _vander(y: Array, x: Any, N: Option = None, increasing: Option = False) -> Array:
    return _powers(floats(x), np.arange(y.shape[1])[:: 1 if increasing else -1])


@derivative_of(np.polyfit)
def _polyfit(
    found: Any,
    x: Any,
    y: Any,
    deg: Option,
    rcond: Option = None,
    full: Option = False,
    w: Any = None,
    cov: Option = False,
) -> Any:
    """Least squares, with the columns of the Vandermonde matrix scaled to length 1."""
    x, y, count = floats(x), floats(y), int(deg) + 1
    A, B = _powers(x, np.arange(count)[::-1]), base.reshape(y, (len(y), -1))
    if w is not None:
        A, B = A * floats(w)[:, None], B * floats(w)[:, None]
    lengths = base.sqrt(base.sum(A * A, axis=0))
    A, rcond = A / lengths, len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    C, errors, _, singular_values = NUMPY_ONLY["lstsq"](A, B, rcond)
    C = C / lengths[:, None]
    if full:
        return C, errors, None, singular_values
    if not cov:
        return C
    V = linalg.inv(linalg.matmul(linalg.matrix_transpose(A), A)) / linalg.outer(lengths, lengths)
    variances = 1 if cov == "unscaled" else errors / (len(x) - count)
    return C, V[..., None] * variances


FUNCTIONS: Translations = {
    "polyadd": _polyadd,
    "polysub": _polysub,
    "polymul": _polymul,
    "polydiv": _polydiv,
    "polyder": _polyder,
    "polyint": _polyint,
    "poly": _poly,
    "roots": _roots,
    "vander": _vander,
    "polyfit": _polyfit,
}

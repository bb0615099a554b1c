"""Derivatives in the order of Bessel functions of a complex argument, on NumPy in double precision.

Each function is a combination of I and K at a point w in the right half plane. K is an integral at
the two lowest orders, and climbs from there by its recurrence. I descends by the same recurrence,
and the Wronskian gives its scale. All of these are Taylor series in the order, with a row for each
coefficient.
"""

import math

import numpy as np

from rules.special.ordinary_bessel_kernels import exp_i_pi

_MAX_ORDER, _MIN_SIZE, _MAX_SIZE = 10_000, 1e-100, 1e9
_STEP, _REACH = 0.08, 7


def _product(f: np.ndarray, g: np.ndarray) -> np.ndarray:
    return np.array([np.sum(f[: k + 1] * g[k::-1], axis=0) for k in range(len(f))])


def _quotient(f: np.ndarray, g: np.ndarray) -> np.ndarray:
    y = np.zeros_like(f)
    for k in range(len(f)):
        y[k] = (f[k] - np.sum(y[:k] * g[k:0:-1], axis=0)) / g[0]
    return y


def _turn(rate: np.ndarray, v: np.ndarray, m: int) -> np.ndarray:
    """exp(i π rate v)."""
    y = exp_i_pi(rate * v)
    return np.array([y * (1j * np.pi * rate) ** k / math.factorial(k) for k in range(m + 1)])


def _integral(v: np.ndarray, root: np.ndarray, m: int) -> np.ndarray:
    """exp(w) K at the orders v and v + 1, for 0 ≤ v < 1 and root = √(2w).

    With w (cosh t - 1) = s², it is the integral of exp(-s²) cosh(v t) dt over s > 0. The
    trapezoidal rule in asinh(s / scale) converges fast.
    """
    scale, total = np.minimum(abs(root), 1), np.zeros((2, m + 1, v.size), complex)
    counts = np.arcsinh(_REACH / scale) / _STEP
    for j in range(math.ceil(counts.max(initial=0))):
        at = np.flatnonzero(j < counts)
        s, r = scale[at] * math.sinh(j * _STEP), root[at]
        t = 2 * np.arcsinh(s / r)
        weight = (2 if j else 1) * _STEP * math.cosh(j * _STEP) * scale[at] * np.exp(-s * s)
        weight = weight / (r * np.sqrt(1 + (s / r) ** 2))
        angles = np.array([v[at], v[at] + 1]) * t
        even_and_odd = np.cosh(angles), np.sinh(angles)
        for k in range(m + 1):
            total[:, k, at] += weight * even_and_odd[k % 2]
            weight = weight * t / (k + 1)
    return total


def _recur(
    pair: np.ndarray, v: np.ndarray, w: np.ndarray, counts: np.ndarray, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """Repeat f(v + step) = f(v - step) + 2 v f(v) / w, from the orders v - step and v.

    It returns the last two, over a power of 2 that keeps them in range, and its exponent.
    """
    pair, exponent = pair.copy(), np.zeros(v.size)
    for j in range(int(counts.max(initial=0))):
        at = np.flatnonzero(j < counts)
        (before, f), rate = pair[..., at], 2 / w[at]
        after = before + (v[at] + step * j) * rate * f
        after[1:] += rate * f[:-1]
        shift = np.frexp(abs(f[0]) + abs(after[0]))[1]
        pair[..., at] = np.array([f, after]) * np.ldexp(1.0, -shift)
        exponent[at] += shift
    return pair, exponent


def _second_kind(
    v: np.ndarray, w: np.ndarray, root: np.ndarray, m: int
) -> tuple[np.ndarray, np.ndarray]:
    """exp(w) K at v and v + 1, as `_recur` gives them."""
    counts = np.floor(v)
    return _recur(_integral(v - counts, root, m), v - counts + 1, w, counts, 1)


def _first_kind(v: np.ndarray, w: np.ndarray, K: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """exp(-w) I times 2 ** exponent, given the results of `_second_kind`."""
    m, found = K.shape[1] - 1, np.empty_like(K[0])
    # Far out, the recurrence of K is stable at -w too, and that of I would be long.
    far = (abs(w) > 30) & (v < 0.9 * abs(w)) & (v * v * (1 / w).real < 3)
    a, z, side = v[far], w[far], np.where(w[far].imag < 0, -1, 1)
    (opposite, _), shift = _second_kind(a, -z, -1j * side * np.sqrt(2 * z), m)
    own = _product(_turn(side, a, m), K[0][:, far]) * np.exp(-2 * z) * 2 ** exponent[far]
    found[:, far] = (opposite * 2**shift - own) * 2 ** exponent[far] / (1j * np.pi * side)

    a, z, K = v[~far], w[~far], K[..., ~far]
    counts, start = np.ceil(3 * a) + 70, np.zeros_like(K)
    start[1, 0] = 1
    (above, f), _ = _recur(start, a + counts, z, counts, -1)
    found[:, ~far] = _quotient(f, z * (_product(K[1], f) + _product(K[0], above)))
    return found


def _weights(name: str, v: np.ndarray, z: np.ndarray, m: int) -> tuple[np.ndarray, ...]:
    """The point w, and the factors of I(v, w) and K(v, w) in the function."""
    side, zero = np.where(z.imag < 0, -1, 1), np.zeros((m + 1, v.size))
    if name[0] in "ik":
        rate = side * (z.real < 0)
        w = np.where(rate, -z, z)
        if name[0] == "i":
            return w, _turn(rate, v, m), zero
        return w, -1j * np.pi * rate * _turn(0 * v, v, m), _turn(-rate, v, m)
    # These are J, and the Hankel function that decays on this side of the real axis.
    J, H = _turn(side / 2, v, m), 2 / (1j * np.pi * side) * _turn(-side / 2, v, m)
    of_j, of_h = {
        "jv": (1, 0),
        "yv": (1j * side, -1j * side),
        "hankel1": (1 - side, side),
        "hankel2": (1 + side, -side),
    }[name]
    return -1j * side * z, of_j * J, of_h * H


def _in_range(name: str, v: np.ndarray, z: np.ndarray, m: int) -> np.ndarray:
    (w, of_i, of_k), a = _weights(name, v, z, m), abs(v)
    pair, exponent = _second_kind(a, w, np.sqrt(2 * w), m)
    first, second = np.zeros_like(pair[0]), pair[0]
    used = of_i.any(axis=0)
    first[:, used] = _first_kind(a[used], w[used], pair[..., used], exponent[used])
    # I(-a) = I(a) + 2 sin(π a) K(a) / π. At 0 its slope is exactly -K, which may be far below I.
    reflection = np.where(v < 0, 2 / np.pi * _turn(-np.ones_like(v), v, m).imag, 0)
    first[1, v == 0], reflection[1, v == 0] = 0, -1
    signs = np.where(v < 0, -1, 1) ** np.arange(m + 1)[:, None]
    scale = {"ive": -abs(z.real), "kve": z}.get(name, 0)
    y = np.zeros_like(z)
    for sign, weight, f in (1, of_i, first), (-1, of_k + _product(of_i, reflection), second):
        term = _product(weight, signs * f)[m] * math.factorial(m)
        half = np.exp((scale + sign * w - sign * math.log(2) * exponent) / 2)
        y += np.where(term == 0, 0, term * half * half)
    return y


def in_order(name: str, v: np.ndarray, z: np.ndarray, m: int) -> np.ndarray:
    """The m-th derivative in v of SciPy's function of this name, for m > 0, or NaN out of range."""
    y = np.where((z == 0) & (v > 0) & (name[0] in "ij"), 0j, complex(math.nan, math.nan))
    at = (abs(v) <= _MAX_ORDER) & (abs(z) >= _MIN_SIZE) & (abs(z) <= _MAX_SIZE)
    y[at] = _in_range(name, v[at], z[at], m)
    return y

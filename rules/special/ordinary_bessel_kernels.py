"""J and Y, with their derivatives of any order in v and x, on NumPy in double precision.

J + iY is the integral of exp(x sinh w - v w) / (π i) from -∞ to ∞ + π i. A derivative in v puts a
factor -w under it. The contour here is four straight legs, along each of which the integrand falls
away from a saddle, so that little cancels.
"""

import math

import numpy as np

from rules.special.evaluation import horner
from rules.special.jets import times

_BLOCK, _DEPTH = 256, 40
_EXCESS = [1 / math.factorial(k) for k in range(2, 11)]
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)


def exp_i_pi(v: np.ndarray) -> np.ndarray:
    """exp(i π v), whose parts are exact at their zeros."""
    whole = np.round(v)
    rest = v - whole
    return (1 - 2 * (whole % 2)) * (np.sin(np.pi * (0.5 - abs(rest))) + 1j * np.sin(np.pi * rest))


def _excess(log_c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """c (exp(d) - 1 - d), where c may underflow and exp(d) overflow."""
    c = np.exp(log_c)
    y, small = np.exp(log_c + d) - c * (1 + d), abs(d) < 0.1
    near = d[small]
    y[small] = np.broadcast_to(c, d.shape)[small] * near * near * horner(_EXCESS, near)
    return y


def _leg(
    x: np.ndarray,
    saddle: np.ndarray,
    start: np.ndarray,
    heading: np.ndarray,
    most: np.ndarray,
    m: int,
) -> np.ndarray:
    """The integral from saddle + start, over the exponential at the saddle. Each is a column."""
    log_half = np.log(x) - math.log(2)

    def exponent(distance: np.ndarray) -> np.ndarray:
        d = start + heading * distance
        return _excess(log_half + saddle, d) - _excess(log_half - saddle, -d)

    # Bisection, in the logarithm of the length, finds where the integrand has died away.
    low, high = np.full(x.shape, -360.0), np.log(most)
    for _ in range(20):
        middle = (low + high) / 2
        alive = exponent(np.exp(middle)).real > -_DEPTH
        low, high = np.where(alive, middle, low), np.where(alive, high, middle)
    length = np.minimum(np.exp(high), most)

    # A small x gives a long plateau with drops at its ends, so the panels shrink towards those.
    half = np.minimum(length * np.array([0, 1, 2, 3]) / 7, [0, 3, 8, 26])
    cuts = np.concatenate([half, length - half[:, ::-1]], axis=-1)[..., None]
    radii = np.diff(cuts, axis=1) / 2
    distance = (cuts[:, :-1] + radii * (1 + _NODES)).reshape(len(x), -1)
    terms = np.exp(exponent(distance)) * (-(saddle + start + heading * distance)) ** m
    total = heading * np.sum(terms * (radii * _WEIGHTS).reshape(len(x), -1), -1, keepdims=True)
    return np.where(exponent(0 * length).real > -_DEPTH, total, 0)


def _upwards(x: np.ndarray, saddle: np.ndarray, angle: float, sign: int, m: int) -> np.ndarray:
    """At this angle from the saddle to Im w = π and on to the right; or, mirrored, to Im w = 0."""
    rise, heading = (np.pi - saddle.imag if sign > 0 else saddle.imag), sign * np.exp(1j * angle)
    length, zero = rise / math.sin(angle), np.zeros_like(saddle)
    slanted = _leg(x, saddle, zero, heading, length, m)
    return slanted + _leg(x, saddle, heading * length, sign + zero, 800 + zero.real, m)


def _oscillating(v: np.ndarray, x: np.ndarray, m: int) -> tuple[np.ndarray, np.ndarray]:
    """For x > v, with one saddle at i acos(v / x). The phase keeps x apart, as it is exact."""
    root = np.sqrt(x - v) * np.sqrt(x + v)
    saddle = 1j * np.arctan2(root, v)
    lag = v * (np.arctan2(v, root) - v / x / (1 + root / x))
    phase = np.exp(1j * x) * exp_i_pi(-v / 2) * np.exp(1j * lag)
    Z = phase * (_upwards(x, saddle, np.pi / 4, 1, m) - _upwards(x, saddle, np.pi / 4, -1, m))
    return Z.imag / np.pi, -Z.real / np.pi


def _monotonic(v: np.ndarray, x: np.ndarray, m: int) -> tuple[np.ndarray, np.ndarray]:
    """For x ≤ v, with saddles at ±acosh(v / x). The real axis adds only to Y."""
    root = np.sqrt(v - x) * np.sqrt(v + x)
    alpha = np.where(x < 1, np.log(v + root) - np.log(x), np.arcsinh(root / x))
    alpha = np.where(root < x, np.arcsinh(root / x), alpha)
    half, zero = np.exp((v * alpha - root) / 2), np.zeros_like(x)
    Z = _upwards(x, alpha + 0j, np.pi / 3, 1, m) / half / half
    level = _leg(x, -alpha, zero, zero + 1, 2 * alpha, m) - _leg(
        x, -alpha, zero, zero - 1, zero + 800, m
    )
    return Z.imag / np.pi, -(Z.real + level * half * half) / np.pi


def _in_order(v: np.ndarray, x: np.ndarray, m: int) -> np.ndarray:
    """The m-th derivatives of J and Y in v ≥ 0, as two rows, for vectors v and x ≥ 0."""
    from scipy import special

    found, todo = np.full((2, len(x)), np.nan), (x > 0) & np.isfinite(x) & np.isfinite(v)
    if m == 0:
        # SciPy is the faster, and serves but for large x and the ends of the range.
        found[:] = special.jv(v, x), special.yv(v, x)
        todo &= (x > 1e3) | ~((abs(found) > 1e-280) & (abs(found) < 1e280)).all(0)
    for method, region in (_oscillating, x > v), (_monotonic, x <= v):
        places = np.flatnonzero(todo & region)
        for block in (places[i : i + _BLOCK] for i in range(0, len(places), _BLOCK)):
            found[:, block] = np.array(method(v[block, None], x[block, None], m))[..., 0]
    found[:, (x == 0) & (v > 0)] = [[0], [-np.inf]]
    found[:, (x == 0) & (v == 0)] = [
        [(-1) ** m * np.inf if m else 1],
        [-np.pi / 2 if m == 1 else -np.inf],
    ]
    found[:, (x == np.inf) & np.isfinite(v)] = 0
    return found


def _at_any_order(v: np.ndarray, step: int, x: np.ndarray, m: int, row: int) -> np.ndarray:
    """At order v + step. J + iY at order -a is exp(i π a) times that at a."""
    a, negative = abs(v + step), v + step < 0
    found = _in_order(a, x, m)
    y, total = found[row].copy(), 0
    # The rotation is by v itself, since rounding v + step could lose a small sine.
    rotation = (-1) ** (m + step % 2) * exp_i_pi(-v[negative]) * (1, -1j)[row]
    for j in range(m + 1):
        J, Y = found[:, negative] if j == m else _in_order(a[negative], x[negative], j)
        c = math.comb(m, j) * (1j * np.pi) ** (m - j) * rotation
        total = total + times(c.real, J) - times(c.imag, Y)
    y[negative] = total
    return y


@np.errstate(all="ignore")
def derivative(v: np.ndarray, x: np.ndarray, name: str, m: int, n: int) -> np.ndarray:
    """`name` is "jv" or "yv", differentiated m times in v and n times in x."""
    shape, dtype = np.broadcast_shapes(v.shape, x.shape), x.dtype
    v, x = (np.broadcast_to(z, shape).astype(float).ravel() for z in (v, x))
    y = sum(
        (-1) ** k
        * math.comb(n, k)
        / 2**n
        * _at_any_order(v, 2 * k - n, abs(x), m, int(name == "yv"))
        for k in range(n + 1)
    )
    parity = np.where((v == np.round(v)) & (name == "jv" and not m), 1 - 2 * ((v + n) % 2), np.nan)
    return np.where(x < 0, parity * y, y).reshape(shape).astype(dtype)

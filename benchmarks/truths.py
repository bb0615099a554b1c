"""The derivatives of the real elementwise functions, in mpmath.

Functions that are constant between jumps, such as `floor`, have no row: nothing rounds in them.
"""

import functools
from typing import Any, NamedTuple

from mpmath import mp

from benchmarks.truths_bessel import slope_of_whole_order

PRECISION = 200


class Truth(NamedTuple):
    label: str
    package: str
    name: str
    arity: int
    wrt: int
    slope: Any
    domain: Any
    call: Any
    """Takes the function and the arrays, and supplies any settings."""
    points: Any = None
    """Takes a dtype and a count to the inputs, one row per argument, in place of the usual ones."""
    limit: int | None = None
    """In place of the usual one."""


TRUTHS = []


def _add(package, name, *slopes, domain=lambda *xs: True, call=lambda f, *xs: f(*xs), note=""):
    """One slope per argument, or None for one that is 0 almost everywhere."""
    for i, slope in enumerate(slopes):
        label = name + note + (f", argument {i + 1}" if len(slopes) > 1 else "")
        if slope:
            TRUTHS.append(Truth(label, package, name, len(slopes), i, slope, domain, call))


base, special = functools.partial(_add, "base"), functools.partial(_add, "special")


def _positive(*xs):
    return min(xs) > 0


def _inside(x):
    return abs(x) < 1


def _outside(x):
    return abs(x) > 1


def _fraction(x):
    return 0 < x < 1


def _with_spare_digits(f):
    """For a formula that cancels by up to the square of an argument's size, large or small."""

    def precise(*xs):
        with mp.extraprec(2 * max(abs(mp.mag(x)) for x in xs)):
            return f(*xs)

    return precise


def _sind(x):
    return mp.sinpi(mp.fmod(x, 360) / 180 if x > 0 else -mp.fmod(-x, 360) / 180)


def _cosd(x):
    return mp.cospi(mp.fmod(abs(x), 360) / 180)


def _larger(a, b):
    return (1 + mp.sign(a - b)) / 2


for name in ("positive", "real", "conj", "nan_to_num"):
    base(name, lambda x: 1)
base("negative", lambda x: -1)
base("abs", mp.sign)
base("abs2", lambda x: 2 * x)
base("square", lambda x: 2 * x)
base("reciprocal", lambda x: -1 / x**2)
base("sqrt", lambda x: 1 / (2 * mp.sqrt(x)), domain=_positive)
base("rsqrt", lambda x: -1 / (2 * x * mp.sqrt(x)), domain=_positive)
base("cbrt", lambda x: 1 / (3 * mp.cbrt(x * x)))
for n in (-140, 20):
    base("ldexp", lambda x, n=n: mp.ldexp(1, n), call=lambda f, x, n=n: f(x, n), note=f"(x, {n})")
base("add", lambda a, b: 1, lambda a, b: 1)
base("subtract", lambda a, b: 1, lambda a, b: -1)
base("multiply", lambda a, b: b, lambda a, b: a)
base("muladd", lambda a, b: b, lambda a, b: a, call=lambda f, a, b: f(a, b, 1.0))
base("divide", lambda a, b: 1 / b, lambda a, b: -a / b**2)
base("copysign", lambda a, b: mp.sign(a * b), None)
base("maximum", _larger, lambda a, b: _larger(b, a))
base("minimum", lambda a, b: _larger(b, a), _larger)
base("clip", lambda x: _larger(2, abs(x)), call=lambda f, x: f(x, -2.0, 2.0), note="(x, -2, 2)")
base("remainder", lambda a, b: 1, lambda a, b: -mp.floor(a / b))
base("fmod", lambda a, b: 1, lambda a, b: -mp.sign(a * b) * mp.floor(abs(a / b)))
base("hypot", lambda a, b: a / mp.hypot(a, b), lambda a, b: b / mp.hypot(a, b))
base(
    "pow",
    lambda x, p: p * mp.exp((p - 1) * mp.log(x)),
    lambda x, p: mp.exp(p * mp.log(x)) * mp.log(x),
    domain=lambda x, p: x > 0,
)
for p in (3, -2, 2.5, -0.125):
    base(
        "pow",
        lambda x, p=p: p * x ** (p - 1),
        domain=lambda x, p=p: x > 0 or p == int(p),
        call=lambda f, x, p=p: f(x, p),
        note=f"(x, {p})",
    )

base("exp", mp.exp)
base("expm1", mp.exp)
base("exp2", lambda x: mp.ln2 * mp.exp(mp.ln2 * x))
base("exp10", lambda x: mp.ln10 * mp.exp(mp.ln10 * x))
base("log", lambda x: 1 / x, domain=_positive)
base("log2", lambda x: 1 / (x * mp.ln2), domain=_positive)
base("log10", lambda x: 1 / (x * mp.ln10), domain=_positive)
base("log1p", lambda x: 1 / (1 + x), domain=lambda x: x > -1)
base("logaddexp", lambda a, b: 1 / (1 + mp.exp(b - a)), lambda a, b: 1 / (1 + mp.exp(a - b)))

for name, slope in {
    "sin": lambda s, c: c,
    "cos": lambda s, c: -s,
    "tan": lambda s, c: 1 / c**2,
    "sec": lambda s, c: s / c**2,
    "csc": lambda s, c: -c / s**2,
    "cot": lambda s, c: -1 / s**2,
}.items():
    base(name, lambda x, g=slope: g(mp.sin(x), mp.cos(x)))
    base(name + "d", lambda x, g=slope: mp.degree * g(_sind(x), _cosd(x)))
base("sincos", mp.cos, call=lambda f, x: f(x)[0], note="[0]")
base("sincos", lambda x: -mp.sin(x), call=lambda f, x: f(x)[1], note="[1]")
base("sinpi", lambda x: mp.pi * mp.cospi(x))
base("cospi", lambda x: -mp.pi * mp.sinpi(x))
base("sinc", _with_spare_digits(lambda x: (mp.cospi(x) - mp.sincpi(x)) / x))
base("deg2rad", lambda x: +mp.degree)
base("rad2deg", lambda x: 1 / mp.degree)

for name, complement, slope, domain in [
    ("asin", "acos", lambda x: 1 / mp.sqrt(1 - x * x), _inside),
    ("atan", "acot", lambda x: 1 / (1 + x * x), lambda x: True),
    ("asec", "acsc", lambda x: 1 / (x * x * mp.sqrt(1 - 1 / x**2)), _outside),
]:
    for each, sign in ((name, 1), (complement, -1)):
        base(each, lambda x, g=slope, s=sign: s * g(x), domain=domain)
        base(each + "d", lambda x, g=slope, s=sign: s * g(x) / mp.degree, domain=domain)
base("atan2", lambda a, b: b / (a * a + b * b), lambda a, b: -a / (a * a + b * b))

base("sinh", mp.cosh)
base("cosh", mp.sinh)
base("tanh", lambda x: mp.sech(x) ** 2)
base("sech", lambda x: -mp.sech(x) * mp.tanh(x))
base("csch", lambda x: -mp.csch(x) * mp.coth(x))
base("coth", lambda x: -(mp.csch(x) ** 2))
base("asinh", lambda x: 1 / mp.sqrt(1 + x * x))
base("acosh", lambda x: 1 / mp.sqrt(x * x - 1), domain=lambda x: x > 1)
base("atanh", lambda x: 1 / (1 - x * x), domain=_inside)
base("asech", lambda x: -1 / (x * mp.sqrt(1 - x * x)), domain=_fraction)
base("acsch", lambda x: -1 / (x * x * mp.sqrt(1 + 1 / x**2)))
base("acoth", lambda x: 1 / (1 - x * x), domain=_outside)


def _erfcx(x):
    if x < 1e3:
        return mp.exp(x * x) * mp.erfc(x) if x > -1e3 else mp.inf
    return mp.hyp2f0(1, 0.5, -1 / x**2) / (x * mp.sqrt(mp.pi))


def _erfcx_slope(x):
    if x < 1e3:
        return 2 * x * _erfcx(x) - 2 / mp.sqrt(mp.pi)
    return -mp.hyp2f0(1, 1.5, -1 / x**2) / (x * x * mp.sqrt(mp.pi))


def _erfcinv(q):
    """Newton's method on log erfc, which is concave, for 0 < q <= 1."""
    x = mp.sqrt(-mp.log(q))
    for _ in range(9):
        ratio = _erfcx(x)
        x += (mp.log(ratio / q) - x * x) * ratio * mp.sqrt(mp.pi) / 2
    return x


def _psi(n, x):
    """mpmath would step up from a negative x one unit at a time."""
    if x > 0:
        return mp.psi(n, x)
    s, c = mp.sinpi(x), mp.cospi(x)
    poles = [-c, 1, -2 * c, 2 + 4 * c * c][n] * (mp.pi / s) ** (n + 1)
    return poles + (-1) ** n * mp.psi(n, 1 - x)


def _betaln_slope(a, b):
    if b < a * mp.ldexp(1, -100):
        return -b * mp.psi(1, a)
    return mp.psi(0, a) - mp.psi(0, a + b)


def _gamma_density(a, x):
    with mp.extraprec(max(0, mp.mag(a))):
        return mp.exp((a - 1) * mp.log(x) - x - mp.loggamma(a))


@functools.lru_cache(1 << 14)
def _gammainc_in_a(a, x):
    """From the power series, or by integrating over a tail in which the sign does not change."""
    weight = x * _gamma_density(a, x)
    if weight < mp.ldexp(1, -3000):
        return mp.zero
    if x < 50:
        term, gap, total = weight / a, mp.log(x) - mp.psi(0, a + 1), 0
        negligible = mp.eps * term
        while term > negligible:
            total, a = total + term * gap, a + 1
            term, gap = term * x / a, gap - 1 / a
        return total
    with mp.extraprec(max(0, mp.mag(a))):
        gap = mp.log(x) - mp.psi(0, a)
    width, excess = (1 if gap > 0 else -1) / (abs(x - a) + mp.sqrt(x)), a - x

    def integrand(s):
        u = width * s
        exponent = excess * u - x * u * u / 2 * mp.hyp1f1(1, 3, u)
        return (gap + u) / size * mp.exp(exponent)

    size = abs(gap) + abs(width)
    with mp.workprec(72):
        integral = mp.quad(integrand, [0, 4, 16, 80], method="gauss-legendre")
    return -weight * width * size * integral


def _scaled_bessel(n, x):
    return mp.besseli(n, x) * mp.exp(-abs(x))


def _i0e_slope(x):
    if abs(x) > 1e3:
        return -mp.hyp2f0(0.5, 1.5, 1 / abs(2 * x)) / (2 * x * mp.sqrt(2 * mp.pi * abs(x)))
    return _scaled_bessel(1, x) - mp.sign(x) * _scaled_bessel(0, x)


def _i1e_slope(x):
    x = abs(x)
    if x > 1e3:
        u = 1 / (2 * x)
        series = mp.hyp2f0(-0.5, 1.5, u) - 1.5 * u * mp.hyp2f0(0.5, 2.5, u)
        return -u * series / mp.sqrt(2 * mp.pi * x)
    return _scaled_bessel(0, x) - _scaled_bessel(1, x) * (1 + 1 / x)


special("erf", lambda x: 2 * mp.exp(-x * x) / mp.sqrt(mp.pi))
special("erfc", lambda x: -2 * mp.exp(-x * x) / mp.sqrt(mp.pi))
special("erfcx", _erfcx_slope)
special("erfinv", lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(_erfcinv(1 - abs(x)) ** 2), domain=_inside)
special("ndtr", mp.npdf)
special(
    "log_ndtr", lambda x: mp.npdf(x) if x > 20 else mp.sqrt(2 / mp.pi) / _erfcx(-x / mp.sqrt(2))
)
special(
    "ndtri",
    lambda p: mp.sqrt(2 * mp.pi) * mp.exp(_erfcinv(2 * min(p, 1 - p)) ** 2),
    domain=_fraction,
)
special("gammaln", lambda x: _psi(0, x))
special("digamma", lambda x: _psi(1, x))
for n in (1, 2):
    special(
        "polygamma", lambda x, n=n: _psi(n + 1, x), call=lambda f, x, n=n: f(n, x), note=f"({n}, x)"
    )
special("betaln", _betaln_slope, lambda a, b: _betaln_slope(b, a), domain=_positive)
special(
    "multigammaln",
    lambda a: sum(mp.psi(0, a - k / 2) for k in range(3)),
    domain=lambda a: a > 1,
    call=lambda f, a: f(a, 3),
    note="(a, 3)",
)
special("gammainc", _gammainc_in_a, _gamma_density, domain=_positive)
special(
    "gammaincc",
    lambda a, x: -_gammainc_in_a(a, x),
    lambda a, x: -_gamma_density(a, x),
    domain=_positive,
)
special("expit", lambda x: mp.sech(x / 2) ** 2 / 4)
special("logit", lambda p: 1 / (p * (1 - p)), domain=_fraction)
special("log_expit", lambda x: 1 / (1 + mp.exp(x)))
special("softplus", lambda x: 1 / (1 + mp.exp(-x)))
special("xlogy", lambda x, y: mp.log(y), lambda x, y: x / y, domain=lambda x, y: y > 0)
special("xlog1py", lambda x, y: mp.log1p(y), lambda x, y: x / (1 + y), domain=lambda x, y: y > -1)
special("entr", lambda x: -1 - mp.log(x), domain=_positive)
special(
    "exprel", lambda x: mp.hyp1f1(2, 3, x) / 2 if abs(x) < 1 else (mp.exp(x) * (x - 1) + 1) / x**2
)
special("i0", lambda x: mp.besseli(1, x) if abs(x) < 1e3 else mp.inf)
special("i1", lambda x: mp.besseli(0, x) - mp.besseli(1, x) / x if abs(x) < 1e3 else mp.inf)
special("i0e", _i0e_slope)
special("i1e", _i1e_slope)
for name in "j0", "j1":
    special(name, functools.partial(slope_of_whole_order, name))
for name in "y0", "y1", "k0", "k1", "k0e", "k1e":
    special(name, functools.partial(slope_of_whole_order, name), domain=_positive)

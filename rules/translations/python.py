"""Registers the translations of `math`, `cmath`, `operator` and the built-ins."""

import builtins
import cmath
import functools
import math
import operator
from collections.abc import Callable, Sequence

from rules import base, linalg, special
from rules.authoring import Numeric, elementwise, untraced
from rules.core.dispatch.tables import TABLES
from rules.translations import add_constants, add_translations, same
from rules.translations.numpy_like import inexact, is_whole


@elementwise(lambda y, x: 1)
def _as_complex(x: Numeric) -> complex:
    return complex(x)


def _pow(a: Numeric, b: Numeric, /) -> Numeric:
    """On Python numbers, a negative base to a fractional power is complex."""
    x, p = untraced((a, b))
    if type(x) in (int, float) and type(p) is float and x < 0 and p % 1:
        return base.pow(_as_complex(a), b)
    return base.pow(a, b)


def _log(x: Numeric, radix: Numeric | None = None, /) -> Numeric:
    return base.log(x) if radix is None else base.log(x) / base.log(radix)


def _sum(terms: Sequence[Numeric], /, start: Numeric = 0) -> Numeric:
    if isinstance(terms, (tuple, list)):
        return functools.reduce(base.add, terms, start)
    if is_whole(terms):  # `base.sum` would widen them.
        return functools.reduce(base.add, base.unstack(terms), start)
    return start + base.sum(terms, axis=0)


def _fabs(x: Numeric, /) -> Numeric:
    return base.abs(inexact(x))


def _on_reals(f: Callable[..., Numeric]) -> Callable[..., Numeric]:
    def translation(x: Numeric, y: Numeric, /) -> Numeric:
        return f(inexact(x), y)

    return translation


def _on_complex(f: Callable[..., Numeric]) -> Callable[..., Numeric]:
    def translation(z: Numeric, /) -> Numeric:
        return f(_as_complex(z))

    return translation


_ANALYTIC = same(base, "acos acosh asin asinh atan atanh cos cosh exp log10 sin sinh sqrt tan tanh")

add_translations(
    "math",
    math,
    _ANALYTIC,
    same(base, "atan2 cbrt copysign degrees=rad2deg exp2 expm1 hypot ldexp log1p"),
    same(base, "log2 radians=deg2rad"),
    same(special, "erf erfc lgamma=gammaln"),
    {"log": _log, "fabs": _fabs, "fmod": _on_reals(base.fmod), "pow": _on_reals(base.pow)},
)
add_translations(
    "cmath",
    cmath,
    {name: _on_complex(f) for name, f in {**_ANALYTIC, **same(base, "log")}.items()},
    {"phase": base.angle},
)
add_translations(
    "operator",
    operator,
    same(base, "abs add sub=subtract mul=multiply truediv=divide floordiv=floor_divide"),
    same(base, "mod=remainder neg=negative pos=positive getitem"),
    same(linalg, "matmul"),
    {"pow": _pow},
)
TABLES[operator.matmul].converts_arguments = True
add_translations(
    "builtins", builtins, {"abs": base.abs, "pow": lambda base, exp: _pow(base, exp), "sum": _sum}
)
add_constants("math", math, "ceil floor trunc isclose isfinite isinf isnan")
add_constants("operator", operator, "eq ne lt le gt ge not_ and_ or_ xor invert lshift rshift")
add_constants("builtins", builtins, "len")

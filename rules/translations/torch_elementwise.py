"""Translations of torch's elementwise functions."""

import math
import operator
from typing import Any

import torch

from rules import base, special
from rules.authoring import Array, Numeric, Option, kind, untraced
from rules.translations import Translations, same, uncovered
from rules.translations.numpy_like import rounded


def _scaled(input: Numeric, other: Numeric, alpha: Numeric) -> Numeric:
    """`alpha` multiplies after promotion."""
    if not hasattr(other, "dtype"):
        return alpha * other
    return alpha * _widened(other, torch.result_type(untraced(input), untraced(other)))


def _widened(x: Array, dtype: Any) -> Array:
    """torch computes with half precision in single."""
    return base.astype(x, torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype)


def _combination(f: Any) -> Any:
    def translation(input: Numeric, other: Numeric, *, alpha: Numeric = 1) -> Array:
        if alpha == 1:
            return f(input, other)
        dtype = torch.result_type(untraced(input), untraced(other))
        return base.astype(f(input, _scaled(input, other, alpha)), dtype)

    return translation


def _round(input: Array, *, decimals: int = 0) -> Array:
    if not decimals:
        return base.round(input)
    return base.astype(rounded(_widened(input, input.dtype), decimals), input.dtype)


def _divide(input: Numeric, other: Numeric, *, rounding_mode: str | None = None) -> Array:
    if rounding_mode == "floor":
        return base.floor_divide(input, other)
    if rounding_mode == "trunc" and kind(untraced(input)) == "f":
        return base.trunc(base.divide(input, other))
    if rounding_mode is not None:
        uncovered("torch.div", rounding_mode=rounding_mode)
    return base.divide(input, other)


def _nan_to_num(
    input: Array, nan: Option = 0.0, posinf: Option = None, neginf: Option = None
) -> Array:
    return base.nan_to_num(input, nan=0.0 if nan is None else nan, posinf=posinf, neginf=neginf)


def _ldexp(input: Array, other: Array) -> Array:
    """torch takes a floating exponent too."""
    if kind(untraced(other)) in "fc":
        return input * base.exp2(other)
    if kind(untraced(input)) == "c":
        return base.complex(
            base.ldexp(base.real(input), other), base.ldexp(base.imag(input), other)
        )
    return base.ldexp(input, other)


def _logit(input: Array, eps: Option = None) -> Array:
    """On a bound, the derivative is the one from inside."""
    if eps is None or eps < 0:
        return special.logit(input)
    x = untraced(input).detach()
    clamped = torch.where(x < eps, eps, x.clamp(max=1 - eps))
    return special.logit(base.where(clamped == x, input, clamped))


def softplus(input: Array, beta: Option = 1.0, threshold: Option = 20.0) -> Array:
    """torch's is the identity beyond the threshold."""
    smooth = special.softplus(input) if beta == 1 else special.softplus(beta * input) / beta
    return base.where(beta * untraced(input) > threshold, input, smooth)


def _multigammaln(input: Array, p: Option) -> Array:
    """torch continues the sum below (p - 1) / 2, where ours is NaN."""
    if (p := operator.index(p)) < 1:
        raise ValueError(f"torch.mvlgamma: p must be at least 1, not {p}")
    dtype = torch.result_type(untraced(input), 1.0)
    x = _widened(input, dtype)
    total = sum((special.gammaln(x - j / 2) for j in range(1, p)), special.gammaln(x))
    return base.astype(total + p * (p - 1) / 4 * math.log(math.pi), dtype)


def _complex(real: Numeric, imag: Numeric) -> Array:
    if getattr(real, "dtype", None) in (torch.float16, torch.bfloat16):
        uncovered("torch.complex", dtype=untraced(real).dtype)
    return base.complex(real, imag)


def _angle(input: Array) -> Array:
    """torch takes a real -0.0 for 0."""
    x = untraced(input)
    return base.angle(base.where(x == 0, 0.0, input) if kind(x) == "f" else input)


def _sgn(input: Array) -> Array:
    """torch's `sgn` of a real NaN is 0."""
    x = untraced(input)
    return base.sign(base.where(x != x, 0.0, input) if kind(x) == "f" else input)


def _sign(input: Array) -> Array:
    if kind(untraced(input)) == "c":
        uncovered("torch.sign", dtype=input.dtype)
    return _sgn(input)


def _clamp(input: Array, min: Any = None, max: Any = None) -> Array:
    return base.clip(input, min, max)


METHODS: Translations = {
    **same(
        base,
        """abs absolute=abs acos arccos=acos acosh arccosh=acosh asin arcsin=asin asinh
        arcsinh=asinh atan arctan=atan atan2 arctan2=atan2 atanh arctanh=atanh ceil conj copysign
        cos cosh deg2rad exp exp2 expm1 floor floor_divide fmod hypot log log1p log2 log10
        logaddexp maximum minimum mul=multiply multiply neg=negative negative positive pow rad2deg
        reciprocal remainder rsqrt sin sinc sinh sqrt square tan tanh trunc
        true_divide=divide""",
    ),
    **same(
        special,
        """erf erfc erfinv lgamma=gammaln digamma igamma=gammainc
        igammac=gammaincc sigmoid=expit xlogy i0""",
    ),
    "angle": _angle,
    "sign": _sign,
    "sgn": _sgn,
    "add": _combination(base.add),
    "sub subtract": _combination(base.subtract),
    "div divide": _divide,
    "round": _round,
    "nan_to_num": _nan_to_num,
    "mvlgamma": _multigammaln,
    "ldexp": _ldexp,
    "logit": _logit,
    "clamp clip": _clamp,
}
"""Those that are methods of a tensor too."""

FUNCTIONS: Translations = {
    **same(base, "real imag where"),
    "complex": _complex,
    "polygamma": special.polygamma,
}

SPECIAL: Translations = {
    **same(
        special,
        """erf erfc erfcx erfinv ndtr log_ndtr ndtri gammaln digamma psi=digamma polygamma
        gammainc gammaincc expit xlogy xlog1py entr i0 i0e i1 i1e""",
    ),
    **same(base, "exp2 expm1 log1p sinc"),
    "multigammaln": _multigammaln,
    "logit": _logit,
}

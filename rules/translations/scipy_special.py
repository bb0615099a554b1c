"""Registers the translations of `scipy.special`."""

import scipy.special

from rules import base, special
from rules.authoring import Array, Numeric, Option
from rules.special.hypergeometric import hyp1f1_or_scipy, hyp2f1_or_scipy
from rules.translations import Translation, add_constants, add_translations, same
from rules.translations.scipy_like import SPECIAL


def _lambertw(z: Numeric, k: Option = 0, tol: Option = 1e-8) -> Array:
    """SciPy's result is complex."""
    return base.complex(special.lambertw(z, k, tol), 0.0)


def _of_whole_order(f: Translation) -> Translation:
    """SciPy truncates the order."""
    return lambda n, x, /: f(base.trunc(n), x)


add_translations(
    "scipy.special",
    scipy.special,
    SPECIAL,
    same(special, "erfcx log_expit softplus exprel"),
    same(special, "jv yv iv kv ive kve hankel1 hankel2 j0 j1 y0 y1 k0 k1 k0e k1e"),
    same(special, "spherical_jn spherical_yn spherical_in spherical_kn"),
    same(special, "betaincinv gammaincinv ellipk ellipe"),
    same(special, "gamma rgamma erfcinv wofz owens_t"),
    {"lambertw": _lambertw},
    {"yn": _of_whole_order(special.yv), "kn": _of_whole_order(special.kv)},
    {"hyp1f1": hyp1f1_or_scipy, "hyp2f1": hyp2f1_or_scipy},
    same(base, "cbrt exp2 exp10 expm1 log1p sindg=sind cosdg=cosd tandg=tand cotdg=cotd"),
)
add_constants("scipy.special", scipy.special, "gammasgn")

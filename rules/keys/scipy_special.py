"""The functions of `scipy.special`."""

import scipy.special

from rules import base, special
from rules.keys import add_keys, same
from rules.keys.scipy_like import SPECIAL

add_keys(
    "scipy.special",
    scipy.special,
    SPECIAL,
    same(special, "erfcx log_expit softplus exprel"),
    same(base, "cbrt exp2 exp10 expm1 log1p sindg=sind cosdg=cosd tandg=tand cotdg=cotd"),
)

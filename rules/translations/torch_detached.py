"""Translations of the functions of `torch.special` whose results torch silently detaches."""

from rules import special
from rules.authoring import Array, Numeric
from rules.special.airy import airy_ai
from rules.special.polynomials import polynomial
from rules.translations import Translation, Translations, same

_POLYNOMIALS = [
    *[f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"],
    *("hermite_polynomial_h", "hermite_polynomial_he"),
    *("laguerre_polynomial_l", "legendre_polynomial_p"),
]


def _polynomial(name: str) -> Translation:
    def translation(input: Numeric, n: Numeric) -> Array:
        return polynomial(input, n, name=name)

    return translation


def _spherical_bessel_j0(input: Numeric) -> Array:
    return special.spherical_jn(0, input)


DETACHED: Translations = {
    **same(
        special,
        """bessel_j0=j0 bessel_j1=j1 bessel_y0=y0 bessel_y1=y1
        modified_bessel_i0=i0 modified_bessel_i1=i1 modified_bessel_k0=k0 modified_bessel_k1=k1
        scaled_modified_bessel_k0=k0e scaled_modified_bessel_k1=k1e""",
    ),
    "spherical_bessel_j0": _spherical_bessel_j0,
    "airy_ai": airy_ai,
    **{name: _polynomial(name) for name in _POLYNOMIALS},
}

"""The classical orthogonal polynomials, which give torch's their derivatives. They run on the host.

A derivative of each is a multiple of a polynomial of lower degree, in a related family.
"""

import math

import numpy as np

from rules.authoring import Numeric, elementwise
from rules.special.evaluation import evaluate, require_real
from rules.special.host import on_host


def _derivative(x: np.ndarray, n: np.ndarray, family: str, m: int) -> np.ndarray:
    """The m-th, for integers n. It is 0 where n < m."""
    from scipy import special

    def gegenbauer(alpha: float) -> np.ndarray:
        return 2**m * special.poch(alpha, m) * special.eval_gegenbauer(rest, alpha + m, x)

    rest = np.maximum(n - m, 0)
    if family in ("v", "w"):
        lower = _derivative(x, n - 1, "u", m)
        y = _derivative(x, n, "u", m) + (lower if family == "w" else -lower)
    elif family == "t":
        y = n * _derivative(x, n - 1, "u", m - 1) if m else special.eval_chebyt(rest, x)
    elif family == "u":
        y = gegenbauer(1)
    elif family == "p":
        y = gegenbauer(0.5)
    elif family == "l":
        y = (-1) ** m * special.eval_genlaguerre(rest, m, x)
    elif family == "h":
        y = 2**m * special.poch(rest + 1, m) * special.eval_hermite(rest, x)
    else:
        y = special.poch(rest + 1, m) * special.eval_hermitenorm(rest, x)
    return np.where(n < m, 0, y)


def _kernel(x: np.ndarray, n: np.ndarray, family: str, is_shifted: bool, m: int) -> np.ndarray:
    is_degree = abs(n) < 2**31
    n = np.where(is_degree, n, 0).astype(int)
    y = 2**m * _derivative(2 * x - 1, n, family, m) if is_shifted else _derivative(x, n, family, m)
    return np.where(is_degree, y, math.nan)


@elementwise(
    lambda y, x, n, *, name, m=0: polynomial(x, n, name=name, m=m + 1),
    None,
    types=[Numeric, Numeric],
)
def polynomial(x: Numeric, n: Numeric, /, *, name: str, m: int = 0) -> Numeric:
    """The m-th derivative of the polynomial of degree n that has this name in `torch.special`.

    n is rounded towards 0, and a negative degree gives 0.
    """
    require_real(name, x, n)
    options = name.rpartition("_")[2], name.startswith("shifted"), m
    return evaluate(on_host, x, n, kernel=_kernel, options=options)

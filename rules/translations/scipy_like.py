"""Translations of `scipy.special` that `jax.scipy.special` shares."""

from rules import special
from rules.authoring import Array, Axes, Numeric
from rules.translations import Translations, log_sums, same


def _logsumexp(
    a: Numeric,
    axis: Axes = None,
    b: Numeric | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Array:
    return log_sums.logsumexp(a, axis, b, keepdims, return_sign, None)


SPECIAL: Translations = {
    **same(
        special,
        """erf erfc erfinv ndtr log_ndtr ndtri gammaln digamma polygamma betaln multigammaln
        betainc gammainc gammaincc expit logit xlogy xlog1py entr i0 i0e i1 i1e""",
    ),
    **same(special, "beta poch exp1 expi"),
    "logsumexp": _logsumexp,
    "softmax": lambda x, axis=None: special.softmax(x, axis=axis),
    "log_softmax": lambda x, axis=None: special.log_softmax(x, axis=axis),
}

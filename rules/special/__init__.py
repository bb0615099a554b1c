"""Special functions, named as in `scipy.special`."""

from rules.special.bessel import i0, i0e, i1, i1e
from rules.special.entropies import entr, exprel, xlog1py, xlogy
from rules.special.error_functions import erf, erfc, erfcx, erfinv, log_ndtr, ndtr, ndtri
from rules.special.gamma import betaln, digamma, gammaln, multigammaln, polygamma
from rules.special.incomplete_gamma import gammainc, gammaincc
from rules.special.log_sums import logsumexp
from rules.special.logistic import expit, log_expit, logit, softplus
from rules.special.normalizers import log_softmax, softmax

__all__ = [
    "betaln",
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "expit",
    "exprel",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "log_expit",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "softmax",
    "softplus",
    "xlog1py",
    "xlogy",
]

"""Special functions, named as in `scipy.special`.

Where a function takes much numerical work, its rules are in one file, and that work is in the file
whose name ends in `_kernels`.
"""

from rules.special.bessel import i0, i0e, i1, i1e
from rules.special.complex_bessel import hankel1, hankel2
from rules.special.elliptic import ellipe, ellipk
from rules.special.entropies import entr, exprel, xlog1py, xlogy
from rules.special.error_functions import erf, erfc, erfcinv, erfcx, erfinv, log_ndtr, ndtr, ndtri
from rules.special.exponential_integrals import exp1, expi
from rules.special.gamma_ratios import beta, gamma, poch, rgamma
from rules.special.hypergeometric import hyp1f1, hyp2f1
from rules.special.incomplete_beta import betainc
from rules.special.incomplete_gamma import gammainc, gammaincc
from rules.special.lambert import lambertw
from rules.special.log_gamma import betaln, digamma, gammaln, multigammaln, polygamma
from rules.special.log_sums import logsumexp
from rules.special.log_tails import log_betainc, log_betaincc, log_gammainc, log_gammaincc
from rules.special.logistic import expit, log_expit, logit, softplus
from rules.special.modified_bessel import iv, ive, kv, kve, log_iv, log_kv
from rules.special.normalizers import log_softmax, softmax
from rules.special.ordinary_bessel import jv, yv
from rules.special.owens import owens_t
from rules.special.quantiles import betaincinv, gammaincinv
from rules.special.spherical_bessel import spherical_in, spherical_jn, spherical_kn, spherical_yn
from rules.special.voigt import wofz
from rules.special.whole_bessel import j0, j1, k0, k0e, k1, k1e, y0, y1

__all__ = [
    "beta",
    "betainc",
    "betaincinv",
    "betaln",
    "digamma",
    "ellipe",
    "ellipk",
    "entr",
    "erf",
    "erfc",
    "erfcinv",
    "erfcx",
    "erfinv",
    "exp1",
    "expi",
    "expit",
    "exprel",
    "gamma",
    "gammainc",
    "gammaincc",
    "gammaincinv",
    "gammaln",
    "hankel1",
    "hankel2",
    "hyp1f1",
    "hyp2f1",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "iv",
    "ive",
    "j0",
    "j1",
    "jv",
    "k0",
    "k0e",
    "k1",
    "k1e",
    "kv",
    "kve",
    "lambertw",
    "log_betainc",
    "log_betaincc",
    "log_expit",
    "log_gammainc",
    "log_gammaincc",
    "log_iv",
    "log_kv",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "multigammaln",
    "ndtr",
    "ndtri",
    "owens_t",
    "poch",
    "polygamma",
    "rgamma",
    "softmax",
    "softplus",
    "spherical_in",
    "spherical_jn",
    "spherical_kn",
    "spherical_yn",
    "wofz",
    "xlog1py",
    "xlogy",
    "y0",
    "y1",
    "yv",
]

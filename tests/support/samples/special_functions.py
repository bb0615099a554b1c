import numpy as np

from rules import special
from tests.support.samples.table import EMPTY, POSITIVE, ROW, SCALAR, UNIT, X, sample, values

SHAPES = values(3, low=0.3, high=8.0, seed=3)
PROBABILITIES = values(2, 3, low=0.1, high=0.9)

for name in "erf erfc erfcx ndtr log_ndtr expit log_expit softplus exprel".split():  # noqa: SIM905
    sample(getattr(special, name), X)
for f in (special.i0, special.i0e, special.i1, special.i1e):
    sample(f, 2 * X, kinds="f")
for f in (special.gammaln, special.entr):
    sample(f, POSITIVE, kinds="f")
for f in (special.betaln, special.gammainc, special.gammaincc):
    sample(f, SHAPES, POSITIVE, kinds="f")
for f in (special.xlogy, special.xlog1py):
    sample(f, ROW, POSITIVE)

# JAX takes a long time to compile every second derivative in the shapes, so they come second.
sample(special.betaincinv, 2, 3, PROBABILITIES, kinds="f")
for f in (special.betainc, special.betaincinv):
    sample(f, SHAPES, 2 * POSITIVE, PROBABILITIES, kinds="f")
for f in (special.log_betainc, special.log_betaincc):
    sample(f, 2, 3, PROBABILITIES, kinds="f")
    sample(f, SHAPES, 2 * POSITIVE, PROBABILITIES, kinds="f")
for f in (special.log_gammainc, special.log_gammaincc):
    sample(f, 2, POSITIVE, kinds="f")
    sample(f, SHAPES, POSITIVE, kinds="f")
for f in (special.ellipk, special.ellipe):
    sample(f, UNIT - 0.1, kinds="f")
sample(special.gammaincinv, SHAPES, PROBABILITIES, kinds="f")
# Near 0 the series are short.
sample(special.hyp1f1, ROW, POSITIVE, X / 20, kinds="f")
sample(special.hyp2f1, ROW, 2, POSITIVE, UNIT / 20, kinds="f")
sample(special.lambertw, POSITIVE - 0.6, kinds="f")
for f in (special.gamma, special.rgamma, special.expi):
    sample(f, X, kinds="f")
for f in (special.beta, special.poch):
    sample(f, POSITIVE, 2, kinds="f")
    sample(f, SHAPES, POSITIVE, kinds="f")
    sample(f, np.array([-2.4, -1.004, 0.7]), np.array([[-0.3], [1.8]]), kinds="f")
sample(special.exp1, POSITIVE, kinds="f")
sample(special.erfcinv, 2 * PROBABILITIES, kinds="f")
sample(special.owens_t, ROW, X, kinds="f")
sample(special.wofz, 1.5 * X)
sample(special.erfinv, UNIT, kinds="f")
sample(special.ndtri, PROBABILITIES, kinds="f")
sample(special.logit, PROBABILITIES)
sample(special.digamma, POSITIVE)
sample(special.polygamma, 2, POSITIVE)
sample(special.polygamma, np.array([0, 1, 3]), POSITIVE, kinds="f")
sample(special.multigammaln, POSITIVE + 1, 3, kinds="f")
sample(special.xlogy, 2.0, SCALAR, kinds="f")
sample(special.gammainc, 2.5, EMPTY, kinds="f")

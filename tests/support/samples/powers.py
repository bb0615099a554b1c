from rules.base import cbrt, cos, exp, hypot, log, pow, rsqrt, sin, sqrt
from tests.support.samples.table import EMPTY, POSITIVE, ROW, SCALAR, X, sample

for f in (sin, cos, exp):
    sample(f, X)
for f in (log, sqrt, rsqrt):
    sample(f, POSITIVE)

sample(cbrt, X, kinds="f")
sample(hypot, X, ROW, kinds="f")

sample(pow, POSITIVE, ROW)
sample(pow, POSITIVE, 2.5)
sample(pow, X, 3)
sample(pow, X, -2)
sample(pow, 1.5, X)
sample(pow, POSITIVE, 0.5 + 1j, half=False)
sample(pow, SCALAR, SCALAR)
sample(pow, EMPTY, ROW)

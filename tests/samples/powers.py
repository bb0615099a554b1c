from rules.base import cos, exp, log, pow, sin, sqrt
from tests.samples.table import EMPTY, POSITIVE, ROW, SCALAR, X, sample

for f in (sin, cos, exp):
    sample(f, X)
for f in (log, sqrt):
    sample(f, POSITIVE)

sample(pow, POSITIVE, ROW)
sample(pow, POSITIVE, 2.5)
sample(pow, X, 3)
sample(pow, X, -2)
sample(pow, 1.5, X)
sample(pow, POSITIVE, 0.5 + 1j, half=False)
sample(pow, SCALAR, SCALAR)
sample(pow, EMPTY, ROW)

import numpy as np

from rules.base.sums import cumulative_sum, diff, mean, sum
from tests.samples.table import CUBE, EMPTY, ROW, SCALAR, X, sample

for f in (sum, mean):
    sample(f, X, axis=-1)
    sample(f, CUBE, axis=(0, -1), keepdims=True)
    sample(f, SCALAR)
sample(sum, EMPTY, axis=0)
sample(cumulative_sum, X, axis=0, include_initial=True)
sample(cumulative_sum, ROW)
sample(diff, X)
sample(diff, X, axis=0, n=2, prepend=1.5, append=np.ones((2, 3), "float32"))

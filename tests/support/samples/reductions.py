import numpy as np

from rules.base.reductions.differences import diff
from rules.base.reductions.extremes import max, min
from rules.base.reductions.medians import median
from rules.base.reductions.products import cumulative_prod, prod
from rules.base.reductions.sorting import partition, sort
from rules.base.reductions.statistics import std, var
from rules.base.reductions.sums import cumulative_sum, mean, sum
from rules.special import log_softmax, logsumexp, softmax
from tests.support.samples.table import CUBE, ROW, X, sample

for f in (sum, mean, prod):
    sample(f, X, axis=-1)
sample(sum, CUBE, axis=(0, -1), keepdims=True)
sample(cumulative_sum, X, axis=0, include_initial=True)
sample(cumulative_prod, X, axis=-1, include_initial=True)
sample(diff, X)
sample(diff, X, axis=0, n=2, prepend=1.5, append=np.ones((2, 3), "float32"))
sample(var, X, axis=-1, correction=1)
sample(std, X, axis=-1, correction=1)
sample(max, X, axis=-1, kinds="f")
sample(min, X, axis=0, keepdims=True, kinds="f")
sample(median, X, kinds="f")
sample(sort, X, descending=True, kinds="f")
sample(partition, ROW, 1, kinds="f")
for f in (logsumexp, softmax, log_softmax):
    sample(f, X, -1)

import numpy as np

from rules.linalg import cofactor, det, estimate_logdet, slogdet
from tests.support.samples.table import SQUARE, STACK, sample, values

for f in (det, cofactor, slogdet):
    sample(f, SQUARE)
    sample(f, STACK)
    for n in (0, 1, 2):
        sample(f, values(n, n) + 3 * np.eye(n))
sample(estimate_logdet, SQUARE, values(4, 2))

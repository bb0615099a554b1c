import math

import numpy as np

from rules.linalg import cdist, norm, normalize, pdist, sqdist, vector_norm
from tests.support.samples.table import CUBE, EMPTY, SCALAR, X, sample, values

sample(norm, X)
sample(norm, X, np.array(2.5), axis=1)
for p in (1, 1.5, 3, 0.5, -1.5, math.inf, -math.inf, 0):
    sample(norm, X, p, axis=0, keepdims=True, check={"wrt": [0]} if math.isinf(p) else None)
sample(norm, CUBE, 3, axis=(0, -1))
sample(norm, SCALAR, 3)
sample(norm, EMPTY, 2, axis=0)

sample(cdist, X, values(4, 3))
for p in (1, 1.5, 3, math.inf):
    sample(cdist, X, values(4, 3), p)
sample(cdist, CUBE, values(2, 4, seed=3))
sample(cdist, EMPTY, X)

sample(pdist, values(4, 2))
sample(pdist, CUBE, 3)

sample(sqdist, X, values(4, 3))
sample(sqdist, CUBE, values(2, 4, seed=3))
sample(sqdist, EMPTY, X)

sample(vector_norm, X, axis=0, ord=3)

sample(normalize, X, axis=-1)
sample(normalize, X, np.array(2.5))
sample(normalize, X, -math.inf, axis=0, check={"wrt": [0]})
sample(normalize, EMPTY, axis=0)

from rules.linalg import eigsh, expm_multiply, svd_truncated
from tests.support.samples.eigenvalues import PHASE_FREE
from tests.support.samples.singular_values import rank_ones
from tests.support.samples.table import SQUARE, sample, values

sample(svd_truncated, values(4, 3), 2, check={"invariant": rank_ones})
sample(eigsh, SQUARE, 2, which="LA", check=PHASE_FREE)
sample(expm_multiply, SQUARE, values(SQUARE.shape[-1], 2))

from rules.linalg import lstsq, pinv
from rules.linalg.factorizations.polar_factors import polar
from rules.linalg.factorizations.singular_values import svd, svdvals
from rules.linalg.norms.matrix_norms import matrix_norm
from tests.support.samples.table import sample, values

TALL = values(3, 2)


def rank_ones(y):
    """What the phases leave unchanged: each u vᴴ, and the sizes of the entries."""
    U, S, Vh = y
    k = S.shape[-1]
    return U[..., :k, None] * Vh[..., None, :k, :], S, (U * U.conj()).real, (Vh * Vh.conj()).real


sample(svd, TALL, check={"invariant": rank_ones})
sample(svdvals, TALL)
sample(polar, TALL)
sample(pinv, TALL)
sample(lstsq, TALL, values(3))
sample(matrix_norm, TALL, ord="nuc")

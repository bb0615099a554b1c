from rules.linalg.functions.matrix_powers import matrix_power
from rules.linalg.products.diagonals import diag, diagonal, matrix_transpose, trace
from rules.linalg.products.einstein import einsum
from rules.linalg.products.matrix_products import cross, kron, matmul, outer, tensordot, vecdot
from tests.support.samples.table import (
    CUBE,
    EMPTY,
    ROW,
    SCALAR,
    SQUARE,
    STACK,
    X,
    Y,
    sample,
    values,
)

sample(matmul, X, values(3, 2))
sample(matmul, values(2, 1, 2, 3), values(3, 3, 2).real)
sample(matmul, ROW, CUBE)
sample(matmul, STACK, ROW)
sample(matmul, EMPTY.T, EMPTY)
sample(vecdot, X, ROW)
sample(vecdot, X[:, :1], Y, axis=-2)
sample(outer, ROW, values(2))
sample(tensordot, X, CUBE)
sample(tensordot, CUBE, X, ((1,), (-1,)))
sample(kron, X, values(2, 2))
sample(kron, ROW, X)
sample(cross, X, ROW)
sample(cross, X.T, Y.T, axis=0)

sample(einsum, "ij,kj", X, Y)
sample(einsum, "...ii,ji,,kl->l...j", STACK, X, SCALAR, Y)

sample(matrix_transpose, CUBE)
sample(diagonal, CUBE, offset=-1)
sample(diagonal, X, offset=5)
sample(diag, ROW, -1)
sample(diag, X, 1)
sample(trace, CUBE, offset=1)
sample(matrix_power, SQUARE, 3)
sample(matrix_power, STACK, -2)
sample(matrix_power, STACK, 0)

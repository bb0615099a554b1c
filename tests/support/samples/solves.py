import numpy as np

from rules.linalg import Diagonal, factorize, inverse_diagonal, to_dense
from rules.linalg.determinants.log_determinants import logdet
from rules.linalg.factorizations.elimination import cholesky, lu
from rules.linalg.factorizations.orthogonalization import qr
from rules.linalg.solves.general import inv, solve
from rules.linalg.solves.triangular import cho_solve, solve_triangular
from tests.support.samples.table import ROW, STACK, sample, values

# The Hermitian part of each member of STACK is positive definite.
sample(inv, STACK)
sample(inverse_diagonal, STACK)
sample(solve, STACK, ROW)
sample(solve, STACK[0], values(2, 3, 2), assume_a="pos")
sample(solve_triangular, STACK, values(3, 2), "C", True)
sample(cho_solve, (STACK[0], False), ROW)
sample(logdet, STACK, assume_a="pos")
sample(logdet, STACK[0])
sample(cholesky, STACK)
sample(lu, STACK[0, ::-1, :2].copy())
sample(qr, STACK[0, :, :2] + np.eye(3, 2), mode="complete")
sample(to_dense, Diagonal(ROW))
sample(factorize, Diagonal(ROW))

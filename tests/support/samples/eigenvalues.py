import numpy as np

from rules.base import abs2, tanh
from rules.linalg import eig, eigh, eigvals, eigvalsh, schur
from rules.linalg.functions.hermitian_functions import expmh, funmh, logmh, powmh, sqrtmh
from tests.support.samples.table import STACK, sample, values

# Nearly triangular, so that every library finds the eigenvalues in one order. The rows share a
# shape because JAX compiles each operation anew for another.
GENERAL = np.diag([1.0, 2.5, 4.0]) + np.triu(values(2, 3, 3)) / 4 + values(2, 3, 3, seed=1) / 20
ROTATING = GENERAL[0] + np.array([[0, -3, 0], [1.5, 0, 0], [0, 0, 0]])
PHASE_FREE = {"invariant": lambda y: (y[0], abs2(y[1]))}

sample(eigh, STACK, check=PHASE_FREE)
sample(eigh, STACK, GENERAL[0], check=PHASE_FREE)
sample(eigvalsh, STACK)
sample(eigvalsh, STACK, GENERAL[0])
sample(eig, GENERAL, check=PHASE_FREE)
sample(eigvals, GENERAL)
sample(schur, GENERAL)
sample(schur, ROTATING, kinds="f", check={"invariant": lambda y: [*map(abs2, y)]})
sample(schur, ROTATING, "complex", kinds="f")
sample(expmh, STACK / 3)
sample(sqrtmh, STACK)
sample(logmh, STACK)
sample(funmh, STACK / 3, tanh)
sample(powmh, STACK, 0.7)

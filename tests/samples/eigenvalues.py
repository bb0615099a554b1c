import numpy as np

from rules.base import abs2, tanh
from rules.linalg.eigenvalues import eig, eigh, eigvals, eigvalsh
from rules.linalg.hermitian_functions import expmh, funmh, logmh, powmh, sqrtmh
from tests.samples.table import STACK, sample, values

# Triangular but for small entries, so that every library finds the eigenvalues in one order.
GENERAL = np.diag([1.0, 2.5, 4.0]) + np.triu(values(3, 3)) / 4 + values(3, 3, seed=1) / 20
EMPTY = values(0, 0)
PHASE_FREE = {"invariant": lambda y: (y[0], abs2(y[1]))}

for A in (STACK, EMPTY):
    sample(eigh, A, check=PHASE_FREE)
    sample(eigvalsh, A)
    sample(expmh, A / 3)
for A in (GENERAL, EMPTY):
    sample(eig, A, check=PHASE_FREE)
    sample(eigvals, A)
sample(sqrtmh, STACK)
sample(logmh, STACK)
sample(funmh, STACK / 3, tanh)
sample(powmh, STACK[0], np.array([0.7, -1.2]))

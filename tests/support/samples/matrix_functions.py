from rules.linalg.functions.exponential import expm
from rules.linalg.functions.riccati import solve_continuous_are, solve_discrete_are
from rules.linalg.functions.roots import logm, sqrtm
from rules.linalg.functions.sylvester import (
    solve_continuous_lyapunov,
    solve_discrete_lyapunov,
    solve_sylvester,
)
from tests.support.samples.table import STACK, sample, values

# One shape lets JAX share its compiled kernels. tests/linalg covers the other shapes.
A, B, Q = *STACK, values(3, 3)

sample(expm, A)
sample(sqrtm, A)
sample(logm, A)
sample(solve_sylvester, A, B, Q)
sample(solve_continuous_lyapunov, A, Q)
sample(solve_discrete_lyapunov, A, Q)
for riccati in solve_continuous_are, solve_discrete_are:
    sample(riccati, Q[:2, :2] / 2, B[:2, :1] / 3, A[:2, :2], B[:1, :1])

from rules.linalg.exponential import expm
from rules.linalg.roots import logm, sqrtm
from rules.linalg.sylvester import (
    solve_continuous_lyapunov,
    solve_discrete_lyapunov,
    solve_sylvester,
)
from tests.samples.table import SQUARE, sample, values

# One shape lets JAX share its compiled kernels. tests/linalg covers the other shapes.
RIGHT = values(4, 4, seed=1)

sample(expm, SQUARE)
sample(sqrtm, SQUARE)
sample(logm, SQUARE)
sample(solve_sylvester, SQUARE, 2 * SQUARE.T, RIGHT)
sample(solve_continuous_lyapunov, SQUARE, RIGHT)
sample(solve_discrete_lyapunov, SQUARE, RIGHT)

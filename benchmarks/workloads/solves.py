import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
import torch

from benchmarks.workloads.table import matrix, normal, positive_definite, workload
from rules.linalg.determinants.log_determinants import logdet
from rules.linalg.factorizations.elimination import cholesky, lu
from rules.linalg.factorizations.orthogonalization import qr
from rules.linalg.solves.general import inv, solve
from rules.linalg.solves.triangular import cho_solve, solve_triangular


def row(name, *args, targets=(0.9, 0.9)):
    workload(f"{name}, 512 float64", *args, targets=targets)


def system(make, columns=None):
    """A matrix with that many right-hand sides; by default as many as it has rows."""

    def inputs(scale):
        (A,) = make(scale)
        return [A, normal(len(A), columns or len(A), dtype="float64")]

    return inputs


def factor(scale):
    return [np.linalg.cholesky(*positive_definite(scale))]


row("inv", matrix, inv, torch.linalg.inv, jnp.linalg.inv)
row("cholesky", positive_definite, cholesky, torch.linalg.cholesky, jnp.linalg.cholesky)
row("qr", matrix, qr, torch.linalg.qr, jnp.linalg.qr)
row("lu", matrix, lambda A: lu(A)[1:], lambda A: torch.linalg.lu(A)[1:], lambda A: jsl.lu(A)[1:])
row("logdet", matrix, logdet, torch.logdet, lambda A: jnp.linalg.slogdet(A)[1])
row(
    "logdet, pos",
    positive_definite,
    lambda A: logdet(A, assume_a="pos"),
    lambda A: 2 * torch.linalg.cholesky(A).diagonal().log().sum(),
    lambda A: 2 * jnp.log(jnp.linalg.cholesky(A).diagonal()).sum(),
    targets=(2, 1.5),
)
row(
    "solve, pos, 1 column",
    system(positive_definite, 1),
    lambda A, b: solve(A, b, assume_a="pos"),
    lambda A, b: torch.cholesky_solve(b, torch.linalg.cholesky(A)),
    # JAX's solve reads one triangle, and its gradient is not symmetric.
    lambda A, b: jsl.solve((A + A.T) / 2, b, assume_a="pos"),
    targets=(4, 0.9),
)
for label, columns in ("1 column", 1), ("square", None):
    row(f"solve, {label}", system(matrix, columns), solve, torch.linalg.solve, jnp.linalg.solve)
    row(
        f"solve_triangular, {label}",
        system(factor, columns),
        lambda L, b: solve_triangular(L, b, lower=True),
        lambda L, b: torch.linalg.solve_triangular(L, b, upper=False),
        lambda L, b: jsl.solve_triangular(L, b, lower=True),
    )
    row(
        f"cho_solve, {label}",
        system(factor, columns),
        lambda L, b: cho_solve((L, True), b),
        # Without `tril`, torch gives a gradient to the triangle that it does not read.
        lambda L, b: torch.cholesky_solve(b, L.tril()),
        lambda L, b: jsl.cho_solve((L, True), b),
    )

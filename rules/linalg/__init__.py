"""Products, norms, solves, factorizations and functions of matrices."""

from rules.linalg.determinants import cofactor, det, slogdet
from rules.linalg.diagonals import diag, diagonal, matrix_transpose, trace
from rules.linalg.distances import cdist, pdist
from rules.linalg.eigenvalues import eig, eigh, eigvals, eigvalsh
from rules.linalg.einstein import einsum
from rules.linalg.elimination import cholesky, lu
from rules.linalg.exponential import expm
from rules.linalg.hermitian_functions import expmh, funmh, logmh, powmh, sqrtmh
from rules.linalg.least_squares import lstsq, pinv
from rules.linalg.log_determinants import logdet
from rules.linalg.matrix_norms import matrix_norm
from rules.linalg.matrix_powers import matrix_power
from rules.linalg.normalization import normalize
from rules.linalg.norms import norm, vector_norm
from rules.linalg.orthogonalization import qr
from rules.linalg.polar_factors import polar
from rules.linalg.products import cross, kron, matmul, outer, tensordot, vecdot
from rules.linalg.roots import logm, sqrtm
from rules.linalg.singular_values import svd, svdvals
from rules.linalg.solves import inv, solve
from rules.linalg.squared_distances import sqdist
from rules.linalg.sylvester import (
    solve_continuous_lyapunov,
    solve_discrete_lyapunov,
    solve_sylvester,
)
from rules.linalg.triangular import cho_solve, solve_triangular

__all__ = [
    "cdist",
    "cho_solve",
    "cholesky",
    "cofactor",
    "cross",
    "det",
    "diag",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "einsum",
    "expm",
    "expmh",
    "funmh",
    "inv",
    "kron",
    "logdet",
    "logm",
    "logmh",
    "lstsq",
    "lu",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_transpose",
    "norm",
    "normalize",
    "outer",
    "pdist",
    "pinv",
    "polar",
    "powmh",
    "qr",
    "slogdet",
    "solve",
    "solve_continuous_lyapunov",
    "solve_discrete_lyapunov",
    "solve_sylvester",
    "solve_triangular",
    "sqdist",
    "sqrtm",
    "sqrtmh",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

"""Products, norms, solves, factorizations, functions of matrices, and structured matrices."""

from rules.linalg.determinants.determinant import cofactor, det
from rules.linalg.determinants.log_determinants import SlogdetResult, logdet, slogdet
from rules.linalg.factorizations.elimination import LUResult, cholesky, lu
from rules.linalg.factorizations.general_eigenvalues import EigResult, eig, eigvals
from rules.linalg.factorizations.hermitian_eigenvalues import EighResult, eigh, eigvalsh
from rules.linalg.factorizations.least_squares import lstsq
from rules.linalg.factorizations.orthogonalization import QRResult, qr
from rules.linalg.factorizations.polar_factors import PolarResult, polar
from rules.linalg.factorizations.pseudoinverse import pinv
from rules.linalg.factorizations.schur_form import SchurResult, schur
from rules.linalg.factorizations.singular_values import SVDResult, svd, svdvals
from rules.linalg.factorizations.truncated_svd import svd_truncated
from rules.linalg.functions.exponential import expm
from rules.linalg.functions.hermitian_functions import expmh, funmh, logmh, powmh, sqrtmh
from rules.linalg.functions.matrix_powers import matrix_power
from rules.linalg.functions.riccati import solve_continuous_are, solve_discrete_are
from rules.linalg.functions.roots import logm, sqrtm
from rules.linalg.functions.sylvester import (
    solve_continuous_lyapunov,
    solve_discrete_lyapunov,
    solve_sylvester,
)
from rules.linalg.norms.distances import cdist, pdist
from rules.linalg.norms.matrix_norms import matrix_norm
from rules.linalg.norms.normalization import normalize
from rules.linalg.norms.squared_distances import sqdist
from rules.linalg.norms.vector_norms import norm, vector_norm
from rules.linalg.products.diagonals import diag, diagonal, matrix_transpose, trace
from rules.linalg.products.einstein import einsum
from rules.linalg.products.matrix_products import cross, kron, matmul, outer, tensordot, vecdot
from rules.linalg.solves.general import inv, solve
from rules.linalg.solves.triangular import cho_solve, solve_triangular
from rules.linalg.structures import augmented, low_rank_methods, natives, patterns, shifted_methods  # noqa: F401
from rules.linalg.structures.actions import expm_multiply
from rules.linalg.structures.algebra import arithmetic, blocks, indexing  # noqa: F401
from rules.linalg.structures.banded import Banded, Tridiagonal
from rules.linalg.structures.conversions import factorize, to_dense
from rules.linalg.structures.diagonal import Diagonal
from rules.linalg.structures.eigenproblems.eigenpairs import eigsh
from rules.linalg.structures.estimated_determinants import estimate_logdet
from rules.linalg.structures.fields.inverse_diagonals import inverse_diagonal
from rules.linalg.structures.hermitian import Hermitian, PositiveDefinite
from rules.linalg.structures.kronecker import Kronecker
from rules.linalg.structures.low_rank import LowRankUpdate
from rules.linalg.structures.operators import Operator
from rules.linalg.structures.shifted import Shifted
from rules.linalg.structures.sparse import Sparse
from rules.linalg.structures.structure import Structure
from rules.linalg.structures.triangular import Triangular

__all__ = [
    "Banded",
    "Diagonal",
    "EigResult",
    "EighResult",
    "Hermitian",
    "Kronecker",
    "LUResult",
    "LowRankUpdate",
    "Operator",
    "PolarResult",
    "PositiveDefinite",
    "QRResult",
    "SVDResult",
    "SchurResult",
    "Shifted",
    "SlogdetResult",
    "Sparse",
    "Structure",
    "Triangular",
    "Tridiagonal",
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
    "eigsh",
    "eigvals",
    "eigvalsh",
    "einsum",
    "estimate_logdet",
    "expm",
    "expm_multiply",
    "expmh",
    "factorize",
    "funmh",
    "inv",
    "inverse_diagonal",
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
    "schur",
    "slogdet",
    "solve",
    "solve_continuous_are",
    "solve_continuous_lyapunov",
    "solve_discrete_are",
    "solve_discrete_lyapunov",
    "solve_sylvester",
    "solve_triangular",
    "sqdist",
    "sqrtm",
    "sqrtmh",
    "svd",
    "svd_truncated",
    "svdvals",
    "tensordot",
    "to_dense",
    "trace",
    "vecdot",
    "vector_norm",
]

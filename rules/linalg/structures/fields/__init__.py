"""Banded and sparse Cholesky factors and variances, as Gaussian fields need them."""

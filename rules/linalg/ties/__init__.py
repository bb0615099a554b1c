"""Derivatives of `eigh`, `eig` and `svd` at repeated values."""

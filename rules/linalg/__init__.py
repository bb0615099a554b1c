"""Norms, distances and determinants."""

from rules.linalg.determinants import cofactor, det, slogdet
from rules.linalg.distances import cdist
from rules.linalg.norms import norm

__all__ = ["cdist", "cofactor", "det", "norm", "slogdet"]

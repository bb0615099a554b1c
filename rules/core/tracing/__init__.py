"""Differentiating NumPy code."""

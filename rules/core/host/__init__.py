"""Primitives whose kernel and rules take NumPy arrays, and so run on the host."""

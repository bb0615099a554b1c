"""Iterative solvers, which structured matrices and `rules.implicit` share."""

"""Sums, products, slices and blocks of structures."""

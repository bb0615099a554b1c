"""Sums, products, statistics and order."""

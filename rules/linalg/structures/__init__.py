"""Matrices that are stored by their structure, and the kernels that dispatch on them."""

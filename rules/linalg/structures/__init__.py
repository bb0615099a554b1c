"""Matrices that are stored by their structure, and the kernels that dispatch on them.

A structure is a dataclass (`structure.py`). Its file registers kernels for `matmul`, `solve`, `det`
and the rest, with the decorators of `methods.py`. Most kernels are written with primitives, and so
need no rule. `solve` has one pair of rules for all structures, in `solving.py`. `diagonal.py` is
the simplest example.

`algebra` has sums, products and slices, `eigenproblems` has `eigsh`, and `fields` has the banded
and sparse Cholesky factors.
"""

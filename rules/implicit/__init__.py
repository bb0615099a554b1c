"""Solutions of equations, differentiated implicitly.

`solutions.py` has the public functions. `fixed_point` tries `iteration.py`, `secant.py` and
`acceleration.py` in that order, and `root` uses `newton.py`. `verification.py` checks every answer,
and `answers.py` polishes a user's. `derivatives.py` has the rules, whose linear equations go to
`linear.py`. Their matrix comes from `jacobians.py` if the user gives it, and else may be found by
`probing.py`. `batches.py` has `throw=False`.
"""

from rules.implicit.solutions import fixed_point, root

__all__ = ["fixed_point", "root"]

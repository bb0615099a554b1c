"""Solutions of equations, differentiated implicitly."""

from rules.implicit.solutions import fixed_point, root

__all__ = ["fixed_point", "root"]

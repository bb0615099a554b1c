"""Exponentials and logarithms."""

from rules.backends import floating, namespace
from rules.backends.arrays import Numeric
from rules.core.definitions import Over, elementwise


@elementwise(lambda y, x: y)
def exp(x: Numeric, /) -> Numeric:
    """e to the power x."""
    return namespace(x).exp(floating(x))


@elementwise(lambda y, x: Over(x))
def log(x: Numeric, /) -> Numeric:
    """The natural logarithm."""
    return namespace(x).log(floating(x))

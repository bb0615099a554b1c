"""Circular functions."""

from rules.backends import floating, namespace
from rules.backends.arrays import Numeric
from rules.core.definitions import elementwise


@elementwise(lambda y, x: cos(x))
def sin(x: Numeric, /) -> Numeric:
    """The sine."""
    return namespace(x).sin(floating(x))


@elementwise(lambda y, x: -sin(x))
def cos(x: Numeric, /) -> Numeric:
    """The cosine."""
    return namespace(x).cos(floating(x))

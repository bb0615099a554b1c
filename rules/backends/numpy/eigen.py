"""What the functions of a Hermitian matrix need of a library."""

from collections.abc import Callable

from rules.backends.arrays import Array


def slope(f: Callable[[Array], Array], x: Array) -> Array:
    """The derivative of a real elementwise function, by the framework's own differentiation.

    It gives the second derivatives of a function whose rule gives the first.
    """
    raise NotImplementedError("a second derivative goes through an adapter: use torch or JAX")

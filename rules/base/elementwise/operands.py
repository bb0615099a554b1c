"""The arguments of elementwise functions that have no complex form."""

from rules._internal import LIBRARY
from rules.authoring import Array, Numeric, as_array, floating, is_complex, kind, promote


def real_operands(name: str, *values: Numeric) -> list[Array]:
    """The values as arrays of one library and one real dtype. Complex input raises."""
    if any(map(is_complex, values)):
        raise TypeError(f"{name}: not defined for complex input")
    return promote(*values) if len(values) > 1 else [as_array(values[0])]


def real_floats(name: str, *values: Numeric) -> list[Array]:
    """Like `real_operands`, with integers and booleans cast to floating point."""
    if all(kind(v) in "bi" for v in values):
        # A Python integer need not fit an integer array's dtype.
        values = tuple(floating(v) if LIBRARY[type(v)] else float(v) for v in values)
    return [floating(x) for x in real_operands(name, *values)]

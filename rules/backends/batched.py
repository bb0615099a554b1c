"""Steps of an elementwise formula that arrays take all at once, and compiled code one by one."""

from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import backend_of, namespace
from rules.backends.arrays import Array


def either(flags: Array, if_set: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`where(flags, if_set(), otherwise())`, of arrays or of dicts of them.

    Both sides have the same shape and dtype. Eager code on the CPU skips a side that no element
    needs, and compiled code one that no element of a vector needs.
    """
    if backend_of(flags).arithmetic.are_plain(flags):
        if flags.all():
            return if_set()
        if not flags.any():
            return otherwise()
    xp, y, z = namespace(flags), if_set(), otherwise()
    if isinstance(y, dict):
        return {k: xp.where(flags, y[k], z[k]) for k in y}
    return xp.where(flags, y, z)


def each(f: Callable[..., Array], *arguments: Sequence[Array]) -> Sequence[Array]:
    """`map(f, *arguments)` for an elementwise `f`, which is called once, on stacked arrays."""
    xp = namespace(arguments[0][0])
    return xp.unstack(f(*map(xp.stack, arguments)))


def summation(f: Callable[..., Any], table: Array, width: int) -> Callable[..., dict[Any, Array]]:
    """A function `sums(g)`, which sums each array of the dict `g(*f(*table))` over its last axis.

    That axis runs along the rows of the constant `table`, and is kept. Compiled code loops over
    the table, `width` columns at a time, and so evaluates `f` again for each `g`.
    """
    xp = namespace(table)
    shared = f(*xp.unstack(table))
    return lambda g: {k: xp.sum(y, axis=-1, keepdims=True) for k, y in g(*shared).items()}

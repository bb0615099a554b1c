"""What each library supplies beyond the array API: `routines.lu_factor(A)`, and so on.

The routines are the names in `__all__` of `rules.backends.numpy` and of its modules below. NumPy's
function holds the signature and the contract. A call goes to the function of that name in the
backend of any framework array among its arguments, since any one may be the traced one.
"""
# ruff: noqa: F403

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from rules.backends import BACKENDS, library_of
from rules.backends.arrays import LIBRARY, Array, F, Numeric

if TYPE_CHECKING:
    from rules.backends.numpy import *
    from rules.backends.numpy.arithmetic import *
    from rules.backends.numpy.elementary import *
    from rules.backends.numpy.indexing import *
    from rules.backends.numpy.linalg import *
    from rules.backends.numpy.matrix_functions import *
    from rules.backends.numpy.reductions import *
    from rules.backends.numpy.solves import *
    from rules.backends.numpy.special import *

_MODULES = (
    "arithmetic",
    "elementary",
    "indexing",
    "linalg",
    "matrix_functions",
    "reductions",
    "solves",
    "special",
)

_OF_ONE_ARRAY = ("has_values", "is_pulled_back", "is_tracked", "length", "number", "unit")
"""These take one array, and are called so often that searching their arguments would be slow."""


def _routine(name: str, module: str | None) -> Callable[..., Any]:
    def of_one_array(x: Array) -> Any:
        return getattr(BACKENDS[LIBRARY[type(x)] or "numpy"], name)(x)

    def of_any(*args: Any, **kwargs: Any) -> Any:
        backend = BACKENDS[library_of(*args)]
        return getattr(getattr(backend, module) if module else backend, name)(*args, **kwargs)

    routine: Any = of_one_array if name in _OF_ONE_ARRAY else of_any
    routine.__name__ = routine.__qualname__ = name  # A saved torch graph finds it by this.
    return routine


globals().update(
    (name, _routine(name, module))
    for module in (None, *_MODULES)
    for name in (getattr(BACKENDS["numpy"], module) if module else BACKENDS["numpy"]).__all__
)


def jit(f: F) -> F:
    """`f`, as one program in a library that would otherwise compile each of its operations."""
    return cast(F, lambda *args: BACKENDS[library_of(*args)].matrix_functions.jit(f)(*args))


def call_on_host(f: Callable[..., Any], likes: Sequence[Any], arrays: Sequence[Array]) -> Any:
    """Run `f` on NumPy copies of `arrays`.

    NumPy's backend documents the contract. The backend is chosen by `arrays` alone, and not by
    `likes`.
    """
    return BACKENDS[library_of(*arrays)].call_on_host(f, likes, arrays)


def zero_with(t: Numeric, y: Array) -> Array:
    """`y`, but 0 wherever `t` is."""
    backend = BACKENDS[library_of(t, y)]
    kernel = getattr(backend.arithmetic, "zero_with", None)
    return kernel(t, y) if kernel else backend.xp.where(t == 0, 0, y)

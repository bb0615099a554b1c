"""The backend of a framework that another package adds, and that wraps NumPy arrays."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from rules.backends import numpy as numpy_backend
from rules.backends import quiet
from rules.backends.arrays import Array, Numeric


class _Overlay:
    """A module of NumPy's backend, in which attributes of the `given` objects take precedence."""

    def __init__(self, module: Any, *given: Any) -> None:
        self._module, self._given = module, given

    def __getattr__(self, name: str) -> Any:
        own = getattr(self._module, name, None)
        found = [x for source in self._given if (x := getattr(source, name, None)) is not None]
        if isinstance(own, ModuleType) and own.__name__.startswith(numpy_backend.__name__):
            value = _Overlay(own, *found, *self._given)
        else:
            value = found[0] if found else getattr(self._module, name)
        setattr(self, name, value)
        return value


class PluggedIn(ModuleType):
    """NumPy's backend, with the functions that `given` defines in place of its own.

    It never branches on values, since the framework may be tracing them.
    """

    def __init__(self, name: str, given: Any) -> None:
        super().__init__(name)
        self._names = _Overlay(numpy_backend, given)

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, value := getattr(self._names, name))
        return value

    def is_tracked(self, x: Array) -> bool:
        return True

    def has_values(self, x: Array) -> bool:
        return False

    def number(self, x: Array) -> None:
        return None

    def eager_product(self, t: Array, r: Array, kept: Any) -> tuple[None, bool]:
        return None, False

    def reusing(self, temporary: Array, operation: str, others: Sequence[Numeric]) -> Array:
        return getattr(self.xp, operation)(temporary, *others)

    def zeroed(self, temporary: Array, flags: Array) -> Array:
        return self.xp.where(flags, 0, temporary)

    def accurate_sum(self, x: Array, axes: tuple[int, ...]) -> Array:
        return self.xp.sum(x, axis=axes, keepdims=True)

    @quiet
    def with_repair(self, fast: Any, robust: Any, arrays: Any, options: Any, heavy: bool) -> Any:
        return robust(*arrays, **options)

    def branch(
        self, flags: Array, if_all: Any, otherwise: Callable[..., Any], *arrays: Array
    ) -> Any:
        return otherwise(*arrays)

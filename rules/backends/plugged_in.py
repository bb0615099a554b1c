"""The backend of a framework that another package adds, and that wraps NumPy arrays."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from rules.backends import numpy as numpy_backend
from rules.backends import quiet
from rules.backends.arrays import Array, Numeric


class _Namespace:
    def __init__(self, fallback: Any, given: Any) -> None:
        self._fallback, self._given = fallback, given

    def __getattr__(self, name: str) -> Any:
        fallback, given = getattr(self._fallback, name, None), getattr(self._given, name, None)
        if given is None:
            return getattr(self._fallback, name)
        return _Namespace(fallback, given) if name == "linalg" else given


class PluggedIn(ModuleType):
    """NumPy's backend, but for what `given` defines. It takes no branch on values."""

    def __init__(self, name: str, given: Any) -> None:
        super().__init__(name)
        self._names = _Namespace(numpy_backend, given)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._names, name)

    def is_tracked(self, x: Array) -> bool:
        return True

    def number(self, x: Array) -> None:
        return None

    def eager_product(self, t: Array, r: Array, kept: Any) -> None:
        return None

    def reusing(self, temporary: Array, operation: str, others: Sequence[Numeric]) -> Array:
        return getattr(self.xp, operation)(temporary, *others)

    def accurate_sum(self, x: Array, axes: tuple[int, ...]) -> Array:
        return self.xp.sum(x, axis=axes, keepdims=True)

    @quiet
    def with_repair(self, fast: Any, robust: Any, arrays: Any, options: Any, heavy: bool) -> Any:
        return robust(*arrays, **options)

    def branch(self, flags: Array, if_all: Any, otherwise: Callable[[], Any]) -> Any:
        return otherwise()

"""What a type checker sees of a primitive.

No framework is imported, since it may be missing and takes minutes to check. Each is known by a
method that returns its plain array type, so that a `Parameter` gives a `Tensor`.
"""

from collections.abc import Callable, Sequence
from typing import (
    Any,
    Concatenate,
    Never,
    ParamSpec,
    Protocol,
    Self,
    TypeAlias,
    TypeVar,
    cast,
    overload,
)

from rules.backends.arrays import F

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)
T = TypeVar("T")
C = TypeVar("C", bound=type)


class TorchLike(Protocol[R]):
    @property
    def requires_grad(self) -> bool: ...

    def detach(self) -> R: ...


class JaxLike(Protocol[R]):
    def block_until_ready(self) -> R: ...


FrameworkArray: TypeAlias = TorchLike[T] | JaxLike[T]


class Function(Protocol):
    """What every primitive has, besides a signature."""

    __name__: str
    __qualname__: str

    def register(self, kernel: F, /) -> F:
        """Compute the function by `kernel` where the arguments have its annotations' types."""


class Primitive(Function, Protocol[P, R]):
    """A function with its kernel's signature. In a class it is a method."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(
        self: "Primitive[Concatenate[Any, Q], T]", instance: object, owner: type | None = None, /
    ) -> Callable[Q, T]: ...


class Returning(Protocol[P, R]):
    """Matches a primitive by the parameters and the return type of its kernel."""

    @property
    def __wrapped__(self) -> Callable[P, R]: ...


class ArrayFunction(Function, Returning[P, R], Protocol[P, R]):
    """A primitive whose `Array` result is of the type of a framework's array among its arguments.

    To a checker `Array` is `Any`, the only result that passes for `Never`. Any other result keeps
    its annotation. With NumPy alone it stays `Any`: it may be an array, a scalar or a structure.
    """

    @overload
    def __call__(
        self: Returning[Concatenate[Any, Q], Never],
        x: FrameworkArray[T] | Sequence[FrameworkArray[T]],
        /,
        *args: Q.args,
        **kwargs: Q.kwargs,
    ) -> T: ...
    @overload
    def __call__(
        self: Returning[Concatenate[Any, Any, Q], Never],
        x1: Any,
        x2: FrameworkArray[T],
        /,
        *args: Q.args,
        **kwargs: Q.kwargs,
    ) -> T: ...
    @overload
    def __call__(
        self: Returning[Concatenate[Any, Any, Any, Q], Never],
        x1: Any,
        x2: Any,
        x3: FrameworkArray[T],
        /,
        *args: Q.args,
        **kwargs: Q.kwargs,
    ) -> T: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    # It matches no call. Without one that has no `self`, mypy finds the others ambiguous.
    @overload
    def __call__(*args: Any, never: Never) -> Any: ...

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(
        self: Returning[Concatenate[Any, Q], T], instance: object, owner: type | None = None, /
    ) -> Callable[Q, T]: ...


def as_annotated(f: ArrayFunction[P, R]) -> Primitive[P, R]:
    """Marks a built-in function whose result is annotated `Any`, and need not be an array."""
    return cast(Any, f)


class Definition(Protocol):
    """A decorator that makes a built-in function of a kernel."""

    def __call__(self, kernel: Callable[P, R], /) -> ArrayFunction[P, R]: ...


class Decorator(Protocol):
    """`primitive`, once it has its options."""

    @overload
    def __call__(self, kernel: C, /) -> C: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, kernel: Callable[P, R], /) -> Primitive[P, R]: ...

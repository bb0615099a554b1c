"""Symbolic zeros, deferred tangents and the tangents of objects."""

from collections.abc import Callable
from typing import Any, NoReturn, Self, TypeAlias

Dots: TypeAlias = tuple
"""An frule's first argument: the function's own tangent, then one per positional argument."""

Pullback: TypeAlias = Callable[..., tuple]
Reverse: TypeAlias = tuple[Any, Pullback]
"""What an rrule returns."""

Forward: TypeAlias = tuple[Any, Any]
"""What an frule returns."""


class AbstractZero:
    """Acts as a zero in `+`, `-`, `*` and `@`, and as a numerator."""

    __slots__ = ()
    # Without this NumPy broadcasts over the zero and returns an array of objects.
    # `__array_ufunc__ = None` prevents that too, but makes `array += zero` raise.
    __array_priority__ = 1000

    def _other(self, other: Any) -> Any:
        return other

    def _self(self, other: object = None) -> Self:
        return self

    __add__ = __radd__ = __rsub__ = _other
    __mul__ = __rmul__ = __matmul__ = __rmatmul__ = __truediv__ = __neg__ = __pos__ = _self
    conj = conjugate = _self
    real = imag = T = mT = property(_self)

    def __sub__(self, other: Any) -> Any:
        return -other

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class ZeroTangent(AbstractZero):
    """A derivative that is zero. It holds no array, so adding or scaling it costs nothing."""

    __slots__ = ()


class NoTangent(AbstractZero):
    """The argument cannot be perturbed: an index, an axis, a function without parameters."""

    __slots__ = ()


class MissingTangent:
    """A derivative that exists, but that the rule does not give. Using it raises."""

    __slots__ = ("reason",)
    __array_priority__ = 1000

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"a derivative that is not implemented was used: {self.reason}")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = refuse
    __truediv__ = __rtruediv__ = __matmul__ = __rmatmul__ = __getitem__ = refuse
    __array__ = __float__ = __complex__ = refuse

    def __repr__(self) -> str:
        return f"not_implemented({self.reason!r})"


def not_implemented(reason: str = "no reason was given") -> MissingTangent:
    """A tangent or cotangent that a rule leaves out. It raises only if it is used."""
    return MissingTangent(reason)


class Tangent:
    """The tangent of a dataclass or another object, field by field: `Tangent(weight=w_bar)`.

    A field that is left out is zero. The object's class may be given first, for the reader.
    Tangents can be added, and multiplied by a number.
    """

    __array_ufunc__ = None

    def __init__(self, cls: type | None = None, /, **fields: Any) -> None:
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return ZeroTangent()

    def __add__(self, other: Any) -> Any:
        return add_tangents(self, other)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __mul__(self, factor: Any) -> Any:
        return _scaled(self, factor)

    def __neg__(self) -> Any:
        return self * -1

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        return type(other) is Tangent and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"Tangent({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


def _like(sequence: Any, parts: list[Any]) -> Any:
    return getattr(sequence, "_make", type(sequence))(parts)


def add_tangents(a: Any, b: Any) -> Any:
    """The sum of two tangents of one value, part by part."""
    a, b = unthunk(a), unthunk(b)
    if isinstance(a, AbstractZero) or isinstance(b, AbstractZero):
        return b if isinstance(a, AbstractZero) else a
    if type(a) is Tangent:
        return Tangent(**add_tangents(vars(a), vars(b)))
    if isinstance(a, dict):
        return {k: add_tangents(a[k], b[k]) if k in a and k in b else v for k, v in (a | b).items()}
    if isinstance(a, (tuple, list)):
        return _like(a, [add_tangents(u, v) for u, v in zip(a, b, strict=True)])
    return a + b


def _scaled(tangent: Any, factor: Any) -> Any:
    tangent = unthunk(tangent)
    if type(tangent) is Tangent:
        return Tangent(**_scaled(vars(tangent), factor))
    if isinstance(tangent, dict):
        return {key: _scaled(part, factor) for key, part in tangent.items()}
    if isinstance(tangent, (tuple, list)):
        return _like(tangent, [_scaled(part, factor) for part in tangent])
    return tangent * factor


class Thunk:
    """A tangent that `compute()` gives, and that is computed only if somebody wants it."""

    __slots__ = ("compute",)

    def __init__(self, compute: Callable[[], Any]) -> None:
        self.compute = compute

    def __repr__(self) -> str:
        return f"Thunk({self.compute!r})"


def unthunk(tangent: Any) -> Any:
    """The value of a thunk; anything else unchanged."""
    while type(tangent) is Thunk:
        tangent = tangent.compute()
    return tangent


def is_zero(tangent: Any) -> bool:
    """Whether a tangent is symbolically zero throughout."""
    if isinstance(tangent, (tuple, list)):
        return all(map(is_zero, tangent))
    if isinstance(tangent, dict):
        return all(map(is_zero, tangent.values()))
    return is_zero(vars(tangent)) if type(tangent) is Tangent else isinstance(tangent, AbstractZero)

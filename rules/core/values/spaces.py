"""Tangent spaces, which project a tangent to fit its value without keeping that value alive."""

import functools
from types import ModuleType, NoneType
from typing import Any

from rules.backends import BACKENDS, backend_of, is_complex, kind, quiet, real_part
from rules.backends.arrays import LIBRARY, TRACED, Array, F
from rules.core.values.registry_version import RegistryVersion
from rules.core.values.sparse_tensors import opened
from rules.core.values.tangents import (
    AbstractZero,
    MissingTangent,
    NoTangent,
    Thunk,
    ZeroTangent,
    unthunk,
)
from rules.core.values.trees import MAX_DEPTH, ArrayFree, Layout, NestingError, Node, opener


class Space(ArrayFree):
    """The tangents of one value. A subclass overrides `zero`, `accept`, `reduce` and `expand`.

    As it stands it serves objects of which nothing is known, and passes tangents on unchanged.
    """

    __slots__ = ()

    def zero(self) -> Any:
        """The symbolic zero: `NoTangent()` if the value cannot move, else `ZeroTangent()`."""
        return NoTangent()

    def holds(self, tangent: Any) -> bool:
        """Whether `tangent` surely fits as it is."""
        return False

    def accept(self, tangent: Any) -> Any:
        """Fit a tangent that enters a rule: it has the value's shape, or is a scalar."""
        return self._project(tangent, "accept")

    def reduce(self, tangent: Any) -> Any:
        """Fit a cotangent that leaves a rule, summing over the axes that were broadcast."""
        return self._project(tangent, "reduce")

    def expand(self, tangent: Any) -> Any:
        """Fit a tangent that leaves a rule: in `x + y`, that of `x` alone may be too small."""
        return self._project(tangent, "expand")

    def reduce_lazily(self, tangent: Any) -> Any:
        """`reduce`, which leaves a thunk a thunk."""
        if type(tangent) is Thunk:
            return Thunk(lambda: _force(self, tangent))
        return self.reduce(tangent)

    def _project(self, tangent: Any, how: str) -> Any:
        tangent = unthunk(tangent)
        if type(tangent) is MissingTangent:
            return tangent.refuse() if how == "accept" else tangent
        return tangent if isinstance(tangent, AbstractZero) else self._fit(tangent, how)

    def _fit(self, tangent: Any, how: str) -> Any:
        return tangent


@quiet
def _force(space: Space, thunk: Thunk) -> Any:
    return space.reduce_lazily(unthunk(thunk))


class _Discrete(Space):
    __slots__ = ()

    def _fit(self, tangent: Any, how: str) -> Any:
        return NoTangent()


def _require_numeric(tangent: Any) -> None:
    if not (LIBRARY[type(tangent)] or isinstance(tangent, (int, float, complex))):
        raise TypeError(f"expected an array or a number, not a {type(tangent).__name__}")


class _NumberSpace(Space):
    __slots__ = ("complex",)

    def __init__(self, complex: bool) -> None:
        self.complex = complex

    def zero(self) -> Any:
        return ZeroTangent()

    def _fit(self, tangent: Any, how: str) -> Any:
        _require_numeric(tangent)
        library = LIBRARY[type(tangent)]
        if library and tangent.ndim:
            if how != "reduce":
                raise ValueError(f"shape {tuple(tangent.shape)} does not fit a number")
            tangent = BACKENDS[library].xp.sum(tangent)
        if not self.complex:
            tangent = real_part(tangent)
        # A framework's array is not made a number: `float()` would drop its history, or fail on a
        # tracer.
        if library and library != "numpy":
            return tangent
        return complex(tangent) if self.complex else float(tangent)


class ArraySpace(Space):
    """Everything about an array except its values."""

    __slots__ = ("backend", "cls", "device", "dtype", "shape")

    def __init__(self, x: Array, backend: ModuleType) -> None:
        self.backend = backend
        self.cls = type(x)
        self.shape = x.shape
        self.dtype = x.dtype
        self.device = x.device if backend.PLACES_ARRAYS else None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def zero(self) -> Any:
        return NoTangent() if self.backend.kind(self.dtype) == "b" else ZeroTangent()

    def holds(self, tangent: Any) -> bool:
        cls = type(tangent)
        return (
            (cls is self.cls or LIBRARY[cls] == LIBRARY[self.cls])
            and tangent.dtype == self.dtype
            and tangent.shape == self.shape
            and (self.device is None or tangent.device == self.device)
            and self.backend.kind(self.dtype) in "fc"
        )

    def _project(self, tangent: Any, how: str) -> Any:
        tangent = unthunk(tangent)
        return tangent if self.holds(tangent) else super()._project(tangent, how)

    def _fit(self, tangent: Any, how: str) -> Any:
        own_kind = self.backend.kind(self.dtype)
        if own_kind == "b":
            return NoTangent()
        _require_numeric(tangent)
        if own_kind != "c":
            tangent = real_part(tangent)
        backend, dtype = backend_of(tangent), self.dtype
        if backend is BACKENDS["numpy"]:
            backend = self.backend
        elif self.backend is BACKENDS["numpy"] and LIBRARY[type(tangent)] != TRACED:
            # A NumPy constant among a framework's arrays. Converting back could drop a history.
            return self._reshape(tangent, backend.xp, how)
        elif self.backend not in (backend, BACKENDS["numpy"]):
            raise TypeError(f"a {LIBRARY[type(tangent)]} array does not fit another library's")
        native = LIBRARY[type(tangent)] and backend_of(tangent) is backend
        if own_kind == "i":
            dtype = tangent.dtype if native and kind(tangent) == "f" else backend.default_float()
        if not native:
            tangent = backend.convert(tangent, dtype, self.device)
        return backend.convert(self._reshape(tangent, backend.xp, how), dtype, self.device)

    def _reshape(self, tangent: Array, xp: Any, how: str) -> Array:
        have, want = tuple(tangent.shape), tuple(self.shape)
        if have == want:
            return tangent
        if how == "reduce" and _broadcasts(want, have):
            extra = len(have) - len(want)
            axes = [i for i, n in enumerate(have) if i < extra or want[i - extra] != n]
            return xp.reshape(xp.sum(tangent, axis=tuple(axes)), want)
        if _broadcasts(have, want) and not (how == "accept" and have):
            return xp.broadcast_to(tangent, want)
        raise ValueError(f"shape {have} does not fit a value of shape {want}")


def _broadcasts(small: tuple[int, ...], large: tuple[int, ...]) -> bool:
    pairs = zip(reversed(small), reversed(large))
    return len(small) <= len(large) and all(m in (1, n) for m, n in pairs)


class _StructureSpace(Space):
    __slots__ = ("children", "layout")

    def __init__(self, layout: Layout, children: list[Space]) -> None:
        self.layout = layout
        self.children = children

    def zero(self) -> Any:
        return self.layout.build_tangent([child.zero() for child in self.children])

    def holds(self, tangent: Any) -> bool:
        return (
            type(tangent) is tuple is self.layout.cls
            and len(tangent) == len(self.children) > 0
            and all([child.holds(part) for child, part in zip(self.children, tangent)])
        )

    def reduce_lazily(self, tangent: Any) -> Any:
        if isinstance(tangent, (Thunk, AbstractZero, MissingTangent)):
            return super().reduce_lazily(tangent)
        return self._fit(tangent, "reduce_lazily")

    def _project(self, tangent: Any, how: str) -> Any:
        tangent = unthunk(tangent)
        if isinstance(tangent, AbstractZero):
            # A zero that enters a rule, or leaves an frule, becomes a container of zeros, so that
            # it can be unpacked.
            return tangent if how == "reduce" else self.zero()
        return super()._project(tangent, how)

    def _fit(self, tangent: Any, how: str) -> Any:
        parts = zip(self.children, self.layout.split_tangent(tangent))
        return self.layout.build_tangent([getattr(child, how)(part) for child, part in parts])


class _SparseSpace(Space):
    """The matrices with a sparse tensor's pattern, which is read only once a tangent needs it."""

    __slots__ = ("tensor",)

    def __init__(self, tensor: Array) -> None:
        self.tensor = tensor

    def zero(self) -> Any:
        return ZeroTangent()

    def _fit(self, tangent: Any, how: str) -> Any:
        layout, (values,) = opened("its argument", self.tensor).open()
        return layout.build_tangent([space_of(values).accept(*layout.split_tangent(tangent))])


_UNKNOWN, _DISCRETE = Space(), _Discrete()
_REAL, _COMPLEX = _NumberSpace(False), _NumberSpace(True)


class _Declared(Space):
    """Wraps a space that a user registered, so that it never sees symbolic zeros or thunks."""

    __slots__ = ("space",)

    def __init__(self, space: Space) -> None:
        self.space = space

    def zero(self) -> Any:
        return ZeroTangent() if type(self.space).zero is Space.zero else self.space.zero()

    def _fit(self, tangent: Any, how: str) -> Any:
        return getattr(self.space, how)(tangent)


@functools.singledispatch
def _declared(value: Any) -> Space | None:
    return None


def has_declared_space(skeleton: Any) -> bool:
    """Whether a container in a skeleton is of a type that has a space of its own."""
    if len(_declared.registry) == 1 or type(skeleton) is not Node:
        return False
    is_own = _declared.dispatch(skeleton.layout.cls) is not _declared.registry[object]
    return is_own or any(map(has_declared_space, skeleton.children))


def tangent_space(x: Any) -> Space:
    """The `Space` of the tangents of `x`, by which `ProjectTo` and the core project them.

    `@tangent_space.register` adds a function that gives it for the type of its annotation.
    """
    return space_of(x)


def _register_space(f: F) -> F:
    RegistryVersion.advance()
    _declared.register(f)
    return f


tangent_space.__dict__["register"] = _register_space


def space_of(value: Any, depth: int = 0) -> Space:
    cls = type(value)
    if library := LIBRARY[cls]:
        if library == "torch" and BACKENDS[library].is_sparse(value):
            return _SparseSpace(value)
        return ArraySpace(value, BACKENDS[library])
    if cls is float or cls is int:
        return _REAL
    if cls in (bool, str, NoneType, slice):
        return _DISCRETE
    if isinstance(value, (int, float, complex)):
        return _COMPLEX if is_complex(value) else _REAL
    if len(_declared.registry) > 1 and (own := _declared(value)) is not None:
        return _Declared(own)
    open_ = opener(cls)
    if open_ is None:
        return _UNKNOWN
    if depth > MAX_DEPTH:
        raise NestingError
    layout, children = open_(value)
    return _StructureSpace(layout, [space_of(child, depth + 1) for child in children])


def zero_tangent(x: Any) -> Any:
    """The zero tangent spelled out: `x`'s structure, with zeros for its arrays and numbers."""
    return _dense_zero(space_of(x))


def _dense_zero(space: Space) -> Any:
    if isinstance(space, _StructureSpace):
        return space.layout.build_tangent([_dense_zero(child) for child in space.children])
    if isinstance(space.zero(), NoTangent):
        return NoTangent()
    zero = space.accept(0.0)
    return zero + 0 if isinstance(space, ArraySpace) else zero  # A broadcast view is read-only.


class ProjectTo:
    """`ProjectTo(x)(x_bar)` makes `x_bar` a valid cotangent of `x`.

    It forces thunks, sums over broadcast axes, drops the imaginary part if `x` is real, and
    casts. It holds no reference to `x`. The core applies it to all that a pullback returns.
    """

    __slots__ = ("_space",)

    def __init__(self, x: Any) -> None:
        self._space = space_of(x)

    def __call__(self, tangent: Any) -> Any:
        try:
            return self._space.reduce(tangent)
        except (TypeError, ValueError) as error:
            raise type(error)(f"ProjectTo: {error}") from None

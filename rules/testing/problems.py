"""A call under test, as a function from its perturbable values to one flat vector."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rules.authoring import Array, Numeric, kind, namespace
from rules.backends import BACKENDS, backend_of
from rules.backends.arrays import LIBRARY
from rules.backends.coordinates import coordinates
from rules.core.dispatch.tables import Table
from rules.core.values.arguments import inspect_arguments
from rules.core.values.copies import is_scipy_sparse
from rules.core.values.nesting import nest, spread
from rules.core.values.sparse_tensors import ScipyLayout, is_sparse_tensor, stored_values, unpacked
from rules.core.values.trees import Slot, Unpacked, flatten, map_leaves, rebuild
from rules.testing.chosen_vectors import near_one, per_leaf, with_leaves


def is_array(value: object) -> bool:
    return bool(LIBRARY[type(value)])


def is_perturbable(value: Any) -> bool:
    return kind(value) in "fc" if is_array(value) else isinstance(value, (float, complex))


def host(x: Numeric) -> Array:
    """A copy of x as a NumPy array in double precision. A sparse tensor gives its values."""
    x = backend_of(x).to_numpy(stored_values(x) if is_sparse_tensor(x) else x)
    return x.astype(complex if x.dtype.kind == "c" else float)


def epsilon(x: Numeric) -> float:
    return float(namespace(x).finfo(x.dtype).eps) if is_array(x) else sys.float_info.epsilon


def shaped_like(value: Array, x: Numeric, *, double: bool = False) -> Numeric:
    """A NumPy value in the library and dtype of `x`, or as a Python number if x is one."""
    if not is_array(x):
        return value.item()
    backend = backend_of(x)
    dtype = getattr(backend.xp, value.dtype.name) if double else x.dtype
    return backend.convert(np.array(value), dtype, backend.device(x))


def double_precision(library: str) -> Any:
    return sys.modules["jax"].enable_x64(True) if library == "jax" else contextlib.nullcontext()


def leaves_of(value: Any) -> tuple[Any, list[Numeric]]:
    leaves: list[Numeric] = []
    return flatten(value, leaves, is_perturbable), leaves


def is_scipy_matrix(value: Any) -> bool:
    return is_scipy_sparse(value) and value.ndim == 2 and value.dtype.kind in "fc"


def _opened(matrix: Any) -> Unpacked:
    pattern: Any = coordinates(matrix)
    return Unpacked(ScipyLayout(matrix, pattern), [pattern.values])


def joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])


def spelled_out(skeletons: Sequence[Any], tangents: Sequence[Any], count: int) -> list[Any]:
    """One tangent per leaf, with None for a symbolic zero."""
    return spread(skeletons, tangents, [True] * count)


@dataclasses.dataclass
class Problem:
    """A call. `leaves` are the values to perturb, and `points` their copies in NumPy doubles."""

    table: Table
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    wrt: Sequence[int]
    invariant: Callable[[Any], Any] | None
    chosen: Sequence[Any] | None = None
    """The user's tangent of each argument. `directions` then has that of each leaf."""
    holds_scipy: bool = False
    """Whether SciPy's sparse matrices stay fixed, as they must under a framework or the tracer."""

    def __post_init__(self) -> None:
        table = self.table
        self.library = inspect_arguments(table.name, self.args, None, table.takes)[0].library
        self.leaves: list[Numeric] = []
        self.labels: list[str] = []
        self.directions: list[Array] = []
        self.skeletons = list(self.args)
        names = self.table.parameters.names
        for i in self.wrt:
            self._add(i, f"argument {i}" + (f" ({names[i]!r})" if i < len(names) else ""))
        is_partial = self.holds_scipy or self.chosen is None
        if not (is_partial or any(d.any() for d in self.directions)):
            raise ValueError("check_rule: the tangents are all zero, so nothing would be checked")
        self.points = [host(x) for x in self.leaves]

    def _add(self, i: int, label: str) -> None:
        """Move the parts of an argument that are to be perturbed to `leaves`."""
        argument, matrices = unpacked(self.table.name, self.args[i]), list[Any]()
        around = flatten(argument, matrices, is_scipy_matrix)
        opened = [*map(_opened, matrices)]
        skeleton, parts = leaves_of(rebuild(around, opened))
        held = {id(matrix.children[0]) for matrix in opened if self.holds_scipy}
        moving = [k for k, part in enumerate(parts) if id(part) not in held]
        if self.chosen is not None:
            given = per_leaf(f"tangent of {label}", skeleton, parts, self.chosen[i])
            moving = [k for k in moving if given[k] is not None]
            self.directions += [near_one([given[k]])[0] for k in moving]
        for k in moving:
            self.labels.append(f"{label}, part {k}" if len(parts) > 1 else label)
            self.leaves.append(parts[k])
            parts[k] = Slot(len(self.leaves) - 1)
        self.skeletons[i] = with_leaves(skeleton, parts)

    @contextlib.contextmanager
    def on(self, library: str) -> Iterator["Problem"]:
        """The same problem on another library's arrays."""
        if library == self.library:
            yield self
            return
        backend = BACKENDS[library]
        default_device = backend.device(backend.xp.empty(0))

        def move(x: Array) -> Array:
            if is_sparse_tensor(x):
                raise ValueError(f"check_rule: a sparse tensor cannot be moved to {library}")
            dtype = getattr(backend.xp, str(x.dtype).removeprefix("torch."))
            return backend.convert(backend_of(x).to_numpy(x).copy(), dtype, default_device)

        double = any(is_array(x) and epsilon(x) < 1e-10 for x in self.leaves)
        with double_precision(library) if double else contextlib.nullcontext():
            args, kwargs = map_leaves(move, (self.args, self.kwargs), is_array)
            yield dataclasses.replace(self, args=args, kwargs=kwargs)

    def arguments(self, leaves: Sequence[Numeric]) -> list[Any]:
        return [rebuild(skeleton, leaves) for skeleton in self.skeletons]

    def tangents(self, flat: Sequence[Any]) -> list[Any]:
        return [nest(skeleton, flat) for skeleton in self.skeletons]

    def call(self, leaves: Sequence[Numeric]) -> Any:
        return self.table.function(*self.arguments(leaves), **self.kwargs)

    def observed(self, y: Any) -> list[Numeric]:
        """The floating parts of a result, or of its invariant."""
        return leaves_of(self.invariant(y) if self.invariant else y)[1]

    def evaluate(self, points: Sequence[Array]) -> list[Array]:
        """What is observed at other values of the leaves, in double precision."""
        with double_precision(self.library):
            leaves = [shaped_like(p, x, double=True) for p, x in zip(points, self.leaves)]
            try:
                return [host(y) for y in self.observed(self.call(leaves))]
            except (ValueError, ArithmeticError):
                if points is self.points:
                    raise
                return [y * np.nan for y in self.values]  # The step left the function's domain.

    def displaced(self, directions: Sequence[Any], t: float) -> Array:
        points = [x if d is None else x + t * d for x, d in zip(self.points, directions)]
        return joined(self.evaluate([np.asarray(p) for p in points]))

    @functools.cached_property
    def values(self) -> list[Array]:
        return self.evaluate(self.points)

"""`grad`, `jacobian` and `hessian`, by the tracer, torch or JAX as the arguments decide."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.backends import backend_of, floating, is_complex, like, namespace
from rules.backends.arrays import LIBRARY, TRACED, Array
from rules.core.dispatch.conversions import conversion_of, converted_arguments
from rules.core.frameworks.configs import config_for
from rules.core.tracing.traces import unshared
from rules.core.values.arguments import describe, is_data, is_floating, is_framework_array
from rules.core.values.nesting import replace
from rules.core.values.trees import Node, Slot, atoms, flatten, pytree_first, rebuild

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def _arranged(skeleton: Any, parts: Sequence[Any]) -> Any:
    """Derivatives in the structure of their values, with None for what has none."""
    if type(skeleton) is Node:
        return skeleton.layout.build_tangent([_arranged(c, parts) for c in skeleton.children])
    return parts[skeleton.index] if type(skeleton) is Slot else None


def _own(bar: Any) -> Any:
    """A cotangent that the program may write into.

    It is copied because a NumPy cotangent may be a read-only view, or be shared by two arguments.
    """
    return bar.copy() if type(bar) is np.ndarray else unshared(bar)


class _Linearized:
    """One call of `f`, with the map from cotangents of its `outputs` to those of `inputs`."""

    def __init__(self, name: str, f: Function, argnums: Argnums, args: Any, kwargs: Any) -> None:
        self.name, self.is_single = name, isinstance(argnums, int)
        positions = [argnums] if isinstance(argnums, int) else list(argnums)
        if not all(-len(args) <= i < len(args) for i in positions):
            raise TypeError(
                f"{name}: argnums is {argnums}, but {len(args)} arguments are positional"
            )
        if len({i % len(args) for i in positions}) < len(positions):
            raise ValueError(f"{name}: argnums {argnums} names an argument twice")
        leaves: list[Any] = []
        self.conversions = [conversion_of(args[i]) for i in positions]
        args = replace(
            args, positions, converted_arguments(self.conversions, [args[i] for i in positions])
        )
        self.skeletons = [self._flatten(args[i], i, leaves) for i in positions]
        others = [
            x for i, x in enumerate(args) if i not in positions and i - len(args) not in positions
        ]
        arrays = [
            x
            for x in (*leaves, *(atoms((others, kwargs)) if others or kwargs else ()))
            if is_framework_array(x)
        ]
        self.config = config_for(name, arrays)
        # The tracer takes numbers and NumPy arrays as they are. A framework needs its own.
        arrays = [x for x in arrays if LIBRARY[type(x)] != TRACED]
        model = floating(max(arrays, key=is_floating)) if arrays else None
        self.inputs = [self._placed(x, model) for x in leaves]

        def flat(arrays: Sequence[Array]) -> list[Array]:
            given = replace(args, positions, [rebuild(s, arrays) for s in self.skeletons])
            outputs: list[Any] = []
            self.output = flatten(f(*given, **kwargs), outputs, is_data, open_=pytree_first)
            if any(map(is_complex, outputs)):
                raise TypeError(f"{name}: the function must be real. Take its parts one at a time.")
            return [self._placed(_real(y), model) for y in outputs]

        self.outputs, self.pull = self.config.vjp(flat, self.inputs)

    def _flatten(self, value: Any, position: int, leaves: list[Any]) -> Any:
        """An integer counts as real if it is the argument itself, and else as a setting."""
        skeleton = flatten(_real(value), leaves, is_floating, open_=pytree_first)
        if type(skeleton) not in (Slot, Node):
            raise TypeError(
                f"{self.name}: argument {position}, a {describe(value)}, holds no floating array. "
                "A class of your own must be a dataclass, or be given to "
                "`register_container`."
            )
        return skeleton

    def _placed(self, x: Any, model: Array | None) -> Any:
        return x if model is None or self.config.follows(x) else like(x, model)

    def arranged(self, parts: Sequence[Any]) -> Any:
        parts = [*map(_own, parts)]
        trees = tuple(_arranged(s, parts) for s in self.skeletons)
        if all(x.shape == y.shape for x, y in zip(parts, self.inputs) if hasattr(y, "shape")):
            trees = tuple(s.outward(t) if s else t for s, t in zip(self.conversions, trees))
        return trees[0] if self.is_single else trees


def _real(x: Any) -> Any:
    if is_floating(x) or not is_data(x):
        return x
    return floating(x) if LIBRARY[type(x)] else float(x)


def _value_and_grad(name: str, f: Function, argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    at = _Linearized(name, f, argnums, args, kwargs)
    if type(at.output) is not Slot or getattr(at.outputs[0], "ndim", 0) > 0:
        got = rebuild(at.output, at.outputs)
        what = f"shape {tuple(got.shape)}" if hasattr(got, "shape") else f"a {describe(got)}"
        raise TypeError(f"{name}: the function must return a scalar, not {what}. See `jacobian`.")
    y = at.outputs[0]
    return y, at.arranged(at.pull([namespace(y).ones_like(y) if LIBRARY[type(y)] else 1.0]))


def _grad(name: str, f: Function, argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    return _value_and_grad(name, f, argnums, *args, **kwargs)[1]


def _jacobian(name: str, f: Function, argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    at = _Linearized(name, f, argnums, args, kwargs)
    zeros = [namespace(y).zeros_like(y) for y in at.outputs]

    def block(k: int, zero: Array) -> Any:
        backend, count = backend_of(zero), math.prod(zero.shape)
        eye = backend.xp.eye(max(count, 1), count, dtype=zero.dtype, device=backend.device(zero))
        seeds = backend.xp.reshape(eye, (len(eye), *zero.shape))
        rows = at.config.stacked(lambda seed: at.pull(replace(zeros, [k], [seed])), seeds)
        return at.arranged(
            [namespace(r).reshape(r[:count], (*zero.shape, *r.shape[1:])) for r in rows]
        )

    if type(at.output) not in (Slot, Node):
        raise TypeError(f"{name}: the function must return arrays, not a {describe(at.output)}")
    return _arranged(at.output, [block(k, zero) for k, zero in enumerate(zeros)])


def _transformed(run: Function, name: str, f: Function, argnums: Argnums) -> Function:
    if not callable(f):
        raise TypeError(f"{name}: expected a function, not a {describe(f)}")
    listed = argnums if isinstance(argnums, (tuple, list)) else [argnums]
    if not (listed and all(type(i) is int for i in listed)):
        raise TypeError(f"{name}: argnums is an integer or a tuple of them, not {argnums!r}")
    return functools.update_wrapper(functools.partial(run, name, f, argnums), f, updated=())


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of `f`, which returns a real scalar, in the arguments at `argnums`.

    An argument may be any structure, and its gradient has that structure. NumPy code is followed by
    our rules, and torch or JAX arrays by their framework. It nests to any order.
    """
    return _transformed(_grad, "grad", f, argnums)


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """The value of `f` and its gradient, as `grad` gives it, from one call."""
    return _transformed(_value_and_grad, "value_and_grad", f, argnums)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The Jacobian of `f`, which returns real arrays. Their axes and structure come first."""
    return _transformed(_jacobian, "jacobian", f, argnums)


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The Jacobian of the gradient of `f`, in real arguments."""
    return _transformed(_jacobian, "hessian", _transformed(_grad, "hessian", f, argnums), argnums)

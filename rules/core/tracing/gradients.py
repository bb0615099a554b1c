"""`grad`, `jacobian` and `hessian`, by the tracer, torch or JAX as the arguments decide."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rules.backends import backend_of, is_complex, namespace
from rules.backends.arrays import LIBRARY, Array
from rules.core.tracing.auxiliaries import Auxiliary
from rules.core.tracing.points import Argnums, Function, Point, arranged, real, require_function
from rules.core.tracing.tracers import Tracer
from rules.core.values.arguments import describe, is_data
from rules.core.values.nesting import replace
from rules.core.values.trees import Node, Slot, flatten, pytree_first, rebuild


class _Linearized(Point):
    """One call of `f`, with the map from cotangents of its `outputs` to those of `inputs`.

    If it `has_aux`, `f` returns a pair, whose second part is kept as `aux`.
    """

    def __init__(
        self,
        name: str,
        f: Function,
        argnums: Argnums,
        args: Any,
        kwargs: Any,
        has_aux: bool = False,
    ) -> None:
        super().__init__(name, argnums, args, kwargs)

        def with_aux(arrays: Sequence[Array]) -> tuple[list[Array], list[Array]]:
            pair = self.call(f, arrays)
            if not isinstance(pair, (tuple, list)) or len(pair) != 2:
                raise TypeError(f"{name}: with has_aux the function must return a pair (y, aux)")
            self.aux: Any = Auxiliary(pair[1], arrays)
            return self._flat(pair[0]), self.aux.arrays

        if has_aux:
            self.outputs, self.pull, extras = self.config.vjp_with_aux(with_aux, self.inputs)
            self.aux = self.aux.built(extras)
        else:
            self.outputs, self.pull = self.config.vjp(
                lambda arrays: self._flat(self.call(f, arrays)), self.inputs
            )

    def _flat(self, y: Any) -> list[Array]:
        if type(y) is Tracer and type(y.value) is np.float64 and self.model is None:
            self.output: Any = Slot(0)  # The usual loss, which needs no checks.
            return [y]
        outputs: list[Any] = []
        self.output = flatten(y, outputs, is_data, open_=pytree_first)
        if any(map(is_complex, outputs)):
            raise TypeError(
                f"{self.name}: the function must be real. Take its `.real` and its `.imag` one at "
                "a time, or use `vjp`."
            )
        return [self.placed(real(y)) for y in outputs]

    def value_and_grad(self) -> tuple[Any, Any]:
        y = rebuild(self.output, self.outputs)
        if type(self.output) is not Slot or math.prod(getattr(y, "shape", ())) != 1:
            what = f"shape {tuple(y.shape)}" if hasattr(y, "shape") else f"a {describe(y)}"
            advice = " See `jacobian`." if self.outputs else ""
            if type(y) is tuple and len(y) == 2 and not hasattr(self, "aux"):
                advice = " To return something beside it, pass `has_aux=True` to `grad`."
            raise TypeError(f"{self.name}: the function must return a scalar, not {what}.{advice}")
        return y, self.arranged(self.pull([_one_like(y)]))


def _one_like(y: Any) -> Any:
    if isinstance(y, np.generic):
        return np.array(1, y.dtype)  # `np.ones_like` takes several times as long.
    return namespace(y).ones_like(y) if LIBRARY[type(y)] else 1.0


def _value_and_grad(name: str, f: Function, argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    return _Linearized(name, f, argnums, args, kwargs).value_and_grad()


def _grad(name: str, f: Function, argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    return _value_and_grad(name, f, argnums, *args, **kwargs)[1]


def _value_and_grad_with_aux(
    name: str, f: Function, argnums: Argnums, /, *args: Any, **kwargs: Any
) -> Any:
    at = _Linearized(name, f, argnums, args, kwargs, has_aux=True)
    y, gradient = at.value_and_grad()
    return (y, at.aux), gradient


def _grad_with_aux(name: str, f: Function, argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    (_, aux), gradient = _value_and_grad_with_aux(name, f, argnums, *args, **kwargs)
    return gradient, aux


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
    return arranged(at.output, [block(k, zero) for k, zero in enumerate(zeros)])


def _transformed(run: Function, name: str, f: Function, argnums: Argnums) -> Function:
    require_function(name, f)
    listed = argnums if isinstance(argnums, (tuple, list)) else [argnums]
    if not (listed and all(type(i) is int for i in listed)):
        raise TypeError(f"{name}: argnums is an integer or a tuple of them, not {argnums!r}")
    return functools.update_wrapper(functools.partial(run, name, f, argnums), f, updated=())


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of `f`, which returns one real number, in the arguments at `argnums`.

    An argument may be any structure, and its gradient has that structure. NumPy code is followed by
    our rules, and torch or JAX arrays by their framework. It nests to any order.

    With `has_aux`, `f` returns `(y, aux)`, and the result is `(gradient, aux)`.
    """
    return _transformed(_grad_with_aux if has_aux else _grad, "grad", f, argnums)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The value of `f` and its gradient, as `grad` gives it, from one call.

    With `has_aux`, `f` returns `(y, aux)`, and the result is `((y, aux), gradient)`.
    """
    run = _value_and_grad_with_aux if has_aux else _value_and_grad
    return _transformed(run, "value_and_grad", f, argnums)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The Jacobian of `f`, which returns real arrays. Their axes and structure come first."""
    return _transformed(_jacobian, "jacobian", f, argnums)


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The Jacobian of the gradient of `f`, in real arguments."""
    return _transformed(_jacobian, "hessian", _transformed(_grad, "hessian", f, argnums), argnums)

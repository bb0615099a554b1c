"""Noticing that torch cannot follow a user's rule or kernel that it has to differentiate.

torch takes for a constant whatever has passed through NumPy or C, and in forward mode also the
result of a custom operator. Such a result keeps its value here, but differentiating it raises.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from adapters.torch.batching import Tensors
from adapters.torch.purity import moves
from rules.adapting import Call, NoRuleError, atoms, map_leaves
from rules.backends.torch import private
from rules.backends.torch.branching import require

_AS_MEMORY = frozenset({"numpy", "__array__", "__dlpack__", "data_ptr", "tolist"})
_AS_NUMBER = frozenset({"item", "__float__", "__complex__"})
_CONSTRUCTORS = frozenset({"tensor", "as_tensor", "asarray", "new_tensor"})
_FILLED = ("empty", "zeros", "ones", "full", "new_empty", "new_zeros", "new_ones", "new_full")


def _is_floating(x: Any) -> bool:
    is_dense = isinstance(x, torch.Tensor) and x.layout is torch.strided
    return is_dense and (x.is_floating_point() or x.is_complex())


def _floating(value: Any) -> list[torch.Tensor]:
    return [*filter(_is_floating, atoms(value))]


def _added(value: Any, term: Callable[[torch.Tensor], Any]) -> Any:
    """`value` with `term(y)` added to each floating tensor `y`, unless that is None."""

    def add(y: torch.Tensor) -> torch.Tensor:
        return y if (zero := term(y)) is None else y + zero

    return map_leaves(add, value, _is_floating)


class _Zero(torch.autograd.Function):
    """A zero to add to `tensors[0]`, which learns what each derivative of that reaches.

    `check(y, reached, y_dot)` gets a flag for each tensor, and returns the zero's tangent.
    """

    @staticmethod
    def forward(check: Callable[..., float], *tensors: torch.Tensor) -> torch.Tensor:
        return tensors[0].new_zeros(())

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.set_materialize_grads(False)
        ctx.check, ctx.y = inputs[0], inputs[1].detach()

    @staticmethod
    def backward(ctx: Any, cotangent: torch.Tensor | None) -> tuple[None, ...]:
        if cotangent is not None:
            ctx.check(ctx.y, ctx.needs_input_grad[1:], None)
        return (None,) * len(ctx.needs_input_grad)

    @staticmethod
    def jvp(ctx: Any, _: None, *dots: torch.Tensor | None) -> torch.Tensor:
        return ctx.y.new_full((), ctx.check(ctx.y, [dot is not None for dot in dots], dots[0]))

    @staticmethod
    def vmap(info: Any, dims: Any, check: Any, *tensors: torch.Tensor) -> tuple[Any, None]:
        return _Zero.apply(check, *tensors), None


class _Watch(TorchFunctionMode):
    """A mode that follows what is differentiated out of torch, by one of the `exits`, and back.

    It notes the tensors that it has `seen`, those that are `derived` from what is differentiated,
    those only `filled` with a constant, and those whose derivative is `lost`.
    """

    def __init__(self, sources: Tensors, exits: frozenset[str]) -> None:
        self.exits = exits
        self.returning = (np.ndarray, np.generic, list, *[float, complex] * ("item" in exits))
        self.seen, self.derived, self.filled, self.lost = (WeakIdKeyDictionary() for _ in range(4))
        _note(self.seen, sources)
        self.has_left = self.dropped_tangent = self.used_numpy = False

    def _is_derived(self, x: torch.Tensor) -> bool:
        return x in self.derived or (x not in self.filled and moves(x))

    def is_unknown(self, x: torch.Tensor) -> bool:
        """Whether `x` was there before, or came from `from_numpy` or C, which no mode sees."""
        return x not in self.seen and not moves(x)

    def is_lost(self, x: torch.Tensor) -> bool:
        return x in self.lost or (self.has_left and self.is_unknown(x))

    def _nan_if_dropped(self, y: torch.Tensor, reached: Sequence[bool], y_dot: Any) -> float:
        self.dropped_tangent |= not reached[0]
        return 0.0 if reached[0] else math.nan

    def __torch_function__(self, f: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, given = getattr(f, "__name__", ""), _floating((args, kwargs))
        made = _floating(result := f(*args, **kwargs or {}))
        self.used_numpy |= name in _AS_MEMORY
        if name.startswith(_FILLED):
            _note(self.filled, made)
        elif private.in_function_forward():  # A rule stands for whatever runs there.
            _note(self.lost, made if any(x in self.lost for x in given) else ())
        else:
            is_lost, is_derived = any(map(self.is_lost, given)), any(map(self._is_derived, given))
            if name in self.exits:
                self.has_left |= is_derived
                for x in given if name in _AS_MEMORY else ():
                    if x in self.filled or x in self.derived:  # Foreign code may write into it.
                        self.seen.pop(x, None)
            elif name in _CONSTRUCTORS and self.has_left:
                is_lost |= any(isinstance(x, self.returning) for x in args)
            elif is_derived and private.is_custom(f):
                is_lost |= any(map(private.has_no_formula, made))
                if result is None:
                    _note(self.lost, [x for x in given if x in self.filled])
                elif private.dual_level_entered():
                    result = _added(result, lambda y: _Zero.apply(self._nan_if_dropped, y, *given))
                    made = _floating(result)
            elif name == "__setitem__":
                made = given[:1]
            _note(self.derived, made if is_derived else ())
            _note(self.lost, made if is_lost else ())
        _note(self.seen, made)
        return result


def _note(table: WeakIdKeyDictionary, tensors: Tensors) -> None:
    for x in tensors:
        table[x] = True


def _guarded(
    run: Callable[[], Any], inputs: Tensors, vectors: Tensors, exits: Any, error: Exception
) -> Any:
    """`run()`, whose tensors raise `error` if they are given a derivative that torch has lost.

    They are linear in the `vectors`, if there are any. So one that is not zero depends on those.
    """
    inputs, vectors = _floating(inputs), _floating(vectors)
    with _Watch([*vectors, *inputs], exits) as watch:
        results = run()

    def check(is_lost: bool, is_unseen: bool, y: Any, reached: Sequence[bool], y_dot: Any) -> float:
        if is_lost:
            raise error
        if watch.dropped_tangent and y_dot is not None:
            require(~y_dot.isnan(), error)
        if not reached[0] and (is_unseen or (vectors and all(reached[1 : 1 + len(vectors)]))):
            require(~(y.abs() > 0), error)
        return 0.0

    def zero(y: torch.Tensor) -> torch.Tensor | None:
        if not (is_lost := watch.is_lost(y)) and moves(y) and not private.dual_level_entered():
            return None
        # An extension's function takes tensors unseen. It cannot take those of a transform.
        is_unseen = watch.is_unknown(y) and not (watch.used_numpy or private.transforms_active())
        return _Zero.apply(functools.partial(check, is_lost, is_unseen), y, *vectors, *inputs)

    return _added(results, zero)


def is_users(call: Call | None) -> bool:
    """Whether a user's rule may run on tensors. A host primitive's own are checked by the core."""
    if call is None or (call.keeps_work and not call.table.has_natives):
        return False
    return call.table.has_users_rule


def guarded_rule(call: Call, run: Callable[[], Any], inputs: Tensors, vectors: Tensors) -> Any:
    """`run()`, which applies a user's rule to tangents or cotangents, for a higher derivative."""
    error = NotImplementedError(
        f"{call.table.name} has no derivative of this order: its rule passes a tensor through "
        "NumPy, C, `detach` or a custom operator, where torch cannot follow it. Make that step a "
        "primitive, and give it rules or declare it `non_differentiable`."
    )
    return _guarded(run, inputs, vectors, _AS_MEMORY, error)


def guarded_kernel(name: str, run: Callable[[], Any], inputs: Tensors) -> Any:
    """`run()`, a host primitive's kernel, which torch differentiates since it has no rule."""
    error = NoRuleError(
        f"{name} has no rule, and torch cannot differentiate its kernel, which passes a tensor "
        "through NumPy, C or a custom operator. Register a rule."
    )
    if not any(map(moves, inputs)):
        return run()
    return _guarded(run, inputs, (), _AS_MEMORY | _AS_NUMBER, error)

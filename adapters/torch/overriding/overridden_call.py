"""One overridden call: torch's result, differentiated by our rule.

torch's function runs first, so values, dtypes, strides and errors are its own. The rule then runs
on copies of the arguments and keeps its result to itself, so that whatever it saves, the program
may still change in place.
"""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import torch
from torch.func import debug_unwrap

from adapters.torch.overriding.native_is_exact import HIGHER_ORDERS, NATIVE_IS_EXACT, is_readable
from adapters.torch.overriding.with_derivative_of import with_derivative_of
from adapters.torch.overriding.with_higher_orders_of import with_higher_orders_of
from rules.adapting import NoRuleError, Table, atoms, map_leaves, masks, wrap
from rules.backends.torch import defect, is_tracked, private

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

# These take their values from our rule too. A pullback holds only for the factors that its rule
# chose, and they are not unique. torch's `cdist` puts equal points sqrt(eps) apart, where no
# derivative fits.
_OUR_VALUES = {"eig", "eigvals", "eigh", "svd", "qr", "lu", "cdist"}
# torch saves every argument of these if all require grad, so the program may not change them
# anyway, and our rule needs no copies.
_SAVE_ARGUMENTS = {"mul", "div", "log", "sin", "cos", "square", "logsumexp", "vector_norm"}
# These stay native, since torch raises where they have no derivative. Under a transform they do
# not, because its `lu_solve` is wrong under nested `vmap`.
_SOLVES = {"solve", "inv", "cholesky"}
# On real numbers and at the orders in `_POLYHEDRAL`, these only select and add entries, so they
# stay native. Each is listed with the position of its order argument.
_ORDER_AT = {"abs": 1, "norm": 1, "vector_norm": 1, "matrix_norm": 1, "dist": 2}
_POLYHEDRAL = (1, math.inf, -math.inf)
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}

RUNS_TWICE = ContextVar("RUNS_TWICE", default=False)
"""Whether the code runs in a checkpoint that will run it again.

A reentrant checkpoint runs without grad and then with it, and must get the same factors.
"""


def _is_tensor(x: Any) -> bool:
    return isinstance(x, torch.Tensor)


def _is_floating(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())


def _tensors(args: Args, kwargs: Kwargs) -> list[torch.Tensor]:
    found = []
    for x in (*args, *kwargs.values()) if kwargs else args:
        if isinstance(x, torch.Tensor):
            found.append(x)
        elif isinstance(x, (tuple, list)):
            found += filter(_is_tensor, atoms(x))
    return found


def _is_differentiated(tensors: Sequence[torch.Tensor]) -> bool:
    if private.is_transformed():
        return any(map(is_tracked, filter(_is_floating, tensors)))
    return torch.is_grad_enabled() and any([x.requires_grad for x in tensors])


def _is_exported() -> bool:
    """Whether `torch.export` or `torch.jit.trace` is running.

    They keep the forward pass of an `autograd.Function` and lose its backward.
    """
    return torch.compiler.is_exporting() or torch.jit.is_tracing()


def _respelled(args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    if not kwargs:
        return args, kwargs
    # A method passes on every default, even of options that no rule covers.
    kwargs = {
        _NUMPY_KEYWORDS.get(name, name): value
        for name, value in kwargs.items()
        if value is not None or name not in ("out", "dtype", "driver")
    }
    for position, name in (0, "input"), (1, "other"), (1, "exponent"):
        if len(args) == position and name in kwargs:
            args = (*args, kwargs.pop(name))
    return args, kwargs


def _frozen(option: Any) -> Any:
    return tuple(option) if isinstance(option, list) else option


def _in_layout_of(native: torch.Tensor, ours: torch.Tensor) -> torch.Tensor:
    """Our values with the strides of torch's result, and with its infinities and NaNs."""
    value = torch.where(native.isfinite(), ours.detach(), native)
    return torch.empty_like(native).copy_(value)


class OverriddenCall:
    """Runs the calls of one overridden function, by our rule or by torch's own derivative.

    A function that the user `named` in `only`, or registered a rule for, uses our rule even where
    torch's derivative is as good.
    """

    def __init__(self, table: Table, name: str, named: bool, split: bool | float) -> None:
        self.table, self.f, self.name = table, table.function, name
        self.options = {"split": split} if split and name in ("eigh", "svd") else {}
        self.is_optional = not (named or table.has_methods)
        # The operands of a reflected operator are in the other order.
        operation = table.name if table.name.startswith("Tensor.__r") else name
        self.native_is_exact = NATIVE_IS_EXACT.get(operation) if self.is_optional else None
        self.higher_orders = HIGHER_ORDERS.get(operation)

    def __call__(self, args: Args, kwargs: Kwargs) -> Any:
        f, tensors = self.f, _tensors(args, kwargs)
        if (
            not (_is_differentiated(tensors) or (self.name in _OUR_VALUES and RUNS_TWICE.get()))
            or self._is_exact(args, kwargs)
            or kwargs.get("out") is not None
            or any(map(defect, tensors))
            or _is_exported()
        ):
            return f(*args, **kwargs)
        given = _respelled(args, kwargs)
        if self.native_is_exact and is_readable(tensors[0]):
            native = f(*args, **kwargs)
            # An operator may return NotImplemented.
            if not _is_floating(native):
                return native
            if is_readable(native) and self.native_is_exact(native, *given):
                if not self.higher_orders or self.higher_orders(native, *given):
                    return native
                if len(tensors) == 1 and not (
                    private.is_transformed() or private.is_wrapped(x := tensors[0])
                ):
                    return with_higher_orders_of(self._of_first(*given), native, x)
            return self._by_rule(native.detach(), tensors, args, kwargs)
        if self.table.has_methods:
            try:
                bound = self.table.bind(*given)
                if self.table.answers(bound[0]):
                    # A user's rule may draw random numbers, so it alone gives the value.
                    return wrap(f)(*bound[0], **bound[1])
            except NoRuleError:
                return f(*args, **kwargs)
        # Detached, since torch may lack the mode that is asked for.
        constant_args, constant_kwargs = map_leaves(torch.Tensor.detach, (args, kwargs), _is_tensor)
        try:
            native = f(*constant_args, **constant_kwargs)
        except RuntimeError:
            f(*args, **kwargs)  # Of two faults, torch may report the other when it differentiates.
            raise
        return self._by_rule(native, tensors, args, kwargs)

    def _of_first(self, args: Args, kwargs: Kwargs) -> Callable[[torch.Tensor], torch.Tensor]:
        """The call by our rule, as a function that does not hold its first argument."""
        f, others = self.f, [*map(_frozen, args[1:])]
        options = {name: _frozen(value) for name, value in kwargs.items()}
        is_masked = masks.LOCAL.masked
        return lambda x: masks.run_as(is_masked, None, lambda: wrap(f)(x, *others, **options))

    def _is_exact(self, args: Args, kwargs: Kwargs) -> bool:
        """Whether torch's derivatives are as good as ours whatever the values."""
        if not self.is_optional:
            return False
        if self.name in _SOLVES:
            return not private.is_transformed()
        if self.name not in _ORDER_AT or any(x.is_complex() for x in _tensors(args, kwargs)):
            return False
        given = (*args[_ORDER_AT[self.name] :], kwargs.get("ord", kwargs.get("p")))
        return self.name == "abs" or (type(given[0]) in (int, float) and given[0] in _POLYHEDRAL)

    def _by_rule(self, native: Any, tensors: list[torch.Tensor], args: Args, kwargs: Kwargs) -> Any:
        parts = native if isinstance(native, tuple) else (native,)
        results = list(filter(_is_floating, parts))
        if not results or not self.table.body or _share_memory(results, tensors):
            return self.f(*args, **kwargs)
        operands = self._operands(results[0].dtype.to_real(), tensors, args, kwargs)
        try:
            ours = wrap(self.f)(*operands[0], **operands[1], **self.options)
        except NoRuleError:
            return self.f(*args, **kwargs)
        if parts is not native:
            # Ours may be a constant, as for an empty tensor, where torch still has a graph.
            is_needed = is_tracked(ours) or self.name in _OUR_VALUES
            return self._joined(native, ours) if is_needed else self.f(*args, **kwargs)
        return type(native)([self._joined(*pair) for pair in zip(parts, ours, strict=True)])

    def _operands(
        self, precision: torch.dtype, tensors: list[torch.Tensor], args: Args, kwargs: Kwargs
    ) -> tuple[Args, Kwargs]:
        is_cast = private.any_autocast_enabled()
        are_saved = self.name in _SAVE_ARGUMENTS and all(x.requires_grad for x in tensors)
        may_share = are_saved and self.is_optional and not private.is_transformed()

        def operand(x: torch.Tensor) -> torch.Tensor:
            if is_cast and x.is_floating_point() and x.dtype.itemsize < precision.itemsize:
                return x.to(precision)
            return x if may_share else x.clone()

        return _respelled(*map_leaves(operand, (args, kwargs), _is_tensor))

    def _joined(self, native: torch.Tensor, ours: torch.Tensor) -> torch.Tensor:
        if self.name in _OUR_VALUES:
            native = _in_layout_of(native, ours)
        return (
            with_derivative_of(native, ours)
            if _is_floating(native) and is_tracked(ours)
            else native
        )


def _share_memory(results: Sequence[torch.Tensor], tensors: Sequence[torch.Tensor]) -> bool:
    """Whether a result shares memory with an argument.

    Such a view must stay native, since only torch can follow a change in place to either side.
    """
    for y in map(debug_unwrap, results):
        for x in map(debug_unwrap, tensors):
            if not private.is_legacy_batched(x) and private.is_alias_of(y, x):
                return True
    return False

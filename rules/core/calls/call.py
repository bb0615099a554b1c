"""What an adapter sees: a function from a flat list of arrays to a flat list of arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from rules.backends import backend_of, floating, like, quiet
from rules.backends.arrays import LIBRARY, Array, F, Numeric
from rules.core.calls.transposition import transposed
from rules.core.dispatch import debugging
from rules.core.dispatch.registry import method_for, option_error, run_frule, unprojected_rrule
from rules.core.dispatch.resolutions import Resolution
from rules.core.dispatch.tables import Declined, Table
from rules.core.values import masks
from rules.core.values.arguments import describe, is_floating, is_framework_array
from rules.core.values.nesting import is_wanted, nest, spread, unnest
from rules.core.values.pullbacks import UnaryPullback, check_count, fit, fitted_cotangent
from rules.core.values.purity import attributes, recorded, require_same
from rules.core.values.spaces import has_declared_space, space_of
from rules.core.values.tangents import NoTangent, Thunk, is_zero
from rules.core.values.trees import ArrayFree, Node, Slot, flatten, is_atom, rebuild

Flags = Sequence[bool]

SLOTS = [Slot(k) for k in range(16)]
"""Ready-made slots for the fast path, which serves only calls of at most 16 arguments."""


def _dict_keys(skeleton: Any) -> list[Any]:
    if type(skeleton) is not Node:
        return []
    own = [*skeleton.layout.keys] if issubclass(skeleton.layout.cls, dict) else []
    return own + [key for child in skeleton.children for key in _dict_keys(child)]


class Call(ArrayFree):
    """One call of a primitive, minus its arrays. In every list of tangents, None is zero.

    A mode that has no rule is the transpose of the other. `output` is the skeleton of the result,
    and is known once any method has run the function. Likewise `rrule` notes the tangent spaces
    for `pull`, so every run of one call must be given arrays of the same shapes and dtypes.
    """

    __slots__ = (
        *("args", "found", "is_foreign", "is_output", "kernel", "kwargs", "live", "masked"),
        *("output", "output_space", "projections", "spaces", "table", "watch"),
    )
    keeps_work = False
    """Whether a pullback is `(arrays, recorded(outputs), token)`, and so holds only arrays. The
    token is an array of integers, which stands for work that the rule keeps elsewhere."""

    def __init__(
        self,
        table: Table,
        kernel: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        is_output: Callable[[Any], bool] = is_framework_array,
        found: Resolution | None = None,
    ) -> None:
        self.table = table
        self.kernel = kernel
        self.args = args
        self.kwargs = kwargs
        self.is_output = is_output
        self.found = found
        """The `Resolution`, if its rrule can be called directly on the arguments.

        It cannot be if an array is a setting, or has to be unwrapped.
        """
        self.is_foreign = table.is_user_code
        """Whether the kernel runs a user's code, which may read or change anything."""
        self.watch = debugging.LOCAL.watch
        self.masked = masks.LOCAL.masked
        self.live: bool | None = True
        """Whether the rules take zeros as live, and not as masks. None keeps the current state."""

    def arguments(self, arrays: Sequence[Array]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments, with these arrays in their places."""
        kwargs = self.kwargs and {k: rebuild(v, arrays) for k, v in self.kwargs.items()}
        return tuple([rebuild(a, arrays) for a in self.args]), kwargs

    def _outputs(self, y: Any, arrays: Sequence[Array]) -> list[Array]:
        """The arrays in the result `y`, whose skeleton is stored in `output`.

        Floating numbers and NumPy arrays are converted, so that the framework can follow them.
        """
        outputs: list[Array] = []
        skeleton = flatten(y, outputs, self._is_placed)
        if type(skeleton) is Node and self._is_reordered(skeleton):
            outputs = self.in_order(skeleton, outputs)
        else:
            self.output = skeleton
        return [x if self.is_output(x) else self._placed(x, arrays) for x in outputs]

    def _is_reordered(self, skeleton: Any) -> bool:
        """Whether an earlier run built a dict in another order, as a kernel and a rule may."""
        return hasattr(self, "output") and _dict_keys(skeleton) != _dict_keys(self.output)

    def in_order(self, skeleton: Any, leaves: list[Any]) -> list[Any]:
        """The `leaves` of a result with this skeleton, in the order of the outputs."""
        if not self._is_reordered(skeleton):
            return leaves
        return spread([self.output], [nest(skeleton, leaves)], [True] * len(leaves))

    def _is_placed(self, value: Any) -> bool:
        if self.is_output(value):
            return True
        if self.table.is_constant:
            return False
        if is_atom(value) and attributes(value):
            raise TypeError(
                f"{self.table.name}: the result hides an array in an object of type "
                f"{describe(value)}, which no rule can reach. Return a tuple, a list, a dict or a "
                "dataclass."
            )
        return is_floating(value)

    def _placed(self, y: Numeric, arrays: Sequence[Array]) -> Array:
        backend = backend_of(*arrays)
        if hasattr(y, "dtype"):
            return backend.from_numpy(np.asarray(y), backend.device(*arrays))
        return like(y, floating(next(filter(is_floating, arrays), arrays[0])))

    def _refuse_settings(self, moving: Flags) -> None:
        """Raise if an array that `moving` flags as differentiated is part of a setting."""
        for name, skeleton in self.kwargs.items():
            if is_wanted(skeleton, moving) and name not in self.table.parameters.known:
                raise TypeError(
                    f"{self.table.name}: the keyword-only argument {name!r} is being "
                    "differentiated, but only positional parameters have derivatives"
                )
        for i in self.table.parameters.options if self.table.has_methods else ():
            if i < len(self.args) and is_wanted(self.args[i], moving):
                raise option_error(self.table, i)

    def settings(self, count: int) -> list[bool]:
        """Which of the arrays are in keyword-only arguments or in options."""
        options = self.table.parameters.options if self.table.has_methods else ()
        fixed = [*self.kwargs.values(), *[a for i, a in enumerate(self.args) if i in options]]
        return [
            any(is_wanted(s, [i == k for i in range(count)]) for s in fixed) for k in range(count)
        ]

    def _has_only(self, mode: str, args: tuple[Any, ...]) -> bool:
        table, other = self.table, "frule" if mode == "rrule" else "rrule"
        complete = table.complete(args)
        return not table.find(other, complete) and bool(table.find(mode, complete))

    def _require_other(self, mode: str, error: Declined, args: tuple[Any, ...]) -> None:
        """Raise `error` unless it is this function's, and a rule in `mode` is left to transpose."""
        table = self.table
        if error.function is not table.function or not table.find(mode, table.complete(args)):
            raise error

    def _as_watched(self, run: F) -> F:
        """`run`, under the `debug` and `masked` states that held when the call was made.

        They must be restored because a rule may run later, and on another thread.
        """
        if self.watch is not debugging.LOCAL.watch:
            run = debugging.watching(self.watch)(run)
        return self._as_masked(run)

    def _as_masked(self, run: F) -> F:
        return cast(F, functools.partial(masks.run_as, self.masked, self.live, run))

    def _evaluated(self, f: Callable[..., Any], arrays: Sequence[Array]) -> list[Array]:
        args, kwargs = self.arguments(arrays)
        y = masks.run_as(self.masked, None, functools.partial(f, *args, **kwargs))
        return self._outputs(y, arrays)

    def through_rules(self, arrays: Sequence[Array]) -> list[Array]:
        """The outputs, such that differentiating them uses the rules again."""
        return self._evaluated(self.table.function, arrays)

    def _deferred(self, arrays: Sequence[Array]) -> tuple[list[Array], Any]:
        """The result of `rrule` for a function that has only an frule, which `pull` transposes.

        In place of a pullback it keeps the arrays. For a user's code it also keeps copies of the
        outputs, to check that the later run gives the same.
        """
        outputs = self.through_rules(arrays)
        return outputs, (list(arrays), recorded(outputs) if self.is_foreign else [])

    def primal(self, arrays: Sequence[Array]) -> list[Array]:
        """The outputs."""
        return self._evaluated(self.kernel, arrays)

    def rrule(self, arrays: Sequence[Array], is_eager: bool = False) -> tuple[list[Array], Any]:
        """The outputs, and a pullback to hand to `pull`.

        `is_eager` is the adapter's word that the arrays are on the CPU, and that nothing is
        differentiating this run. Some rules then take less time.
        """
        args, projections = [*self.args], []
        for i, skeleton in enumerate(args):
            if type(skeleton) is Slot:
                args[i] = arrays[skeleton.index]
            elif type(skeleton) is Node:
                args[i] = rebuild(skeleton, arrays)
                if has_declared_space(skeleton):
                    projections.append((i + 1, space_of(args[i])))
        try:
            if found := self.found:
                if is_eager and found.eager_rrule:
                    y, pullback = found.eager_rrule(*args, *found.defaults, **self.kwargs)
                else:
                    rule: Any = found.rrule
                    rule = functools.partial(rule, **self.kwargs) if self.kwargs else rule
                    y, pullback = masks.run_as(self.masked, self.live, rule, *args, *found.defaults)
            elif self._has_only("frule", (*args,)):
                return self._deferred(arrays)
            else:
                kwargs = {name: rebuild(skeleton, arrays) for name, skeleton in self.kwargs.items()}
                y, pullback = self._as_watched(unprojected_rrule)(self.table, (*args,), kwargs)
        except Declined as error:
            self._require_other("frule", error, (*args,))
            return self._deferred(arrays)
        if type(pullback) is not UnaryPullback:
            self.spaces, self.projections = [*map(space_of, arrays)], projections
        if found and (type(y) is type(arrays[0]) or LIBRARY[type(y)] == LIBRARY[type(arrays[0])]):
            # The framework itself sees to it that the cotangent of one array fits.
            self.output, self.output_space = SLOTS[0], None
            return [y], pullback
        self.output_space = space_of(y)
        return self._outputs(y, arrays), pullback

    def pull(self, pullback: Any, cotangents: Sequence[Any], wanted: Flags) -> list[Any]:
        """The cotangents of the arrays that are `wanted`."""
        if type(pullback) is UnaryPullback:
            return [masks.run_as(self.masked, self.live, pullback, cotangents[0])]
        if type(pullback) is tuple or self.output_space is not None:
            return self.pull_lazily(pullback, cotangents)(wanted)
        return masks.run_as(self.masked, self.live, self._pull, pullback, cotangents, wanted)

    def _pull(self, pullback: Any, cotangents: Sequence[Any], wanted: Flags) -> list[Any]:
        return self._flattened(self._run_pullback(pullback, cotangents), wanted)

    def pull_lazily(self, pullback: Any, cotangents: Sequence[Any]) -> Callable[[Flags], list[Any]]:
        """`pull` as a function of what is wanted, whose calls share one run of the pullback."""
        if type(pullback) is tuple:
            return self._as_masked(functools.partial(self._pull_by_frule, pullback, cotangents))
        bars = self._as_masked(_run_quietly)(self, pullback, cotangents)

        def pull(wanted: Flags) -> list[Any]:
            self._refuse_settings(wanted)
            return _flatten_quietly(self, bars, wanted)

        return self._as_masked(pull)

    def _run_pullback(self, pullback: Any, cotangents: Sequence[Any]) -> Sequence[Any]:
        """The function's own cotangent and one per argument, or none at all if they are zero."""
        if self.output_space is None:
            if (y_bar := cotangents[0]) is None:
                return ()
        elif not self.output_space.holds(y_bar := nest(self.output, cotangents)):
            y_bar = fit(self.table.name, "cotangent", self.output_space.accept, y_bar)
            if is_zero(y_bar):
                return ()
        bars = pullback(y_bar)
        if type(bars) is not tuple or len(bars) <= len(self.args):
            check_count(self.table.name, bars, len(self.args))
        for i, space in self.projections:
            bars = (*bars[:i], space.reduce_lazily(bars[i]), *bars[i + 1 :])
        return bars

    def unpacked(self, bars: Sequence[Any], wanted: Flags) -> list[Any]:
        """The part of a pullback's result that belongs to each array, which may be a thunk."""
        flat: list[Any] = [None] * len(wanted)
        for skeleton, bar in zip(self.args, bars[1:]):
            if type(skeleton) is Slot:
                flat[skeleton.index] = bar
            elif type(skeleton) is Node and (all(wanted) or is_wanted(skeleton, wanted)):
                unpack = functools.partial(unnest, skeleton, wanted=wanted, flat=flat)
                fit(self.table.name, "result of the pullback", unpack, bar)
        return flat

    def _flattened(self, bars: Sequence[Any], wanted: Flags) -> list[Any]:
        """The cotangent of each array that is wanted, fitted to its space. No other is computed."""
        flat = self.unpacked(bars, wanted)
        for k, bar in enumerate(flat):
            if bar is None or not wanted[k]:
                flat[k] = None
            elif type(bar) is Thunk or not self.spaces[k].holds(bar):
                flat[k] = fitted_cotangent(self.table.name, self.spaces[k], bar)
        return flat

    def _pull_by_frule(self, kept: Any, cotangents: Any, wanted: Flags) -> list[Any]:
        arrays, before = kept
        self._refuse_settings(wanted)
        # Under a trace this directly follows the call, so the check would only slow the compiled
        # program.
        if before and not any(backend_of(x).is_tracked(x) for x in arrays):
            require_same(self.table.name, self.primal(arrays), before)
        push = functools.partial(self._push_unprojected, arrays, cotangents)
        return transposed(self.table.name, "rrule", push, arrays, wanted, cotangents)

    def push(self, arrays: Sequence[Array], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The outputs and their tangents."""
        moving = [t is not None for t in tangents]
        self._refuse_settings(moving)
        args, kwargs = self.arguments(arrays)
        if self._has_only("rrule", args):
            return self._push_by_rrule(arrays, tangents)
        dots = (NoTangent(), *[nest(skeleton, tangents) for skeleton in self.args])
        try:
            y, y_dot = self._as_watched(run_frule)(self.table, dots, args, kwargs)
        except Declined as error:
            self._require_other("rrule", error, args)
            return self._push_by_rrule(arrays, tangents)
        outputs = self._outputs(y, arrays)
        return outputs, spread([self.output], [y_dot], [True] * len(outputs))

    def _push_by_rrule(self, arrays: Any, tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        outputs, pullback = self.rrule(arrays)
        if type(pullback) is tuple:
            raise self.table.declined("rule", self.arguments(arrays)[0])
        moving = [t is not None for t in tangents]

        def pull(cotangents: Sequence[Any]) -> list[Any]:
            return spread(self.args, pullback(nest(self.output, cotangents))[1:], moving)

        live = [is_floating(y) for y in outputs]
        transpose = self._as_masked(transposed)
        return outputs, transpose(self.table.name, "frule", pull, outputs, live, tangents)

    def _push_unprojected(self, arrays: Any, cotangents: Any, tangents: Sequence[Any]) -> list[Any]:
        args, kwargs = self.arguments(arrays)
        args, dots = self.table.complete(args), [nest(s, tangents) for s in self.args]
        dots += [NoTangent()] * (len(args) - len(dots))
        _, y_dot = method_for(self.table, "frule", args)((NoTangent(), *dots), *args, **kwargs)
        return spread([self.output], [y_dot], [c is not None for c in cotangents])


_run_quietly, _flatten_quietly = quiet(Call._run_pullback), quiet(Call._flattened)

"""One function of a mirror: JAX's own until it is differentiated, and then our rule.

It is a bare `custom_jvp` around JAX's function, so whatever JAX can do with that function short of
differentiating it, such as transposing it in a linear argument, it can do with this one.
"""

import functools
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adapters.jax.kernels import Arrays, coerce, is_traced
from adapters.jax.opaque_call import opaque_call
from rules.adapting import Array, ArrayFree, NoRuleError, Table, masks, replace, wrap
from rules.backends.jax.private import SymbolicZero, Tracer, convert_element_type_p


def _is_leaf(x: Any) -> bool:
    return not isinstance(x, (tuple, list, dict))


def _is_inexact(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.inexact)


def _is_unusual(x: Any) -> bool:
    """Whether this is an array for which no rule is written, or may hide a tracer."""
    if isinstance(x, (jax.Array, np.ndarray)):
        is_symbolic = not all(isinstance(n, int) for n in x.shape)
        return is_symbolic or (_is_inexact(x) and x.dtype.itemsize < 2)
    return hasattr(x, "__jax_array__")


def _as_jax_reads(x: Any) -> Any:
    """A floating NumPy array as JAX's own function would read it, perhaps in single precision.

    Scalars and integer arrays are left alone, since they may be settings.
    """
    return jnp.asarray(x) if isinstance(x, np.ndarray) and x.ndim and _is_inexact(x) else x


def _typed_as(y: Array, model: Any) -> Array:
    if (y.dtype, y.weak_type) == (model.dtype, model.weak_type):
        return y
    options = {"new_dtype": model.dtype, "weak_type": model.weak_type, "sharding": None}
    return convert_element_type_p.bind(y, **options)


class MirroredCall(ArrayFree):
    """What a mirror has in place of one of JAX's functions.

    A call that is differentiated takes its derivative from our rule. It takes its value from JAX's
    function, unless `gives_values` is set or a rule is registered for the function itself.
    """

    def __init__(self, table: Table, path: str, gives_values: bool, stays_native: Any) -> None:
        functools.update_wrapper(self, table.function, updated=())
        self._table, self._path, self._gives_values = table, path, gives_values
        self._stays_native = stays_native

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, tree = jax.tree.flatten((args, kwargs), _is_leaf)
        tracers = [x for x in leaves if isinstance(x, Tracer)]
        if (
            not any(map(_is_inexact, tracers))
            or any(map(_is_unusual, leaves))
            or self._stays_native(self._table, args, kwargs)
        ):
            return self._table.function(*args, **kwargs)
        call = _Call(self._table, self._gives_values, leaves, tree)
        return call.result(call.differentiable(*tracers))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._table.function, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._path,)

    def __repr__(self) -> str:
        return f"<function {self._path.replace(':', '.')}>"


class _Call:
    """A call as a function from its tracers to the arrays of its result."""

    def __init__(self, table: Table, gives_values: bool, leaves: list[Any], tree: Any) -> None:
        self.table, self.gives_values, self.tree = table, gives_values or table.has_methods, tree
        self.inputs = [i for i, x in enumerate(leaves) if isinstance(x, Tracer)]
        self.masked = masks.LOCAL.masked
        # The rule may run long after the call, when a NumPy array has changed.
        kept = [x.copy() if isinstance(x, np.ndarray) else x for x in leaves]
        self.constants = replace(kept, self.inputs, [None] * len(self.inputs))
        self.differentiable = jax.custom_jvp(lambda *xs: self.native(*xs))
        self.differentiable.defjvp(self.jvp, symbolic_zeros=True)

    def arguments(self, xs: Arrays) -> Any:
        return self.tree.unflatten(replace(self.constants, self.inputs, coerce(xs)))

    def native(self, *xs: Array) -> Arrays:
        args, kwargs = self.arguments(xs)
        leaves, self.result_tree = jax.tree.flatten(self.table.function(*args, **kwargs))
        self.outputs = [i for i, y in enumerate(leaves) if isinstance(y, jax.Array)]
        self.settings = replace(leaves, self.outputs, [None] * len(self.outputs))
        return [leaves[i] for i in self.outputs]

    def result(self, ys: Arrays) -> Any:
        return self.result_tree.unflatten(replace(self.settings, self.outputs, ys))

    def by_rule(self, models: Sequence[Any], *xs: Array) -> Arrays:
        table, (args, kwargs) = self.table, jax.tree.map(_as_jax_reads, self.arguments(xs))
        if not (table.body or table.answers(table.bind(args, kwargs)[0])):
            raise table.no_rule("rrule", args)
        leaves = jax.tree.leaves(
            masks.run_as(self.masked, None, lambda: wrap(table.function)(*args, **kwargs))
        )
        return [*map(_typed_as, coerce([leaves[i] for i in self.outputs]), models)]

    def jvp(self, xs: Arrays, dots: Arrays) -> tuple[Arrays, Arrays]:
        # JAX's function is traced first, so that bad input gets its error.
        body = jax.make_jaxpr(lambda *xs: self.native(*xs))(*xs)
        try:
            ys, y_dots = _jvp(functools.partial(self.by_rule, body.out_avals), xs, dots)
        except NoRuleError:
            return _jvp(self.native, xs, dots)
        if self.gives_values:
            return ys, y_dots
        if is_traced(xs):
            return opaque_call(body, self.native, self.differentiable, xs), y_dots
        return self.native(*xs), y_dots


def _jvp(f: Callable[..., Arrays], xs: Arrays, dots: Arrays) -> tuple[Arrays, Arrays]:
    live = [i for i, x in enumerate(xs) if _is_inexact(x) and type(dots[i]) is not SymbolicZero]
    return jax.jvp(
        lambda *moved: f(*replace(xs, live, moved)), [xs[i] for i in live], [dots[i] for i in live]
    )

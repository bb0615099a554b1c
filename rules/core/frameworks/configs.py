"""`RuleConfig`, by which a rule asks the framework that is running it for other derivatives."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import backend_of, detach, library_of, like, namespace
from rules.backends.arrays import Array
from rules.core.frameworks.adapters import ADAPTERS, TRACED
from rules.core.values.arguments import inspect_arguments, is_floating, is_framework_array
from rules.core.values.nesting import nest, replace, spread
from rules.core.values.purity import hidden_error
from rules.core.values.spaces import space_of
from rules.core.values.tangents import Forward, NoTangent, Reverse, Thunk, ZeroTangent
from rules.core.values.trees import ArrayFree, atoms, flatten, rebuild

Arrays = Sequence[Array]
Flat = Callable[[Arrays], Arrays]
WithAux = Callable[[Arrays], tuple[Arrays, Arrays]]


class RuleConfig(ArrayFree):
    """What differentiates, for a rule that hands it to `rrule_via_ad` or `frule_via_ad`.

    An adapter defines `vjp`, and may define `jvp`. Both work on a function from a list of floating
    arrays to another, and on dense tangents in our complex convention.
    """

    def vjp(self, f: Flat, arrays: Arrays) -> tuple[Arrays, Flat]:
        """`f(arrays)`, and the function from cotangents of those to cotangents of `arrays`."""
        raise NotImplementedError(f"{type(self).__name__} has no reverse mode")

    def vjp_with_aux(self, f: WithAux, arrays: Arrays) -> tuple[Arrays, Flat, Arrays]:
        """As `vjp`, where `f` returns a second list of arrays, which get no cotangents."""
        aux: list[Array] = []
        places: list[int] = []

        def joined(arrays: Arrays) -> Arrays:
            ys, aux[:] = f(arrays)
            places[:] = [i for i, x in enumerate(aux) if self.follows(x)]
            return [*[aux[i] for i in places], *ys]

        outputs, pull = self.vjp(joined, arrays)
        extras, ys = outputs[: len(places)], outputs[len(places) :]
        zeros = [*map(self.no_cotangent, extras)]
        return ys, lambda bars: pull([*zeros, *bars]), replace(aux, places, extras)

    def no_cotangent(self, y: Array) -> Any:
        """What the pullback of `vjp` takes for a result that is not used."""
        return namespace(y).zeros_like(y)

    def jvp(self, f: Flat, arrays: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        """`f(arrays)`, and their tangents."""
        outputs, pull = self.vjp(f, arrays)
        return outputs, self.vjp(pull, ones_like(outputs))[1](tangents)

    def constant(self, f: Flat) -> Flat:
        """`f`, with no derivative in its results, whatever it reads."""
        return lambda arrays: [*map(detach, f(arrays))]

    def closed(self, name: str, f: Flat, arrays: Arrays) -> tuple[Flat, Arrays, Arrays]:
        """Find the arrays with derivatives that `f` reads beside its constant arguments.

        It returns `f` as a function of its arguments and then those, the arrays, and `f(arrays)`.
        """
        outputs = f(arrays)
        if any(backend_of(y).is_tracked(y) for y in outputs):
            raise hidden_error(name)
        return f, [], outputs

    def stacked(self, f: Callable[[Array], Arrays], rows: Array) -> Arrays:
        """The results of `f` for each of the rows, stacked."""
        return [namespace(*parts).stack(parts) for parts in zip(*map(f, rows))]

    def follows(self, value: Any) -> bool:
        """Whether a result may depend on what is being differentiated."""
        return is_framework_array(value) and is_floating(value)

    def can_raise(self, flags: Array) -> bool:
        """Whether a check of these flags can be an error. If not, a failure is NaN."""
        return True

    def followed(self, name: str, kernel: Callable[[], Any], arrays: Arrays) -> Any:
        """`kernel()`, whose derivative in `arrays` raises if the framework cannot follow it."""
        return kernel()

    def sealed(self) -> contextlib.AbstractContextManager[Any]:
        """A context in which taking a differentiated value out of the framework raises."""
        return contextlib.nullcontext()


def ones_like(values: Sequence[Any]) -> list[Array]:
    """Arrays of ones, as the point at which to differentiate a linear map.

    Zeros would not do, since there a guard against 0 × inf could hide the map's slope.
    """
    return [namespace(y).ones_like(y) for y in values]


def config_for(name: str, values: Sequence[Any]) -> RuleConfig:
    """The `RuleConfig` of the library of the arrays in `values`. For NumPy it is the tracer's."""
    library = inspect_arguments(name, values)[0].library if values else "numpy"
    library = TRACED if library == "numpy" else library
    if not hasattr(ADAPTERS[library], "config"):
        raise NotImplementedError(f"{name}: the adapter for {library} has no RuleConfig")
    return ADAPTERS[library].config


def followed(name: str, kernel: Callable[[], Any], values: Any) -> Any:
    """`kernel()`, which the framework of the arrays in `values` differentiates without a rule."""
    arrays = [*filter(is_framework_array, atoms(values))]
    config = getattr(ADAPTERS[library_of(arrays)], "config", None) if arrays else None
    return config.followed(name, kernel, arrays) if config else kernel()


class _Problem:
    """`f(*args)` as a function of some of the floating leaves of `args`."""

    def __init__(self, config: Any, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        if not isinstance(config, RuleConfig):
            raise TypeError(f"expected a RuleConfig first, not a {type(config).__name__}")
        self.config, self.kwargs, self.leaves = config, kwargs, list[Any]()
        # A callable dataclass is differentiated like an argument.
        self.skeletons = [flatten(a, self.leaves, is_floating) for a in (f, *args)]
        self.own = [i for i, x in enumerate(self.leaves) if config.follows(x)]

    def point(self, moving: Sequence[int]) -> list[Array]:
        """The leaves at the positions `moving`, converted to the framework's arrays if need be."""
        if not self.own:
            raise TypeError("calling back into AD needs a floating array of the config's library")
        model = self.leaves[self.own[0]]
        return [self.leaves[i] if i in self.own else like(self.leaves[i], model) for i in moving]

    def run(self, moving: Sequence[int], arrays: Arrays) -> Arrays:
        leaves, outputs = replace(self.leaves, moving, arrays), list[Array]()
        f, *args = [rebuild(skeleton, leaves) for skeleton in self.skeletons]
        self.output = flatten(f(*args, **self.kwargs), outputs, self.config.follows)
        return outputs

    def vjp(self, moving: Sequence[int]) -> tuple[Arrays, Flat]:
        return self.config.vjp(functools.partial(self.run, moving), self.point(moving))


class _Pullback:
    """The pullback of `rrule_via_ad`.

    It is a class and not a closure because torch's adapter takes closures apart, and must not do
    that to the framework's own pullback, which this holds.
    """

    def __init__(self, problem: _Problem) -> None:
        self.problem = problem
        self.outputs, self.pull = problem.vjp(problem.own)
        self.y = rebuild(problem.output, self.outputs)

    def __call__(self, y_bar: Any, *, lazy: bool = False) -> tuple[Any, ...]:
        p, count = self.problem, len(self.outputs)
        flat = spread([p.output], [space_of(self.y).accept(y_bar)], [True] * count)
        dense = [namespace(y).zeros_like(y) if c is None else c for c, y in zip(flat, self.outputs)]

        def alone(i: int) -> Array:
            return p.vjp([i])[1](dense)[0]

        bars: list[Any] = [Thunk(functools.partial(alone, i)) for i in range(len(p.leaves))]
        bars = replace(bars, p.own, self.pull(dense)) if count else [None] * len(bars)
        spaces = [space_of(rebuild(skeleton, p.leaves)) for skeleton in p.skeletons]
        nested = [nest(skeleton, bars) for skeleton in p.skeletons]
        if type(nested[0]) is ZeroTangent:
            nested[0] = NoTangent()
        return tuple(s.reduce_lazily(b) if lazy else s.reduce(b) for s, b in zip(spaces, nested))


def rrule_via_ad(
    config: RuleConfig, f: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Reverse:
    """What `rrule(f, *args, **kwargs)` would return, for any `f` that `config` differentiates."""
    pullback = _Pullback(_Problem(config, f, args, kwargs))
    return pullback.y, pullback


def frule_via_ad(
    config: RuleConfig, dots: Sequence[Any], f: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Forward:
    """What `frule(dots, f, *args, **kwargs)` would return, for any `f` that `config` can follow."""
    if len(dots) != len(args) + 1:
        raise TypeError(f"frule_via_ad: expected {len(args) + 1} tangents, not {len(dots)}")
    p = _Problem(config, f, args, kwargs)
    dots = [space_of(a).accept(dot) for a, dot in zip((f, *args), dots)]
    flat = spread(p.skeletons, dots, [True] * len(p.leaves))
    moving = [i for i, dot in enumerate(flat) if dot is not None]
    if not moving:
        y = f(*args, **kwargs)
        return y, space_of(y).zero()
    point = p.point(moving)
    tangents = [space_of(x).accept(flat[i]) for i, x in zip(moving, point)]
    outputs, y_dots = config.jvp(functools.partial(p.run, moving), point, tangents)
    return rebuild(p.output, outputs), nest(p.output, y_dots)

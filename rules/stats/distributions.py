"""What all distributions of one variable share: location, scale, support and invalid parameters.

A subclass gives formulas for the standard distribution. They get only valid shapes, and points
inside the support. Every other entry is replaced before a formula sees it, and filled in
afterwards, so that it adds 0 to a gradient and not NaN.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar

from rules import base
from rules._internal import lookup
from rules.authoring import Array, Numeric, common_shape, composite, detach, narrowed, scalar_if_0d
from rules.special.evaluation import is_single
from rules.stats.arguments import all_set, bound, finite, floats, nan_unless, numerics, only

_OUTSIDE = {
    "cdf": (0.0, 1.0),
    "sf": (1.0, 0.0),
    "logcdf": (-math.inf, 0.0),
    "logsf": (0.0, -math.inf),
    **dict.fromkeys(["pdf", "pmf"], (0.0, 0.0)),
    **dict.fromkeys(["logpdf", "logpmf"], (-math.inf, -math.inf)),
}
"""Each method's value below the support and above it."""

_BY_NAME: dict[str, "Univariate"] = {}


class Distribution:
    """A family of distributions. It is pickled by its name in `rules.stats`."""

    methods: ClassVar[tuple[str, ...]]
    parameters: dict[str, Any]
    """Their defaults, with `...` for one that is required."""

    def __init__(self, name: str) -> None:
        self.name, self.__module__ = name, "rules.stats"

    def __call__(self, *args: Any, **kwargs: Any) -> "Frozen":
        """The distribution with these parameters, whose methods take only the point."""
        return Frozen(self, bound(self.name, self.parameters, args, kwargs))

    def __reduce__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"rules.stats.{self.name}"


class Frozen:
    """A distribution with its parameters."""

    def __init__(self, dist: Distribution, args: list[Any]) -> None:
        self.dist, self.args = dist, tuple(args)

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_") or method not in self.dist.methods:
            raise AttributeError(f"a frozen distribution of rules.stats has no {method!r}")
        parameters = dict(zip(self.dist.parameters, self.args))
        if method == "entropy":
            parameters.pop("allow_singular", None)
        return functools.partial(getattr(self.dist, method), **parameters)

    def __dir__(self) -> list[str]:
        return ["args", "dist", *self.dist.methods]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.dist, self.args

    def __repr__(self) -> str:
        return f"{self.dist!r}({', '.join(map(repr, self.args))})"


def formula(body: Callable[..., Numeric]) -> Callable[..., Numeric]:
    """A composite that serves several methods, so its errors have the name of the package."""
    function = composite(body)
    table: Any = lookup(function)
    table.name = "rules.stats"
    return function


@formula
def _evaluate(*values: Any, distribution: str, method: str) -> Numeric:
    name = f"{distribution}.{method}"
    args = numerics(name, *values)
    shape = common_shape(name, *[getattr(x, "shape", ()) for x in args])
    y = _BY_NAME[distribution]._evaluate(method, *floats(*args))
    if tuple(y.shape) != shape:
        y = 1 * base.broadcast_to(y, shape)
    return scalar_if_0d(narrowed(y, *args))


class Univariate(Distribution):
    """The methods that continuous and discrete distributions have in common."""

    _shapes: ClassVar[dict[str, float]] = {}
    """The names of the shape parameters, and values that can stand in for invalid ones."""
    _placement: ClassVar[dict[str, float]]

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.parameters = {**dict.fromkeys(self._shapes, ...), **self._placement}
        _BY_NAME[name] = self

    def _call(self, method: str, x: Any, args: Any, kwargs: Any) -> Numeric:
        parameters = bound(f"{self.name}.{method}", self.parameters, args, kwargs)
        return _evaluate(x, *parameters, distribution=self.name, method=method)

    def _evaluate(self, method: str, x: Array, *parameters: Array) -> Array:
        raise NotImplementedError

    def _valid(self, *shapes: Array) -> Array:
        return functools.reduce(operator.and_, [shape > 0 for shape in shapes])

    def _support(self, *shapes: Array) -> tuple[Numeric, Numeric]:
        return 0.0, math.inf

    def _replaced(self, keep: Array, shapes: Any) -> list[Array]:
        return [only(keep, x, other) for x, other in zip(shapes, self._shapes.values())]


def _filled(method: str, y: Array, inside: Array, below: Array) -> Array:
    if all_set(inside):
        return y
    low, high = _OUTSIDE[method]
    y = base.where(inside, y, high)
    return y if low == high else base.where(below, low, y)


class Continuous(Univariate):
    """The distribution of loc + scale z, where z has the standard one."""

    methods = ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
    _placement: ClassVar[dict[str, float]] = {"loc": 0, "scale": 1}

    def pdf(self, x: Any, *args: Any, **kwds: Any) -> Numeric:
        """The density at x. The shapes come next, and then `loc=0` and `scale=1`."""
        return self._call("pdf", x, args, kwds)

    def logpdf(self, x: Any, *args: Any, **kwds: Any) -> Numeric:
        """The logarithm of `pdf`."""
        return self._call("logpdf", x, args, kwds)

    def cdf(self, x: Any, *args: Any, **kwds: Any) -> Numeric:
        """The probability of x or less."""
        return self._call("cdf", x, args, kwds)

    def logcdf(self, x: Any, *args: Any, **kwds: Any) -> Numeric:
        """The logarithm of `cdf`, which stays finite where that underflows."""
        return self._call("logcdf", x, args, kwds)

    def sf(self, x: Any, *args: Any, **kwds: Any) -> Numeric:
        """1 - `cdf`, accurate in the upper tail."""
        return self._call("sf", x, args, kwds)

    def logsf(self, x: Any, *args: Any, **kwds: Any) -> Numeric:
        """The logarithm of `sf`, which stays finite where that underflows."""
        return self._call("logsf", x, args, kwds)

    def ppf(self, q: Any, *args: Any, **kwds: Any) -> Numeric:
        """The inverse of `cdf`. Its slope in q is NaN at 0 and 1."""
        return self._call("ppf", q, args, kwds)

    def isf(self, q: Any, *args: Any, **kwds: Any) -> Numeric:
        """The inverse of `sf`. Its slope in q is NaN at 0 and 1."""
        return self._call("isf", q, args, kwds)

    def _powers(self, *shapes: Array) -> tuple[Numeric | None, Numeric | None]:
        """For each end, c if the density there goes as the c-th power of the distance.

        None says that it vanishes faster.
        """
        return None, None

    def _interior(self, *shapes: Array) -> Numeric:
        return 0.5

    def _logpdf(self, z: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def _tail(self, z: Array, *shapes: Any, **options: Any) -> Array:
        """The probability below z, or with `upper` that above it. With `log`, its logarithm."""
        raise NotImplementedError

    def _quantile(self, q: Array, *shapes: Any, **options: Any) -> Array:
        """The inverse of `_tail`, with its option `upper`."""
        raise NotImplementedError

    def _evaluate(self, method: str, x: Array, *parameters: Array) -> Array:
        *shapes, loc, scale = parameters
        valid = scale > 0
        scale = only(valid, scale, 1)
        if shapes:
            has_shape = self._valid(*shapes)
            valid, shapes = valid & has_shape, self._replaced(has_shape, shapes)
        if method in ("ppf", "isf"):
            y = self._inverse(x, shapes, loc, scale, upper=method == "isf")
            return nan_unless(valid & (x >= 0) & (x <= 1) & (loc == loc), y, x, *parameters)
        z = (detach(x) - detach(loc)) / detach(scale)
        low, high = self._support(*shapes)
        inside, is_density = (z > low) & (z < high), method.endswith("pdf")
        poles = []
        if is_density:
            for end, power in zip((low, high), self._powers(*shapes)):
                if power is not None:
                    at_end = (z == end) & finite(z)
                    inside = inside | (at_end & (power == 0))
                    poles.append(at_end & (power < 0))
        point = only(inside, x - loc, 0) / scale
        if not all_set(inside):
            point = base.where(inside, point, self._interior(*shapes))
        if is_density:
            y = self._logpdf(point, *shapes) - base.log(scale)
        else:
            y = self._tail(point, *shapes, upper="sf" in method, log="log" in method)
        if method == "pdf":
            # Far below underflow the logarithm's slope may overflow, and 0 times that is NaN.
            if not all_set(alive := ~(y < (-200 if is_single(y) else -1500))):
                point = base.where(alive, point, self._interior(*shapes))
                y = self._logpdf(point, *shapes) - base.log(scale)
            y = base.exp(only(alive, y, -math.inf))
        y = _filled(method, y, inside, z <= low)
        for pole in poles:
            y = only(~pole, y, math.inf)
        return nan_unless(valid & (z == z), y, x, *parameters)

    def _inverse(self, q: Array, shapes: Any, loc: Array, scale: Array, upper: bool) -> Array:
        inside = (q > 0) & (q < 1)
        z = self._quantile(only(inside, q, 0.5), *shapes, upper=upper)
        if not all_set(inside):
            low, high = self._support(*shapes)
            z = base.where(inside, z, low)
            z = base.where(q == (0 if upper else 1), high, z)
            # This adds 0 with the slope NaN. The mask would give a slope of 0 in q, which is wrong.
            step = base.where(inside, 1, q - detach(q))
            z = z + (base.sqrt(step) - base.sqrt(step))
        bounded = finite(z)
        return only(bounded, only(bounded, z, 0) * scale + loc, detach(z) + detach(loc))


class Discrete(Univariate):
    """The distribution of loc + k, for a count k. Neither has a derivative."""

    methods = ("pmf", "logpmf", "cdf", "logcdf", "sf", "logsf")
    _placement: ClassVar[dict[str, float]] = {"loc": 0}

    def pmf(self, k: Any, *args: Any, **kwds: Any) -> Numeric:
        """The probability of k. The shapes come next, and then `loc=0`."""
        return self._call("pmf", k, args, kwds)

    def logpmf(self, k: Any, *args: Any, **kwds: Any) -> Numeric:
        """The logarithm of `pmf`."""
        return self._call("logpmf", k, args, kwds)

    def cdf(self, k: Any, *args: Any, **kwds: Any) -> Numeric:
        """The probability of k or less."""
        return self._call("cdf", k, args, kwds)

    def logcdf(self, k: Any, *args: Any, **kwds: Any) -> Numeric:
        """The logarithm of `cdf`, which stays finite where that underflows."""
        return self._call("logcdf", k, args, kwds)

    def sf(self, k: Any, *args: Any, **kwds: Any) -> Numeric:
        """The probability of more than k, accurate in the upper tail."""
        return self._call("sf", k, args, kwds)

    def logsf(self, k: Any, *args: Any, **kwds: Any) -> Numeric:
        """The logarithm of `sf`, which stays finite where that underflows."""
        return self._call("logsf", k, args, kwds)

    def _mass(self, k: Array, *shapes: Any, **options: Any) -> Array:
        """The probability of k. With `log`, its logarithm."""
        raise NotImplementedError

    def _tail(self, k: Array, *shapes: Any, **options: Any) -> Array:
        """The probability of k or less, or with `upper` of more. With `log`, its logarithm."""
        raise NotImplementedError

    def _evaluate(self, method: str, x: Array, *parameters: Array) -> Array:
        *shapes, loc = parameters
        valid, z = self._valid(*shapes), x - loc
        k, (low, high) = base.floor(z), self._support(*shapes)
        is_mass, log = method.endswith("pmf"), "log" in method
        inside = valid & (k >= low) & ((k <= high) & (k == z) & finite(k) if is_mass else k < high)
        point = only(inside, k, 0), *self._replaced(inside, shapes)
        if is_mass:
            y = self._mass(*point, log=log)
        else:
            y = self._tail(*point, upper="sf" in method, log=log)
        if method == "logcdf" and not all_set(k != 0):
            # The tail's curvature there is a difference of terms that may be far larger.
            y = base.where(k == 0, self._mass(0 * point[0], *point[1:], log=True), y)
        y = _filled(method, y, inside, k < low)
        return nan_unless(valid & (z == z), y, x, *parameters)

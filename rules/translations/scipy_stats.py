"""What the mirror of `scipy.stats` has in place of a distribution that `rules.stats` has too.

SciPy's methods convert their arguments to plain arrays, so a call with a tracer goes to ours.
Everything else goes to SciPy's own object.
"""

import functools
import pkgutil
from typing import Any

import numpy as np

from rules import base, linalg, stats
from rules.authoring import untraced
from rules.core.dispatch.tables import NoRuleError
from rules.core.tracing.mirrored_functions import first_tracer
from rules.stats.arguments import bound, numeric

_SETTINGS = ("seed", "maxpts", "abseps", "releps")
"""The options of a frozen distribution that bear on none of our methods."""


def _is_ours(args: Any, kwargs: Any) -> bool:
    values = (*args, *kwargs.values())
    return first_tracer(values) is not None or any(isinstance(x, linalg.Structure) for x in values)


def _double(name: str, value: Any) -> Any:
    """SciPy computes in double precision, whatever it is given."""
    x = numeric(name, value)
    return x if getattr(x, "dtype", None) == np.float64 else base.astype(x, np.float64)


def _multivariate_normal(theirs: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    name, point = f"multivariate_normal.{method}", {} if method == "entropy" else {"x": ...}
    *x, mean, cov, _ = bound(name, point | stats.multivariate_normal.parameters, args, kwargs)
    x, mean = [_double(name, v) for v in x], None if mean is None else _double(name, mean)
    if not isinstance(cov, linalg.Structure):
        cov = _double(name, 1 if cov is None else getattr(cov, "covariance", cov))
        # SciPy's tests of the shapes and the rank. A singular matrix raises, even if it is allowed.
        theirs(untraced(mean), untraced(cov))
        if np.ndim(untraced(cov)) == 2:  # SciPy reads the lower triangle.
            cov = base.where(np.tri(len(cov), dtype=np.bool), cov, linalg.matrix_transpose(cov))
    return getattr(stats.multivariate_normal, method)(*x, mean, cov)


def _by_rules(name: str, theirs: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    if name == "multivariate_normal":
        return _multivariate_normal(theirs, method, *args, **kwargs)
    double = functools.partial(_double, f"{name}.{method}")
    args, kwargs = tuple(map(double, args)), {key: double(x) for key, x in kwargs.items()}
    if name == "dirichlet":  # SciPy raises where ours is NaN.
        getattr(theirs, method)(*untraced(args), **untraced(kwargs))
    return getattr(getattr(stats, name), method)(*args, **kwargs)


class _NoMethodError(NoRuleError, AttributeError):
    pass


class _Method:
    """A method that takes tracers. It is pickled as an attribute of its distribution."""

    def __init__(self, owner: "_StandIn", name: str) -> None:
        self.__self__, self.__name__ = owner, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__self__._call(self.__name__, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self.__name__)


class _StandIn:
    """Has the attributes of SciPy's object `_theirs`, and passes for an instance of its class."""

    _name: str
    _theirs: Any

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __getattr__(self, key: str) -> Any:
        if key in ("_name", "_theirs"):
            raise AttributeError(key)
        if key in getattr(stats, self._name).methods:
            return _Method(self, key)
        return getattr(self._theirs, key)

    def __setattr__(self, key: str, value: Any) -> None:
        setattr(self._theirs, key, value)

    def __dir__(self) -> list[str]:
        return dir(self._theirs)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(vars(self).get("_theirs", self))


class _Family(_StandIn):
    def __init__(self, name: str, theirs: Any) -> None:
        vars(self).update(_name=name, _theirs=theirs, __doc__=theirs.__doc__)

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if _is_ours(args, kwargs):
            return _by_rules(self._name, self._theirs, method, *args, **kwargs)
        return getattr(self._theirs, method)(*args, **kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> "_Frozen":
        return _Frozen(self, args, kwargs)

    def freeze(self, *args: Any, **kwargs: Any) -> "_Frozen":
        return self(*args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"adapters.scipy.stats:{self._name}",)


class _Frozen(_StandIn):
    _family: _Family
    _args: tuple[Any, ...]
    _kwargs: dict[str, Any]
    _assigned: dict[str, Any]

    def __init__(self, family: _Family, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        vars(self).update(_name=family._name, _family=family, _args=args, _kwargs=kwargs)
        vars(self)["_assigned"] = {}
        if not _is_ours(args, kwargs):
            vars(self)["_theirs"] = family._theirs(*args, **kwargs)

    def __getattr__(self, key: str) -> Any:
        methods = getattr(stats, self._name).methods
        if "_theirs" in vars(self) or key in methods or key.startswith("_"):
            return super().__getattr__(key)
        raise _NoMethodError(
            f"{self._name}.{key}: only {', '.join(methods)} take parameters that have derivatives. "
            "For a constant, give the parameters through `rules.ignore_derivatives`."
        )

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if "_theirs" in vars(self) and not _is_ours(args, kwargs):
            return getattr(self._theirs, method)(*args, **kwargs)
        name = f"{self._name}.{method}"
        if changed := self._assigned.keys() & {"args", "kwds", "mean", "alpha"}:
            raise NoRuleError(f"{name}: {min(changed)} was assigned. Freeze a new distribution.")
        variable = "k" if method.endswith("pmf") else "q" if method in ("ppf", "isf") else "x"
        point = bound(name, {} if method == "entropy" else {variable: ...}, args, kwargs)
        parameters = {key: x for key, x in self._kwargs.items() if key not in _SETTINGS}
        given = self._args[: len(getattr(stats, self._name).parameters)]
        return _by_rules(self._name, self._family._theirs, method, *point, *given, **parameters)

    def __setattr__(self, key: str, value: Any) -> None:
        super().__setattr__(key, value)
        self._assigned[key] = value

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """The call that froze it, and the public attributes to assign."""
        state = dict(self._assigned)
        if "_theirs" in vars(self):
            state["random_state"] = self._theirs.random_state
        return functools.partial(self._family, **self._kwargs), self._args, state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for key, value in state.items():
            setattr(self, key, value)


_FAMILIES: dict[str, _Family] = {}


def mirrored(name: str, distribution: Any) -> Any:
    """What stands for `distribution`, which is `scipy.stats.<name>`: itself, if we lack it."""
    if name not in stats.__all__:
        return distribution
    return _FAMILIES.setdefault(name, _Family(name, distribution))

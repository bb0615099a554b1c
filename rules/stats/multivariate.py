"""The multivariate normal and the Dirichlet distribution."""

import math
from typing import Any

from rules import base, linalg, special
from rules._internal import LIBRARY, atoms, conversion_of, is_floating
from rules.authoring import (
    Array,
    Numeric,
    common_shape,
    namespace,
    narrowed,
    scalar_if_0d,
    untraced,
)
from rules.stats.arguments import floats, nan_unless, numeric, numerics, only
from rules.stats.densities import LOG_2PI
from rules.stats.distributions import Distribution, formula

_FACTORIZED_TWICE = 100
"""The size of a dense covariance up to which a second factorization costs less than a structure."""


def _as_given(y: Array, *args: Any) -> Array:
    """y in half precision, if the arguments are."""
    return scalar_if_0d(narrowed(y, *[x for x in atoms(args) if LIBRARY[type(x)]]))


def _gaussian(name: str, x: Any, mean: Any, cov: Any) -> tuple[Array, Array, Any]:
    """x, the mean and the covariance, with SciPy's meanings of their shapes."""
    given = 0.0 if mean is None else mean
    if conversion_of(cov):  # a sparse matrix
        cov = linalg.PositiveDefinite(cov)
    if isinstance(cov, linalg.Structure):
        fields = [v for v in atoms(cov) if LIBRARY[type(v)] and is_floating(v)]
        x, given, *_ = floats(*numerics(name, x, given, *fields[:1]))
    else:
        x, given, cov = floats(*numerics(name, x, given, 1 if cov is None else cov))
    if mean is None:
        size = cov.shape[0] if cov.ndim >= 2 else 1
    else:
        size = given.shape[-1] if given.ndim else 1
    if tuple(cov.shape) not in ((), (1,), (size,), (size, size)):
        raise ValueError(
            f"{name}: cov has the shape {tuple(cov.shape)}, but the mean has length {size}"
        )
    if cov.ndim < 2:
        cov = linalg.Diagonal(base.broadcast_to(cov, (size,)))
    if size == 1 and x.ndim == 1:
        x = x[:, None]
    if x.ndim and x.shape[-1] not in (1, size):
        raise ValueError(f"{name}: a point has length {x.shape[-1]}, but the mean has {size}")
    return x, given, cov


def _solution_and_logdet(cov: Any, B: Array) -> tuple[Array, Array]:
    if isinstance(cov, linalg.Structure) or cov.shape[0] > _FACTORIZED_TWICE:
        A = linalg.factorize(linalg.PositiveDefinite(cov))
        return linalg.solve(A, B), linalg.logdet(A)
    logdet = linalg.logdet(cov, assume_a="pos")
    return linalg.solve(cov, B, assume_a="pos"), nan_unless(logdet < math.inf, logdet, logdet)


@formula
def _normal_logpdf(x: Any, mean: Any, cov: Any, *, method: str) -> Numeric:
    name = f"multivariate_normal.{method}"
    point, centre, A = _gaussian(name, x, mean, cov)
    *batch, size = common_shape(name, point.shape, centre.shape, A.shape[-1:])
    rows = base.broadcast_to(point - centre, (*batch, size))
    columns = linalg.matrix_transpose(base.reshape(rows, (math.prod(batch), size)))
    solution, logdet = _solution_and_logdet(A, columns)
    y = (base.sum(columns * solution, axis=0) + logdet + size * LOG_2PI) / -2
    y = base.reshape(base.exp(y) if method == "pdf" else y, tuple(n for n in batch if n != 1))
    return _as_given(y, x, mean, cov)


@formula
def _normal_entropy(mean: Any, cov: Any) -> Numeric:
    _, _, A = _gaussian("multivariate_normal.entropy", 0.0, mean, cov)
    A = linalg.factorize(linalg.PositiveDefinite(A))
    return _as_given((linalg.logdet(A) + A.shape[-1] * (LOG_2PI + 1)) / 2, mean, cov)


class MultivariateNormal(Distribution):
    """The normal distribution of a vector: `multivariate_normal(mean=None, cov=1)`.

    `cov` is a number, a vector of variances, a matrix, a sparse matrix of SciPy's or a structure.
    Its symmetric part is read, and the result is NaN unless that is positive definite.
    """

    methods = ("pdf", "logpdf", "entropy")
    parameters = {"mean": None, "cov": 1, "allow_singular": False}  # noqa: RUF012

    def _density(self, method: str, x: Any, mean: Any, cov: Any, allow_singular: bool) -> Numeric:
        name = f"{self.name}.{method}"
        if allow_singular:
            raise NotImplementedError(f"{name}: allow_singular=True is not supported")
        return _normal_logpdf(x, mean, cov, method=method)

    def pdf(self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Numeric:
        """The density at each point along the last axis of x. Axes of length 1 are removed."""
        return self._density("pdf", x, mean, cov, allow_singular)

    def logpdf(
        self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False
    ) -> Numeric:
        """The logarithm of `pdf`."""
        return self._density("logpdf", x, mean, cov, allow_singular)

    def entropy(self, mean: Any = None, cov: Any = 1) -> Numeric:
        """The differential entropy."""
        return _normal_entropy(mean, cov)


def _require_vector(name: str, alpha: Array) -> None:
    if alpha.ndim != 1 or not alpha.shape[0]:
        raise ValueError(f"{name}: alpha must be a vector, but has the shape {tuple(alpha.shape)}")


def _everywhere(flags: Array) -> Array:
    """Whether all are set along the first axis."""
    return namespace(flags).all(flags, axis=0)


def _log_normalizer(alpha: Array) -> Array:
    return base.sum(special.gammaln(alpha)) - special.gammaln(base.sum(alpha))


@formula
def _dirichlet_logpdf(points: Any, concentrations: Any, *, method: str) -> Numeric:
    name = f"dirichlet.{method}"
    points, concentrations = numerics(name, points, concentrations)
    x, alpha = floats(points, concentrations)
    _require_vector(name, alpha)
    size = alpha.shape[0]
    if not x.ndim or x.shape[0] not in (size - 1, size):
        raise ValueError(
            f"{name}: x has the shape {tuple(x.shape)}, but its first axis must have the length "
            f"of alpha, {size}, or one less"
        )
    if x.shape[0] < size:
        x = base.concat([x, 1 - base.sum(x, axis=0, keepdims=True)])
    powers = base.reshape(alpha, (size,) + (1,) * (x.ndim - 1)) - 1
    usable = (x > 0) | ((x == 0) & (powers == 0))
    y = base.sum(special.xlogy(powers, only(usable, x, 1)), axis=0) - _log_normalizer(alpha)
    y = only(_everywhere(usable), y, -math.inf)
    y = base.exp(y) if method == "pdf" else y
    # A softmax adds up to 1 only within the rounding of the precision that it was computed in.
    slack = max(1e-9, 4 * math.sqrt(size) * _eps(points, x))
    valid = _everywhere(usable | ((x == 0) & (powers > 0)))
    valid = valid & _everywhere(alpha > 0) & (abs(base.sum(x, axis=0) - 1) <= slack)
    y = nan_unless(valid, y, base.sum(x, axis=0), base.sum(alpha))
    y = base.reshape(y, tuple(n for n in y.shape if n != 1))
    return _as_given(y, points, concentrations)


def _eps(given: Numeric, x: Array) -> float:
    x = untraced(given if is_floating(given) else x)
    return float(namespace(x).finfo(x.dtype).eps)


@formula
def _dirichlet_entropy(concentrations: Any) -> Numeric:
    (alpha,) = floats(numeric("dirichlet.entropy", concentrations))
    _require_vector("dirichlet.entropy", alpha)
    total = base.sum(alpha)
    y = base.sum((alpha - 1) * (special.digamma(total) - special.digamma(alpha)))
    y = nan_unless(_everywhere(alpha > 0), y + _log_normalizer(alpha), total)
    return _as_given(y, concentrations)


class Dirichlet(Distribution):
    """The distribution of shares that add up to 1: `dirichlet(alpha)`.

    The shares lie along the first axis of x, and the last of them may be left out. The result is
    NaN where SciPy raises: off the simplex, or unless alpha is positive.
    """

    methods = ("pdf", "logpdf", "entropy")
    parameters = {"alpha": ...}  # noqa: RUF012

    def pdf(self, x: Any, alpha: Any) -> Numeric:
        """The density at each point along the first axis of x. Axes of length 1 are removed."""
        return _dirichlet_logpdf(x, alpha, method="pdf")

    def logpdf(self, x: Any, alpha: Any) -> Numeric:
        """The logarithm of `pdf`."""
        return _dirichlet_logpdf(x, alpha, method="logpdf")

    def entropy(self, alpha: Any) -> Numeric:
        """The differential entropy."""
        return _dirichlet_entropy(alpha)


multivariate_normal = MultivariateNormal("multivariate_normal")
dirichlet = Dirichlet("dirichlet")

"""The modified Bessel functions of real order, differentiable in the order and in the argument."""

from collections.abc import Callable
from typing import Any

from rules._internal import as_one_operation
from rules.authoring import Array, Numeric, elementwise, is_complex, namespace, not_implemented
from rules.special.complex_bessel import complex_value, slopes
from rules.special.evaluation import evaluate, require_real
from rules.special.modified_bessel_kernels import first_kind, second_kind

_KERNELS = {
    "iv": (first_kind, "plain"),
    "ive": (first_kind, "scaled"),
    "log_iv": (first_kind, "log"),
    "kv": (second_kind, "plain"),
    "kve": (second_kind, "scaled"),
    "log_kv": (second_kind, "log"),
}


def _like(v: Array, x: Array, **options: Any) -> Array:
    return v + x


def _run(v: Array, x: Array, name: str, wrt: str) -> Array:
    kernel, form = _KERNELS[name]
    return as_one_operation(
        kernel, _like, *namespace(v, x).broadcast_arrays(v, x), wrt=wrt, form=form
    )


def _value(name: str, v: Numeric, x: Numeric) -> Numeric:
    if (is_complex(v) or is_complex(x)) and not name.startswith("log"):
        return complex_value(name, v, x)
    require_real(name, v, x)
    return evaluate(_run, v, x, name=name, wrt="")


def _once_more(v: Array, x: Array, name: str, wrt: str) -> Any:
    if len(wrt) > 2:
        return not_implemented(f"{name} has derivatives of the first and second order only")
    return _derivative(v, x, name=name, wrt=wrt)


@elementwise(
    lambda y, v, x, *, name, wrt: _once_more(v, x, name, "v" + wrt),
    lambda y, v, x, *, name, wrt: _once_more(v, x, name, wrt + "x"),
)
def _derivative(v: Array, x: Array, *, name: str, wrt: str) -> Array:
    return _run(v, x, name, wrt)


def _slopes(name: str) -> list[Callable[..., Array]]:
    return slopes(
        name,
        lambda v, x: _derivative(v, x, name=name, wrt="v"),
        lambda v, x: _derivative(v, x, name=name, wrt="x"),
    )


@elementwise(*_slopes("iv"), literals=[0])
def iv(v: Numeric, z: Numeric, /) -> Numeric:
    """The modified Bessel function of the first kind, of real order v and argument z.

    The slope in z is (iv(v - 1, z) + iv(v + 1, z)) / 2. The slope in v is that of the power series,
    or of Debye's expansion, term by term. At a negative order it is
    iv(-v, z) - 2 sin(π v) kv(v, z) / π.

    At z = 0 the derivatives are their limits. A negative z gives NaN unless v is whole, and the
    slope in v is NaN there. All second derivatives work, and a third raises.

    It runs on the device. In eager torch it reads a flag on the host, to skip the work for negative
    and tiny orders.

    A complex z gives the principal branch, on the host. Every derivative then works, and those in v
    have the range of `hankel1`.
    """
    return _value("iv", v, z)


@elementwise(*_slopes("ive"), literals=[0])
def ive(v: Numeric, z: Numeric, /) -> Numeric:
    """exp(-|Re z|) iv(v, z), which stays in range as z grows.

    The slope in z is (ive(v - 1, z) + ive(v + 1, z)) / 2 - sign(z) ive(v, z), in a form that does
    not cancel for large z. A derivative that jumps at z = 0, as the slope of order 0 does, is 0
    there. Otherwise it is as `iv`: all second derivatives work, and a third raises.

    Of a complex z it is not holomorphic. On the imaginary axis, where the scale has a kink, the
    derivatives are those of `iv`.
    """
    return _value("ive", v, z)


@elementwise(*_slopes("log_iv"), literals=[0])
def log_iv(v: Numeric, z: Numeric, /) -> Numeric:
    """log iv(v, z), which is finite where `iv` and `ive` overflow or underflow.

    The slope in z is v / z + iv(v + 1, z) / iv(v, z). The normalizer of the von Mises-Fisher
    distribution in d dimensions has the logarithm v log κ - (v + 1) log 2π - log_iv(v, κ), where
    v = d / 2 - 1.

    It is NaN where `iv` is negative, and -inf at z = 0 for v > 0. All second derivatives work, and
    a third raises.
    """
    return _value("log_iv", v, z)


@elementwise(*_slopes("kv"), literals=[0])
def kv(v: Numeric, z: Numeric, /) -> Numeric:
    """The modified Bessel function of the second kind, of real order v and argument z.

    It is the integral of exp(-z cosh t) cosh(v t) over t > 0, and so is even in v. The slope in v
    is the integral of t exp(-z cosh t) sinh(v t), and in z it is -(kv(v - 1, z) + kv(v + 1, z)) /
    2.

    It is inf at z = 0, and NaN for negative z. All second derivatives work, and a third raises.

    A complex z gives the principal branch, on the host. Every derivative then works, and those in v
    have the range of `hankel1`.
    """
    return _value("kv", v, z)


@elementwise(*_slopes("kve"), literals=[0])
def kve(v: Numeric, z: Numeric, /) -> Numeric:
    """exp(z) kv(v, z), which stays in range as z grows.

    The slope in z is kve(v, z) - (kve(v - 1, z) + kve(v + 1, z)) / 2, in a form that does not
    cancel for large z. Otherwise it is as `kv`: all second derivatives work, and a third raises.
    """
    return _value("kve", v, z)


@elementwise(*_slopes("log_kv"), literals=[0])
def log_kv(v: Numeric, z: Numeric, /) -> Numeric:
    """log kv(v, z), which is finite where `kv` and `kve` overflow or underflow.

    The slope in z is v / z - kv(v + 1, z) / kv(v, z). The Matérn correlation of smoothness v has
    the logarithm (1 - v) log 2 - gammaln(v) + v log z + log_kv(v, z).

    It is inf at z = 0, so that formula needs a `where` there, and NaN for negative z. All second
    derivatives work, and a third raises.
    """
    return _value("log_kv", v, z)

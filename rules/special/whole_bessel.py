"""The Bessel functions J, Y and K of orders 0 and 1, of real input. They run on the host."""

from rules.authoring import Array, Numeric, elementwise
from rules.special.evaluation import evaluate, require_real
from rules.special.host import on_host
from rules.special.whole_bessel_kernels import derivative


def _value(name: str, x: Numeric, n: int = 0) -> Numeric:
    require_real(name, x)
    return evaluate(on_host, x, kernel=derivative, options=(name, n))


@elementwise(lambda y, x, *, name, n: _derivative(x, name=name, n=n + 1))
def _derivative(x: Array, *, name: str, n: int) -> Array:
    return _value(name, x, n)


@elementwise(lambda y, x: -j1(x))
def j0(x: Numeric, /) -> Numeric:
    """The Bessel function of the first kind of order 0, for real input.

    Its slope is -j1(x). It runs on the host, and every higher derivative works.
    """
    return _value("j0", x)


@elementwise(lambda y, x: _derivative(x, name="j1", n=1))
def j1(x: Numeric, /) -> Numeric:
    """The Bessel function of the first kind of order 1, for real input.

    Its slope is (j0(x) - jv(2, x)) / 2, which is 1/2 at 0. It runs on the host, and every higher
    derivative works, at 0 too.
    """
    return _value("j1", x)


@elementwise(lambda y, x: -y1(x))
def y0(x: Numeric, /) -> Numeric:
    """The Bessel function of the second kind of order 0, for real input.

    Its slope is -y1(x). It is -inf at 0, and NaN for negative x. It runs on the host.
    """
    return _value("y0", x)


@elementwise(lambda y, x: _derivative(x, name="y1", n=1))
def y1(x: Numeric, /) -> Numeric:
    """The Bessel function of the second kind of order 1, for real input.

    Its slope is y0(x) - y / x. It is -inf at 0, and NaN for negative x. It runs on the host.
    """
    return _value("y1", x)


@elementwise(lambda y, x: -k1(x))
def k0(x: Numeric, /) -> Numeric:
    """The modified Bessel function of the second kind of order 0, for real input.

    Its slope is -k1(x). It is inf at 0, and NaN for negative x. It runs on the host.
    """
    return _value("k0", x)


@elementwise(lambda y, x: _derivative(x, name="k1", n=1))
def k1(x: Numeric, /) -> Numeric:
    """The modified Bessel function of the second kind of order 1, for real input.

    Its slope is -k0(x) - y / x. It is inf at 0, and NaN for negative x. It runs on the host.
    """
    return _value("k1", x)


@elementwise(lambda y, x: _derivative(x, name="k0e", n=1))
def k0e(x: Numeric, /) -> Numeric:
    """exp(x) k0(x), for real input.

    Its slope is y - k1e(x), in a form that does not cancel as x grows. It runs on the host.
    """
    return _value("k0e", x)


@elementwise(lambda y, x: _derivative(x, name="k1e", n=1))
def k1e(x: Numeric, /) -> Numeric:
    """exp(x) k1(x), for real input.

    Its slope is y (1 - 1 / x) - k0e(x), in a form that does not cancel as x grows. It runs on the
    host.
    """
    return _value("k1e", x)

"""`scalar_rule` for a function with several results."""

from typing import NamedTuple

import numpy as np
import pytest
import scipy.special

import rules
from rules.authoring import Over
from rules.testing import check_rule
from tests.support.libraries import to

X = np.array([0.3, 1.2, 2.5])


class Pair(NamedTuple):
    sin: object
    cos: object


def define(kernel, *partials, **options):
    f = rules.primitive(kernel, **options)
    rules.scalar_rule(f, *partials)
    return f


def sincos(pack=tuple, partial=lambda y, x: (y[1], -y[0])):
    def both(x):
        xp = rules.namespace(x)
        return pack([xp.sin(x), xp.cos(x)])

    return define(both, partial)


def slopes(library, f, x):
    """The derivative of an elementwise function, in each mode."""
    x = to(library, x)
    if library == "numpy":
        return [rules.grad(lambda x: f(x).sum())(x)]
    if library == "torch":
        func = pytest.importorskip("torch").func
        return [func.grad(lambda x: f(x).sum())(x), func.jvp(f, (x,), (x * 0 + 1,))[1]]
    jax = pytest.importorskip("jax")
    return [jax.jit(jax.grad(lambda x: f(x).sum()))(x), jax.jvp(f, (x,), (x * 0 + 1,))[1]]


@pytest.mark.parametrize("pack", [tuple, list, Pair._make])
@pytest.mark.parametrize("x", [X, X + 0.5j, X.astype("float32"), X.astype("float16"), 0.1])
def test_any_sequence_and_dtype(pack, x):
    check_rule(sincos(pack), x)


def test_second_order_everywhere():
    check_rule(sincos(Pair._make), X + 0.5j, libraries="all", order=2)


def test_results_of_different_shapes_and_kinds():
    def mixed(r, t):
        xp = rules.namespace(r, t)
        return r * xp.exp(1j * t), xp.log(r), r > 1, t + 0

    f = define(
        mixed,
        lambda y, r, t: (y[0] / r, Over(r), None, 0),
        lambda y, r, t: (1j * y[0], None, None, 1),
    )
    check_rule(f, X, X[:2, None], libraries="all")
    check_rule(f, 2.0, X, order=2, libraries=["numpy"])


def test_an_integer_result_has_no_derivative(library):
    f = define(
        np.frexp,
        lambda y, x: (0.5 ** y[1], None),
        host=True,
        result_like=lambda x: (x, np.empty(x.shape, "int32")),
    )
    for slope in slopes(library, lambda x: f(x)[0], X):
        np.testing.assert_allclose(slope, [2, 0.5, 0.25])


def test_on_the_host():
    f = define(
        lambda x: scipy.special.airy(x)[:2],
        lambda y, x: (y[1], x * y[0]),
        host=True,
        result_like=lambda x: (x, x),
    )
    check_rule(f, X, libraries="all", order=2)


@pytest.mark.parametrize("over", [False, True])
def test_zero_times_infinity(library, over):
    f = define(
        lambda x: (rules.namespace(x).sqrt(x), 3 * x),
        (lambda y, x: (Over(y[0], None, 0.5), 3)) if over else lambda y, x: (0.5 / y[0], 3),
    )
    x = np.array([0.0, 4.0])
    for slope in slopes(library, lambda x: f(x)[1], x):  # The root is not used.
        np.testing.assert_array_equal(slope, [3, 3])
    for slope in slopes(library, lambda x: f(x)[0] ** 2, x):
        np.testing.assert_array_equal(slope, [np.nan, 1])

    def masked(x):
        root, line = f(x)
        return rules.base.where(x > 0, root, 0.0) + line

    with rules.masked():
        for slope in slopes(library, masked, x):
            np.testing.assert_array_equal(slope, [3, 3.25])
    if library == "numpy":  # The tracer finds the masks of each result by itself.
        np.testing.assert_array_equal(rules.grad(lambda x: masked(x).sum())(x), [3, 3.25])
    for slope in slopes(library, masked, np.array([-1.0, 4.0])):
        np.testing.assert_array_equal(slope, [3, 3.25])


def test_a_missing_partial_raises_only_if_its_result_is_used():
    f = sincos(partial=lambda y, x: (y[1], rules.not_implemented("of cos")))
    assert rules.grad(lambda x: f(x)[0])(0.1) == pytest.approx(np.cos(0.1))
    with pytest.raises(NotImplementedError, match="of cos"):
        rules.grad(lambda x: f(x)[1])(0.1)


@pytest.mark.parametrize(
    "f",
    [
        sincos(partial=lambda y, x: y[1]),
        sincos(partial=lambda y, x: (y[1],)),
        sincos(partial=lambda y, x: (x, x, x)),
        sincos(lambda ys: (*ys, ys[0]), lambda y, x: Over(x)),
        sincos(lambda ys: ys[0], lambda y, x: (1.0, 2.0)),
    ],
)
def test_a_wrong_number_of_partials_names_the_function(f):
    x = X[:2]
    y, pullback = rules.rrule(f, x)
    with pytest.raises(TypeError, match="both: scalar_rule needs one partial for each result"):
        pullback(y)
    with pytest.raises(TypeError, match="both: scalar_rule needs one partial for each result"):
        rules.frule((rules.NoTangent(), x), f, x)


@pytest.mark.parametrize("pack", [lambda ys: dict(enumerate(ys)), lambda ys: (ys[0], ys)])
def test_other_containers_are_refused(pack):
    with pytest.raises(TypeError, match="both: scalar_rule takes several results only in one flat"):
        rules.rrule(sincos(pack), X)
    with pytest.raises(TypeError, match="both: scalar_rule takes several results only in one flat"):
        rules.frule((rules.NoTangent(), X), sincos(pack), X)

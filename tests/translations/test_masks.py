"""`where=`, `initial=` and `b=`, at the points where they are hard."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import rules
from rules import wrap

X = np.array([0.5, np.nan, -1.5, np.inf, 2.0, -np.inf])
LIVE = np.isfinite(X)
REDUCTIONS = ["sum", "prod", "mean", "var", "std", "max", "min"]


def options(name):
    return {"initial": 0.25} if name in ("sum", "prod", "max", "min") else {}


def spread_out(gradient):
    full = np.zeros(len(X))
    full[LIVE] = gradient
    return full


@pytest.mark.parametrize("name", REDUCTIONS)
def test_numpy_never_reads_what_is_masked(name):
    f, given = getattr(np, name), options(name)
    expected = jax.grad(lambda x: getattr(jnp, name)(x, **given))(X[LIVE])
    assert_allclose(rules.grad(lambda x: f(x, where=LIVE, **given))(X), spread_out(expected))
    v = np.where(LIVE, 1.5 ** np.arange(6), np.nan)
    y, y_dot = rules.frule((rules.NoTangent(), v), f, X, where=LIVE, **given)
    assert_allclose([y, y_dot], [f(X[LIVE], **given), expected @ v[LIVE]])


@pytest.mark.parametrize(
    "f",
    [jnp.prod, jnp.std, jax.nn.softmax, jax.nn.log_softmax, jax.nn.logsumexp],
    ids=lambda f: f.__name__,
)
def test_jax_never_reads_what_is_masked_at_second_order(f):
    def loss(y, entries):
        return jnp.sin(y[entries] if y.ndim else y).sum()

    found = jax.jit(jax.hessian(lambda x: loss(wrap(f)(x, where=LIVE), LIVE)))(X)
    expected = np.zeros((6, 6))
    expected[np.ix_(LIVE, LIVE)] = jax.jit(jax.hessian(lambda x: loss(f(x), ...)))(X[LIVE])
    assert_allclose(found, expected, atol=1e-14)


@pytest.mark.parametrize("f", [np.mean, np.var, np.std])
def test_a_row_that_is_all_masked_spoils_no_other(f):
    x, mask = np.array([[1.0, 2, 4], [1, 2, 4]]), np.array([[True], [False]])
    y, pullback = rules.rrule(f, x, 1, where=mask)
    assert_allclose(y, [f(x[0]), np.nan])
    assert_allclose(pullback(np.ones(2))[1], [rules.grad(f)(x[0]), np.zeros(3)])


def test_std_of_equal_live_entries_is_flat():
    x = np.array([0.1, 0.1, 7.0, 0.1])
    y, pullback = rules.rrule(np.std, x, where=x < 1)
    assert y == 0 and not pullback(1.0)[1].any()


def test_initial_has_a_derivative():
    x = np.array([2.0, 0.0, 3.0])
    for f, slope in (np.sum, 1), (np.prod, 6), (np.max, 1), (np.min, 0):
        assert rules.grad(lambda c, f=f: rules.wrap(f)(x, initial=c, where=x > 0))(5.0) == slope


def test_bad_masks_and_starts():
    with pytest.raises(ValueError, match="max: `where` needs `initial`"):
        rules.rrule(np.max, X, where=LIVE)
    with pytest.raises(ValueError, match="sum: initial must be a scalar"):
        rules.rrule(np.sum, X, initial=X)
    with pytest.raises(rules.NoRuleError, match=r"sum: .*where"):
        rules.rrule(np.sum, X, where=np.ones((2, 6), bool))


def test_softmax_of_rows_with_no_weight():
    x, mask = jnp.array([[1.0, 2], [-jnp.inf, 2]]), np.array([[False, False], [True, False]])
    y, pull = jax.vjp(lambda x: wrap(jax.nn.softmax)(x, where=mask), x)
    assert_array_equal(y, [[0, 0], [np.nan, 0]])
    assert not pull(jnp.array([[1.0, 2], [0, 0]]))[0][0].any()


def weighted(a, b, **options):
    y, pullback = rules.rrule(scipy.special.logsumexp, np.array(a), None, np.array(b), **options)
    _, a_bar, _, b_bar, *_ = pullback((1.0, 0.0) if options else 1.0)
    return y, a_bar, b_bar


def test_weights_of_any_sign():
    a, b = np.array([1.0, 3.0, 2.0]), np.array([2.0, 0.0, -1.0])
    total = b @ np.exp(a)
    y, a_bar, b_bar = weighted(a + 1000, b, return_sign=True)
    assert_allclose(y, (np.log(-total) + 1000, -1))
    assert_allclose([a_bar, b_bar], [b * np.exp(a) / total, np.exp(a) / total])
    assert np.isnan(weighted(a, b)[0])


def test_a_zero_weight_hides_its_entry():
    y, a_bar, b_bar = weighted([0.0, np.nan, np.inf, 1000], [2.0, 0, 0, 0])
    assert_allclose(y, np.log(2))
    assert_allclose([a_bar, b_bar], [[1, 0, 0, 0], [0.5, 0, 0, np.inf]])
    y, a_bar, _ = weighted([1.0, np.nan], [0.0, 0])
    assert y == -np.inf and not a_bar.any()


def test_weights_at_the_ends_of_the_range():
    y, a_bar, _ = weighted([0.0, 0.0], [1e308, 1e308])
    assert_allclose([y, *a_bar], [np.log(1e308) + np.log(2), 0.5, 0.5])
    y, a_bar, _ = weighted([np.inf, 0.0], [2.0, 1.0])
    assert y == np.inf and a_bar.tolist() == [1, 0]


def test_second_derivatives_at_a_zero_weight():
    z = jnp.array([[1.0, 3.0, 2.0], [2.0, 0.0, -0.25]])
    found = jax.jit(jax.hessian(lambda z: wrap(jax.nn.logsumexp)(z[0], b=z[1])))(z)
    assert_allclose(found, jax.jit(jax.hessian(lambda z: jnp.log(z[1] @ jnp.exp(z[0]))))(z))

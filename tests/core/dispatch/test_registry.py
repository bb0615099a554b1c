import gc
import weakref

import numpy as np
import pytest

import rules
from rules import NoTangent, Numeric, Thunk, ZeroTangent
from rules.core.dispatch.tables import TABLES, is_ours
from rules.linalg import norm
from rules.testing import check_rule
from tests.support.libraries import host, to


def counted():
    """hypot, and the names of the parts of its rrule that have run."""
    ran = []

    @rules.primitive
    def smooth_abs(x, eps=0.5):
        return (x * x + eps * eps) ** 0.5

    @rules.rrule.register(smooth_abs)
    def _(x: Numeric, eps: Numeric):
        y = smooth_abs(x, eps)

        def pullback(y_bar):
            ran.append("pullback")
            return NoTangent(), y_bar * x / y, Thunk(lambda: ran.append("eps") or y_bar * eps / y)

        return y, pullback

    @rules.frule.register(smooth_abs)
    def _(dots, x: Numeric, eps: Numeric):
        y = smooth_abs(x, eps)
        return y, (x * dots[1] + eps * dots[2]) / y

    return smooth_abs, ran


def test_the_rule_of_the_manual(library):
    assert check_rule(counted()[0], to(library, [0.3, -2.0]), 0.1) is None


def test_python_numbers_give_python_numbers():
    y, pullback = rules.rrule(counted()[0], 3.0, 4.0)
    assert (y, pullback(1.0)) == (5.0, (NoTangent(), 0.6, 0.8))
    assert {type(v) for v in (y, *pullback(1.0)[1:])} == {float}


def test_defaults_and_keywords():
    f, _ = counted()
    assert len(rules.rrule(f, 1.2)[1](1.0)) == 2
    assert rules.rrule(f, 3.0, eps=4.0)[1](1.0)[2] == 0.8
    assert rules.frule((NoTangent(), 1.0), f, 1.2)[1] == pytest.approx(12 / 13)


def test_thunks_wait_if_lazy_and_a_zero_skips_the_rule():
    f, ran = counted()
    _, pullback = rules.rrule(f, np.array([3.0, 3.0]), 4.0)
    assert pullback(ZeroTangent())[1:] == (ZeroTangent(), ZeroTangent())
    assert ran == []
    eps_bar = pullback(1.0, lazy=True)[2]
    assert ran == ["pullback"]
    assert rules.unthunk(eps_bar) == 1.6


def test_a_narrower_method_wins(library):
    f, _ = counted()

    @rules.rrule.register(f)
    def _(x: rules.TorchArray, eps: Numeric):
        return f(x, eps), lambda y_bar: (NoTangent(), 7 * y_bar, ZeroTangent())

    x_bar = rules.rrule(f, to(library, 3.0), 4.0)[1](1.0)[1]
    assert host(x_bar) == pytest.approx(7 if library == "torch" else 0.6)


def test_asking_first():
    x = np.ones(2)
    assert rules.has_rrule(norm, x) and rules.has_frule(norm, x, 3)
    assert not rules.has_rrule(norm, "x") and not rules.has_frule(print, x)
    assert rules.registered()[norm]["rrule"] == ["norm(Numeric, Numeric)"]


def test_every_built_in_table_stays_cached():
    """One annotation that depends on values would cost every call a full resolution."""
    tables = [t for t in TABLES.values() if is_ours(t.function)]
    assert len(tables) > 10
    for table in tables:
        for methods in (m for m in (table.rrules, table.frules) if m.rules):
            assert methods.go_by_types(), table.name


def test_a_linear_rule_needs_only_its_adjoint(library):
    f = rules.primitive(lambda x, c=2: c * x.sum(0))
    rules.linear_rule(
        f, lambda y_bar, x, c=2: rules.namespace(y_bar).broadcast_to(c * y_bar, x.shape)
    )
    assert check_rule(f, to(library, [[1.0, 2.0], [3.0, 1j]]), 3) is None


@pytest.mark.parametrize(
    "define",
    [
        lambda f: rules.linear_rule(f, lambda y_bar, x: 2 * y_bar),
        lambda f: rules.scalar_rule(f, lambda y, x: 2),
    ],
)
def test_a_pullback_frees_what_it_does_not_read(define):
    f, x = rules.primitive(lambda x: 2 * x), np.ones(3)
    define(f)
    y, pullback = rules.rrule(f, x)
    references = weakref.ref(x), weakref.ref(y)
    del x, y
    gc.collect()
    assert [r() for r in references] == [None, None]
    assert pullback(1.0)[1].tolist() == [2, 2, 2]


def test_non_differentiable():
    f = rules.non_differentiable(rules.primitive(lambda x, k: np.argsort(x)[k]))
    y, pullback = rules.rrule(f, np.array([2.0, 1.0]), 0)
    assert (y, pullback(1.0)) == (1, (NoTangent(),) * 3)
    assert rules.frule((NoTangent(), 1.0, NoTangent()), f, np.ones(2), 0)[1] == NoTangent()

"""A pullback from `rrule` owns what it reads."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose

import rules
from rules import NoTangent, base, linalg, rrule
from rules.core.values.trees import atoms

V, A = np.array([0.5, 1.0, 2.0]), np.array([[2.0, 1, 0], [0.5, 3, 1], [1, 0, 4]])
LARGE = np.random.default_rng(0).normal(size=(100, 100))


@dataclasses.dataclass
class Scaling:
    factor: np.ndarray

    def __call__(self, x):
        return self.factor * x


@rrule.register(Scaling)
def _(f, x):
    return f(x), lambda y_bar: (rules.Tangent(factor=x * y_bar), f.factor * y_bar)


@rules.primitive
def doubled_exp(p):
    return 2 * np.exp(p["x"])


@rrule.register(doubled_exp)
def _(p: dict):
    y, pull = rrule(np.exp, p["x"])
    y *= 2
    return y, lambda y_bar: (NoTangent(), {"x": pull(2 * y_bar)[1]})


@rules.primitive
def followed(x):
    return np.exp(np.sin(x))


@rrule.register(followed)
def _(config: rules.RuleConfig, x):
    return rules.rrule_via_ad(config, followed.__wrapped__, x)


CALLS = {
    "exp": lambda: (np.exp, V + 0),
    "multiply": lambda: (base.multiply, V + 0, V + 1),
    "large": lambda: (linalg.matmul, LARGE + 0, LARGE.T + 1),
    "broadcast": lambda: (base.sin, np.lib.stride_tricks.as_strided(V + 0, (5000, 3), (0, 8))),
    "views": lambda: (linalg.solve, (A + 0).T, (A + 0)[:, 0]),
    "several results": lambda: (np.linalg.slogdet, A + 0),
    "factors": lambda: (np.linalg.qr, A + 0),
    "indices": lambda: (np.take, V + 0, np.array([2, 2, 1])),
    "list": lambda: (np.linalg.multi_dot, [A + 0, A + 1, V + 0]),
    "structure": lambda: (linalg.solve, linalg.Diagonal(V + 0), V + 1),
    "sparse": lambda: (linalg.solve, scipy.sparse.csr_array(A), V + 0),
    "object": lambda: (Scaling(V + 0), V + 1),
    "nested rrule": lambda: (doubled_exp, {"x": V + 0}),
    "via ad": lambda: (followed, V + 0),
    "torch": lambda: (linalg.solve, torch.tensor(A), torch.tensor(V)),
}


def arrays(value):
    parts = [(x.data, x.indices) if scipy.sparse.issparse(x) else (x,) for x in atoms(value)]
    return [x for part in parts for x in part if isinstance(x, (np.ndarray, torch.Tensor))]


def ones(y):
    return tuple(map(ones, y)) if isinstance(y, tuple) else y * 0 + 1


def forced(bars):
    parts = [forced(x.compute()) if type(x) is rules.Thunk else arrays(x) for x in atoms(bars)]
    return [x for part in parts for x in part]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("lazy", [False, True])
def test_everything_may_be_overwritten(name, lazy):
    y, pullback = rrule(*CALLS[name]())
    want = forced(pullback(ones(y)))
    y, pullback = rrule(*(call := CALLS[name]()))
    y_bar = ones(y)
    for x in arrays((call, y)):
        x[...] = 0
    got = pullback(y_bar, lazy=lazy)
    for x in arrays(y_bar) * lazy:
        x[...] = 0
    for a, b in zip(forced(got), want, strict=True):
        assert_allclose(a, b)
    assert any(x.any() for x in want)


def test_a_keyword_and_a_list_may_be_changed():
    x, mask, axes = A + 0, A > 1, [1, 0]
    pullbacks = rrule(np.prod, a=x, where=mask)[1], rrule(base.permute_dims, x, axes)[1]
    x[:], mask[:] = 0, False
    axes.reverse()
    assert_allclose(pullbacks[0](1.0)[1], np.diag([12, 8, 6]))
    assert_allclose(pullbacks[1](A)[1], A.T)


def test_an_object_that_cannot_be_copied_must_not_change():
    class Weights:
        def __init__(self):
            self.w = V + 0

    weighted = rules.primitive(lambda p, x: p.w * x)
    rrule.register(weighted)(lambda p, x: (p.w * x, lambda t: (NoTangent(), NoTangent(), p.w * t)))
    pullback = rrule(weighted, p := Weights(), V)[1]
    assert_allclose(pullback(V)[2], V * V)
    p.w *= 2
    with pytest.raises(RuntimeError, match="Weights.w has changed"):
        pullback(V)


def test_a_pullback_inside_grad():
    def f(x):
        x = x * 1
        pullback = rrule(np.sin, x)[1]
        x *= 2
        return pullback(np.ones(3))[1].sum()

    assert_allclose(rules.grad(f)(V), -np.sin(V))


@pytest.mark.parametrize(
    ("call", "arrays_made"),
    [
        (lambda: rrule(base.add, LARGE, LARGE), 1),
        (lambda: rrule(base.sin, LARGE), 2),
        (lambda: [rrule(linalg.matmul, LARGE, LARGE[0]) for _ in range(10)], 1),
    ],
)
def test_only_what_is_read_is_copied_and_only_once(call, arrays_made):
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (arrays_made + 0.9) * LARGE.nbytes

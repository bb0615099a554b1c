"""Each error names the function and the cause."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import torch

import rules
from rules import NoTangent, Numeric
from rules.base import pow, sin
from rules.core.frameworks.adapters import ADAPTERS
from rules.linalg import cdist, det, norm
from tests.support.libraries import to


def test_no_rule_lists_the_signatures():
    with pytest.raises(rules.NoRuleError, match=r"no rrule for norm\(str.*norm\(Numeric"):
        rules.rrule(norm, "abc")
    with pytest.raises(rules.NoRuleError, match="no frule for print"):
        rules.frule((NoTangent(), 1.0), print, 1.0)


@pytest.mark.parametrize("shape", [(2, 3), (3,), ()])
def test_not_square(library, shape):
    for call in (det, lambda A: rules.rrule(det, A)):
        with pytest.raises(ValueError, match=r"det.*square"):
            call(to(library, np.ones(shape)))


@pytest.mark.parametrize("shape", [(4,), (2, 3), (1,)])
def test_a_cotangent_or_tangent_of_the_wrong_shape(library, shape):
    x, wrong = to(library, np.ones(3)), to(library, np.ones(shape))
    with pytest.raises(ValueError, match=r"sin.*cotangent.*shape"):
        rules.rrule(sin, x)[1](wrong)
    with pytest.raises(ValueError, match=r"sin.*tangent.*shape"):
        rules.frule((NoTangent(), wrong), sin, x)


@pytest.mark.parametrize("dots", [(1.0,), (NoTangent(), 1.0, 1.0), 1.0])
def test_the_wrong_number_of_tangents(dots):
    with pytest.raises(TypeError, match=r"sin.*2 tangents"):
        rules.frule(dots, sin, 1.0)


def test_a_pullback_that_returns_too_few():
    @rules.primitive
    def double(x):
        return 2 * x

    @rules.rrule.register(double)
    def _(x: Numeric):
        return double(x), lambda y_bar: (2 * y_bar,)

    with pytest.raises(TypeError, match=r"double.*too few"):
        rules.rrule(double, 1.0)[1](1.0)
    with pytest.raises(TypeError, match=r"double.*too few"):
        double(torch.ones((), requires_grad=True)).backward()


def test_mixed_frameworks():
    for call in (pow, lambda *args: rules.rrule(pow, *args)):
        with pytest.raises(TypeError, match=r"pow.*mix jax and torch"):
            call(torch.ones(2), jnp.ones(2))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: [[1.0, 0.0], [0.0, 1.0]], "list"),
        (lambda: np.ma.masked_array(np.eye(2)), "masked"),
        (lambda: np.matrix(np.eye(2)), "matrix"),
        (lambda: scipy.sparse.csr_array(np.eye(2)), "sparse"),
        (lambda: torch.eye(2).to_sparse(), "sparse"),
        (lambda: torch.masked.masked_tensor(torch.eye(2), torch.eye(2) > 0), "masked"),
        (lambda: np.array([["a"]]), "dtype"),
    ],
)
@pytest.mark.parametrize("f", [norm, det, sin, np.linalg.det], ids=lambda f: f.__name__)
def test_what_is_not_a_dense_array(f, make, cause):
    if f is det and cause == "sparse":
        assert f(make()) == rules.rrule(f, make())[0] == 1
        return
    with pytest.raises(TypeError, match=f"{f.__name__}.*{cause}"):
        rules.rrule(f, make())
    if f is not np.linalg.det:
        with pytest.raises(TypeError, match=f"{f.__name__}.*{cause}"):
            f(make())


class Holder:
    def __init__(self, weight):
        self.weight = weight


def test_arrays_hidden_in_an_object():
    @rules.primitive
    def weigh(x, holder):
        return x * holder.weight

    with pytest.raises(TypeError, match=r"weigh.*hidden.*Holder"):
        weigh(torch.ones(2), Holder(torch.ones(2, requires_grad=True)))
    with pytest.raises(TypeError, match=r"weigh.*hidden.*Holder"):
        jax.grad(lambda w: weigh(jnp.ones(()), Holder(w)))(1.0)


def test_a_setting_is_not_differentiated_silently():
    x, p = torch.rand(3, 2), torch.tensor(3.0, requires_grad=True)
    with pytest.raises(TypeError, match=r"cdist.*'p'"):
        cdist(x, x + 1, p).sum().backward()


def test_no_adapter_never_falls_back(monkeypatch):
    monkeypatch.setattr("importlib.metadata.entry_points", lambda **_: [])
    monkeypatch.delitem(ADAPTERS, "torch", raising=False)
    with pytest.raises(RuntimeError, match="no adapter for torch"):
        rules.primitive(lambda x: x)(torch.ones(2, requires_grad=True))

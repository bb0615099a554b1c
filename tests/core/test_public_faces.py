"""What `help` shows and what errors name is public."""

import importlib
import inspect
import pickle
import pydoc
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import rules
from rules import NoTangent, linalg
from rules._internal import atoms
from rules.authoring import composite
from tests.support.libraries import to

PRIVATE = re.compile(r"(?<![\w\])])_[A-Za-z]")
PACKAGES = """
    rules rules.base rules.linalg rules.special rules.fft rules.testing rules.authoring
    rules.adapting adapters.torch adapters.jax
"""


@pytest.mark.parametrize("package", PACKAGES.split())
def test_help_describes_each_public_name(package):
    module = importlib.import_module(package)
    for name in module.__all__:
        if inspect.isfunction(f := getattr(module, name)):
            assert f.__doc__, name
            text = pydoc.plain(pydoc.render_doc(f))
            assert f"function {name} " in text and not PRIVATE.search(text), text
        elif inspect.isclass(f):
            assert f.__doc__ and not any(PRIVATE.match(c.__name__) for c in f.__mro__), name
        else:
            assert not PRIVATE.match(type(f).__name__) or type(f).__module__ == "typing", name


@pytest.mark.parametrize("f", [rules.rrule, rules.frule])
def test_the_modes_are_functions_that_pickle(f):
    assert inspect.isfunction(f) and "f" in inspect.signature(f).parameters
    assert pickle.loads(pickle.dumps(f)) is f


def test_help_on_a_wrapped_function():
    text = pydoc.plain(pydoc.render_doc(rules.wrap(np.linalg.det)))
    assert "wrap(" in text and not PRIVATE.search(text), text


def test_a_helper_s_refusal_has_the_name_of_the_function_that_was_called(library):
    x = to(library, np.eye(3))
    with pytest.raises(rules.NoRuleError, match=r"^pdist: .*str\)$"):
        rules.rrule(linalg.pdist, x, "a")
    with pytest.raises(rules.NoRuleError, match=r"^pdist: .*str\)$"):
        rules.frule((NoTangent(), x, NoTangent()), linalg.pdist, x, "a")


def test_it_has_under_each_adapter():
    with pytest.raises(rules.NoRuleError, match=r"^pdist: "):
        linalg.pdist(torch.eye(3, requires_grad=True), "a").sum().backward()
    with pytest.raises((TypeError, ValueError), match=r"^pdist: "):
        jax.grad(lambda x: linalg.pdist(x, "a").sum())(jnp.eye(3))
    with pytest.raises(rules.NoRuleError, match=r"^torch.linalg.cholesky: .*dense array"):
        rules.wrap(torch.linalg.cholesky)("a")
    with pytest.raises(TypeError, match=r"^ignore_derivatives: cannot mix"):
        rules.ignore_derivatives((torch.ones(2), jnp.ones(2)))


def test_a_user_s_primitive_keeps_its_name():
    @composite
    def _among(x: rules.Array):
        return x

    with pytest.raises(rules.NoRuleError, match=r"^_among: "):
        composite(lambda x: _among("a"))(np.ones(2))


@pytest.mark.parametrize("name", ["det", "logdet", "slogdet", "inv"])
def test_debug_names_the_function_that_was_given_a_structure(name):
    A, messages = torch.zeros(4, 4, dtype=torch.float64, requires_grad=True), []
    for structure in (
        linalg.factorize,
        linalg.Triangular,
        *[lambda A: linalg.Tridiagonal(A[0, 1:], A[1], A[2, 1:])] * (name != "inv"),
        lambda A: linalg.Kronecker(A[:2, :2], torch.eye(2, dtype=A.dtype)),
        lambda A: linalg.LowRankUpdate(linalg.Diagonal(A[0]), A, A),
    ):
        try:
            with rules.debug(strict=True):
                y = getattr(linalg, name)(structure(A))
                loss = sum((x**2).sum() for x in atoms(y) if torch.is_tensor(x))
                torch.autograd.grad(loss, A, create_graph=True)[0].sum().backward()
        except FloatingPointError as error:
            messages.append(str(error))
    assert {message.partition(":")[0] for message in messages} == {name}


def test_only_public_types_are_listed():
    with pytest.raises(rules.NoRuleError, match=r"det\(Diagonal\)") as raised:
        rules.rrule(linalg.det, "a")
    listed = set(re.findall(r"det\(([A-Z]\w+)", str(raised.value)))
    assert listed <= {*linalg.__all__, *rules.__all__}


def test_an_opt_out_says_so():
    f = rules.non_differentiable(rules.primitive(lambda x: x))
    rules.opt_out(f, float)
    with pytest.raises(rules.NoRuleError, match=r"no rrule for .*float.*`opt_out` has withdrawn"):
        rules.rrule(f, 1.0)


def test_a_pullback_is_called_a_pullback():
    with pytest.raises(TypeError, match=r"^pullback\(\) missing"):
        rules.rrule(rules.base.sin, 1.0)[1]()

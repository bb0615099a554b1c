"""Calling back into AD, and fixed points."""

from dataclasses import dataclass

import numpy as np
import pytest

import rules
from rules.base import cos, tanh
from rules.testing import check_rule
from tests.support.kinds import apply

X = np.array([0.5, -1.5])


@dataclass
class Layer:
    W: object

    def __call__(self, x, b=0.0):
        return tanh(self.W @ x + b)


@pytest.mark.parametrize("x", [X, X + 0.3j, X.astype("float32")])
def test_any_function_of_the_framework(x):
    check_rule(apply, lambda x: {"a": cos(x) * x.conj(), "b": 2.0}, x, libraries="all")


def test_a_callable_dataclass_gets_its_cotangent():
    check_rule(apply, Layer(np.array([[1.0, 2], [0, 1]])), X, libraries="all", order=2)


def test_on_numpy_a_function_may_call_whatever_has_a_rule():
    check_rule(apply, lambda x: np.sum(np.sin(x) ** 2, axis=0) / np.linalg.norm(x), X)
    with pytest.raises(rules.NoRuleError, match="would drop the derivative"):
        rules.rrule(apply, lambda x: np.asarray(x) * 2, X)
    with pytest.raises(rules.NoRuleError, match="subtract.accumulate"):
        rules.rrule(apply, lambda x: np.subtract.accumulate(x), X)

"""A user's module, which the process that loads a saved graph imports."""

import numpy as np

import rules
from rules.linalg import det


@rules.primitive(host=True)
def scaled(x, *, by):
    return by * np.cumsum(x, -1)


tanh = rules.primitive(np.tanh, host=True)


@rules.primitive
def twice_det(A):
    return 2 * det(A)


def contraction(x, p):
    return rules.base.cos(x) / 8 + p


def residual(x, p):
    return contraction(x, p) - x

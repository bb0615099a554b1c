"""A host primitive and a callable object with rules, defined where a pickle can find them."""

import numpy as np

import rules
from rules import Numeric, Tangent


@rules.primitive(host=True)
def scaled_exp(a, z):
    return a * np.exp(z)


rules.scalar_rule(scaled_exp, lambda y, a, z: y / a, lambda y, a, z: y)


class Scale:
    def __init__(self, weight):
        self.weight = weight

    def __call__(self, x):
        return self.weight * x


@rules.rrule.register(Scale)
def _(f, x: Numeric):
    return f(x), lambda y_bar: (Tangent(weight=y_bar * x), y_bar * f.weight)


@rules.frule.register(Scale)
def _(dots, f, x: Numeric):
    return f(x), dots[0].weight * x + f.weight * dots[1]

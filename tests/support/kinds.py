"""The cube, defined by each kind of rule. No kernel can be differentiated by a framework."""

from dataclasses import dataclass

import numpy as np

import rules
from rules import NoTangent, Numeric, RuleConfig, Tangent, ignore_derivatives
from rules.base import pow


def _new(**options):
    return rules.primitive(lambda x: ignore_derivatives(x) ** 3, **options)


def _with_rrule(f, square=lambda x: x * x):
    rules.rrule.register(f)(lambda x: (f(x), lambda y_bar: (NoTangent(), 3 * square(x) * y_bar)))
    return f


def _with_frule(f, square=lambda x: x * x):
    rules.frule.register(f)(lambda dots, x: (f(x), 3 * square(x) * dots[1]))
    return f


@dataclass
class Point:
    x: Numeric
    label: str = "a field that is no array"


@rules.primitive
def structured(point):
    return Point(ignore_derivatives(point.x) ** 3)


@rules.rrule.register(structured)
def _(point: Point):
    return structured(point), lambda y_bar: (NoTangent(), Tangent(x=3 * point.x**2 * y_bar.x))


@rules.primitive
@dataclass
class Power:
    base: Numeric

    def __call__(self, n):
        return ignore_derivatives(self.base) ** n


@rules.rrule.register(Power)
def _(f: Power, n: int):
    return f(n), lambda y_bar: (Tangent(base=n * f.base ** (n - 1) * y_bar), NoTangent())


@rules.primitive
def apply(f, x):
    return ignore_derivatives(f(x))


@rules.rrule.register(apply)
def _(config: RuleConfig, f, x: Numeric):
    y, pullback = rules.rrule_via_ad(config, f, x)
    return y, lambda y_bar: (NoTangent(), *pullback(y_bar))


@rules.frule.register(apply)
def _(config: RuleConfig, dots, f, x: Numeric):
    return rules.frule_via_ad(config, dots[1:], f, x)


def _cube(x):
    return x * x * x


def _halfway(y, x):
    return (y + x * x * x) / 2


def _by_primitive(x):
    return pow(x, 2)


KINDS = {
    "both rules": _with_frule(_with_rrule(_new())),
    "rrule only": _with_rrule(_new()),
    "frule only": _with_frule(_new()),
    "dataclass": lambda x: structured(Point(x)).x,
    "callable object": lambda x: Power(x)(3),
    "host, in primitives": _with_rrule(_new(host=True), _by_primitive),
    "host, in NumPy": _with_frule(_with_rrule(_new(host=True), np.square), np.square),
    "with a config": lambda x: apply(_cube, x),
    "fixed_point": lambda x: rules.fixed_point(_halfway, 0.0, x),
}

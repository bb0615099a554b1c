"""Wrappers that give the usual signature to rules that take a config or a callable object."""

import functools
import inspect
from typing import Any

from rules.core.dispatch.methods import Rule
from rules.core.frameworks.configs import RuleConfig, config_for
from rules.core.values.tangents import Dots, Forward, NoTangent, Reverse
from rules.core.values.trees import see_into


def _signed(rule: Rule, model: Rule, parameters: list[inspect.Parameter]) -> Rule:
    """`rule`, with the name of `model` and these parameters, since plum dispatches on those."""
    rule.__name__ = getattr(model, "__name__", "rule")
    rule.__dict__["__signature__"] = inspect.Signature(parameters)
    return rule


def _parameters(rule: Rule) -> list[inspect.Parameter]:
    return list(inspect.signature(rule, eval_str=True).parameters.values())


def with_config(rule: Rule) -> Rule:
    """If the first parameter of `rule` is annotated `RuleConfig`, a rule that supplies it.

    The config is that of the library of the other arguments. Any other rule is returned unchanged.
    """
    if not callable(rule):
        raise TypeError(f"register: expected a function, not a {type(rule).__name__}")
    code, hints = getattr(rule, "__code__", None), getattr(rule, "__annotations__", {})
    hint = hints.get(code.co_varnames[0]) if code and code.co_argcount else None
    if hint is not RuleConfig and not (isinstance(hint, str) and hint.endswith("RuleConfig")):
        return rule

    def configured(*args: Any, **kwargs: Any) -> Any:
        return rule(config_for(rule.__name__, (*args, *kwargs.values())), *args, **kwargs)

    return _signed(configured, rule, _parameters(rule)[1:])


def _shifted(pullback: Any, y_bar: Any) -> tuple:
    return NoTangent(), *pullback(y_bar)


def for_object(cls: type, mode: str, rule: Rule) -> Rule:
    """A rule for calling an instance of `cls`, as a rule of `cls.__call__`."""
    see_into(cls)

    def reverse(*args: Any, **kwargs: Any) -> Reverse:
        if (result := rule(*args, **kwargs)) is NotImplemented:
            return NotImplemented
        y, pullback = result
        return y, functools.partial(_shifted, pullback)

    def forward(dots: Dots, /, *args: Any, **kwargs: Any) -> Forward:
        return rule(dots[1:], *args, **kwargs)

    parameters, own = _parameters(rule), int(mode == "frule")
    parameters[own] = parameters[own].replace(annotation=cls)
    return _signed(forward if own else reverse, rule, parameters)

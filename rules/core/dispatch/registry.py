"""`rrule` and `frule`: finding a rule, and the checking, copying and projecting around it."""

import functools
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from rules.backends import backend_of, quiet
from rules.backends.silence import ERROR_STATE, SILENT
from rules.core.dispatch import debugging
from rules.core.dispatch.adaptations import for_object, with_config
from rules.core.dispatch.composites import derive
from rules.core.dispatch.conversions import (
    converted_arguments,
    pulled_outward,
    pushed_inward,
)
from rules.core.dispatch.helpers import answer_for_helpers, is_helper, is_ours
from rules.core.dispatch.methods import Rule, opted_out
from rules.core.dispatch.snapshots import kept_arguments, released, unread_by, watching
from rules.core.dispatch.tables import (
    TABLES,
    NoRuleError,
    Table,
    call_method,
    known_table,
    load_translations,
    lookup,
    table_of,
)
from rules.core.values.arguments import PRIMITIVES, inspect_arguments
from rules.core.values.copies import copied
from rules.core.values.pullbacks import ProjectedPullback, fit
from rules.core.values.registry_version import RegistryVersion
from rules.core.values.spaces import space_of
from rules.core.values.tangents import Forward, NoTangent, Reverse, ZeroTangent, is_zero, unthunk
from rules.core.values.trees import atoms

F = TypeVar("F", bound=Rule)
P = ParamSpec("P")
R = TypeVar("R", covariant=True)


def method_for(table: Table, mode: str, args: tuple[Any, ...]) -> Rule:
    """The rule in `mode` for `args`, which include the defaults, or else a `NoRuleError`.

    If none is registered, it is derived from a composite's body or a kernel for these types.
    """
    rule = table.find(mode, args)
    if rule and rule is not opted_out:
        return debugging.watched(table, mode, rule) if debugging.DEPTH else rule
    found = table.resolve(args)
    if rule or not (body := found.kernel or table.body):
        raise table.no_rule(mode, args)
    if alias := known_table(body):
        return debugging.named(table, method_for)(alias, mode, alias.complete(args))
    if found.refusal:
        raise NoRuleError(found.refusal)
    return debugging.named(table, derive(table, body, mode, args))


def _or_the_next(table: Table, mode: str, rule: Rule) -> Rule:
    """`rule`, followed by the next most specific one wherever it returns `NotImplemented`."""

    @functools.wraps(rule)
    def method(*given: Any, **kwargs: Any) -> Any:
        if (result := rule(*given, **kwargs)) is not NotImplemented:
            return result
        rest, args = table.after(mode, rule), given[mode == "frule" :]
        has_body = rest.resolve(args).kernel or rest.body
        if not rest.find(mode, args) and (rest.answers(args) or not has_body):
            raise table.declined(mode, args)
        return method_for(rest, mode, args)(*given, **kwargs)

    return method


def unprojected_rrule(table: Table, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Reverse:
    """What the rule itself returns, for arguments that are already bound and inspected."""
    complete = table.complete(args)
    try:
        y, pullback = method_for(table, "rrule", complete)(*complete, **kwargs)
    except Exception as error:
        answer_for_helpers(table, error)
        raise
    return y, pullback


def run_rrule(
    table: Table, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ProjectedPullback]:
    """`rrule` on arguments that are already bound and inspected."""
    y, body = unprojected_rrule(table, args, kwargs)
    return y, ProjectedPullback(table.name, body, [*map(space_of, args)], space_of(y))


def unprojected_frule(
    table: Table, dots: Sequence[Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Forward:
    """What the rule itself returns, for arguments that are already bound and inspected."""
    complete = table.complete(args)
    rule = method_for(table, "frule", complete)
    if not isinstance(dots, (tuple, list)) or len(dots) != len(args) + 1:
        count = len(dots) if isinstance(dots, (tuple, list)) else f"a {type(dots).__name__}"
        raise TypeError(
            f"{table.name}: frule takes a tuple of {len(args) + 1} tangents, the function's own "
            f"and one per argument, but got {count}"
        )
    fitted = [fit(table.name, "tangent", space_of(a).accept, d) for a, d in zip(args, dots[1:])]
    for i in table.parameters.options:
        if i < len(args) and not (is_zero(fitted[i]) or _is_literal_zero(fitted[i])):
            raise option_error(table, i)
    dots = (unthunk(dots[0]), *fitted, *[space_of(a).zero() for a in complete[len(args) :]])
    if is_zero(dots):
        y = (table.resolve(complete).kernel or table.body or table.function)(*args, **kwargs)
        return y, space_of(y).zero()
    return rule(dots, *complete, **kwargs)


def _is_literal_zero(tangent: Any) -> bool:
    return type(tangent) is float and tangent == 0


def option_error(table: Table, position: int) -> TypeError:
    name = table.parameters.names[position]
    return TypeError(f"{table.name}: the argument {name!r} is a setting, and has no derivative")


def run_frule(
    table: Table, dots: Sequence[Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Forward:
    """`frule` on arguments that are already bound and inspected."""
    try:
        y, y_dot = unprojected_frule(table, dots, args, kwargs)
    except Exception as error:
        answer_for_helpers(table, error)
        raise
    return y, fit(table.name, "result of the frule", space_of(y).expand, y_dot)


def prepare(
    f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Table, tuple[Any, ...], dict[str, Any]]:
    """The table of `f`, and its arguments, bound and inspected.

    If `f` is a callable object whose class has the rules, it becomes the first argument.
    """
    table = lookup(f)
    if table is None and (table := known_table(call_method(type(f)))):
        args = (f, *args)
    table = table or Table(f)
    if kwargs:
        args, kwargs = table.respelled(args, kwargs)
    inspect_arguments(table.name, (*args, *kwargs.values()) if kwargs else args, None, table.takes)
    return table, *table.bind(args, kwargs)


def _conversions(f: Any, args: tuple[Any, ...]) -> list[Any]:
    table = lookup(f)
    return [*map(table.conversion_of, args)] if table and table.converts_arguments else []


def _strict_backend(args: tuple[Any, ...]) -> Any:
    backend = backend_of(*atoms(args))
    return backend if backend.is_strict and backend.is_strict() else None


class Mode(Protocol[P, R]):
    """What a type checker sees of `rrule` and `frule`."""

    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def register(self, f: Any) -> Callable[[F], F]:
        """A decorator that adds a rule for `f`, or replaces one with the same annotations."""


def _with_register(mode: Callable[P, R]) -> Mode[P, R]:
    name = mode.__name__

    def register(f: Any) -> Callable[[F], F]:
        """A decorator that adds a rule for `f`, or replaces one with the same annotations.

        If `f` is a class whose instances are callable, the rule is for calling one, and takes it
        before the arguments. A first parameter annotated `RuleConfig` is given the config.
        """
        method = call_method(f) if isinstance(f, type) else None
        table = table_of(method or f)

        def add(rule: F) -> F:
            plain = with_config(rule)
            plain = for_object(f, name, plain) if method else plain
            if not table.add_native(name, plain, None, rule):
                may_decline = plain if is_ours(rule) else _or_the_next(table, name, plain)
                table.methods(name).add(may_decline, None, [rule])
            return rule

        return add

    register.__qualname__ = f"{name}.register"
    mode.__dict__["register"] = register
    register.__module__ = "rules"  # Pickles name it there.
    return cast(Mode[P, R], mode)


@_with_register
def rrule(f: Any, /, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    """`y, pullback = rrule(f, *args, **kwargs)`: evaluate `f`, ready for reverse mode.

    `pullback(y_bar)` returns the cotangent of `f` itself, then one per positional argument. If no
    rule matches the types of the arguments, it raises `NoRuleError`. The pullback has its own copy
    of what it reads, so the arguments and `y` may be changed in place afterwards.

    `@rrule.register(f)` adds a rule, or replaces one with the same annotations. The rule takes the
    arguments of `f` and returns `y, pullback`. If `f` is a class whose instances are callable, the
    rule is for calling one, and takes it first. A first parameter annotated `RuleConfig` is given
    the config. If the rule returns `NotImplemented`, the next most specific one runs.
    """
    # Our own rules change nothing in place, and what they are given has been copied already.
    copies = not sys._getframe(1).f_globals.get("__name__", "").startswith("rules.")
    # A fast path for types that were resolved before. On small NumPy arrays, repeating the checks
    # would cost more than the rule.
    table = (
        None
        if kwargs or debugging.DEPTH
        else (type(f) is FunctionType and TABLES.get(f)) or known_table(f)
    )
    found = table and table.resolutions.get(tuple(map(type, args)))
    if not (
        found
        and found.rrule
        and found.version == RegistryVersion.number
        and found.library == "numpy"
        and not (found.nested or found.defect_in(args))
    ):
        return _look_up_and_run(f, args, kwargs, copies)
    given, unread = args, unread_by(found.rrule)
    if copies:
        args = kept_arguments(table, args, unread)  # type: ignore[arg-type]
    token = ERROR_STATE.set(SILENT)  # `quiet`, without the cost of its call.
    try:
        y, body = found.rrule(*args, *found.defaults)
    except Exception as error:
        answer_for_helpers(table, error)
        raise
    finally:
        ERROR_STATE.reset(token)
    pullback = ProjectedPullback(table.name, body, [*map(space_of, args)], space_of(y), copies)  # type: ignore[union-attr]
    return released(y, given, args, unread) if copies else y, pullback


@quiet
def _look_up_and_run(f: Any, args: Any, kwargs: Any, copies: bool) -> tuple[Any, Any]:
    if any(found := _conversions(f, args)):
        if copies:  # A sparse cotangent takes its argument's pattern, which could change.
            found = _conversions(f, tuple(s and copied(x) for s, x in zip(found, args)))
        y, pull = _look_up_and_run(f, converted_arguments(found, args), kwargs, copies)
        return y, functools.partial(pulled_outward, found, pull)
    table, given, kwargs = prepare(f, args, kwargs)
    resolution, args = table.resolve(given), given
    resolution.chosen(table, given)
    unread = unread_by(resolution.rrule)
    if copies:
        args, kwargs = kept_arguments(table, given, unread), kwargs and copied(kwargs)
    backend = _strict_backend(args)
    y, pullback = (backend.lenient(run_rrule) if backend else run_rrule)(table, args, kwargs)
    if copies:
        y, pullback.copies = released(y, given, args, unread), True
        pullback.body = watching(table, pullback.body, (args, kwargs))
    if backend:
        pullback = backend.lenient(pullback)
    if given and given[0] is f:
        return y, lambda y_bar, *, lazy=False: pullback(y_bar, lazy=lazy)[1:]
    return y, pullback


@_with_register
@quiet
def frule(dots: Sequence[Any], f: Any, /, *args: Any, **kwargs: Any) -> Forward:
    """`y, y_dot = frule(dots, f, *args, **kwargs)`: evaluate `f` and push tangents forward.

    `dots` holds the tangent of `f` itself, then one per positional argument. Those of the
    arguments given by keyword may follow, and are otherwise zero. If no rule matches the types of
    the arguments, it raises `NoRuleError`.

    `@frule.register(f)` adds a rule, as `rrule.register` does. The rule takes `dots` and then the
    arguments of `f`, and returns `y, y_dot`.
    """
    if any(found := _conversions(f, args)):
        dots, args = pushed_inward(found, dots), converted_arguments(found, args)
    table, bound, kwargs = prepare(f, args, kwargs)
    if isinstance(dots, (tuple, list)):
        own = [NoTangent()] if bound and bound[0] is f else []
        by_keyword = len(bound) - len(own) - len(args) if len(dots) == len(args) + 1 else 0
        dots = (*own, *dots, *[ZeroTangent()] * by_keyword)
    backend = _strict_backend(bound)
    return (backend.lenient(run_frule) if backend else run_frule)(table, dots, bound, kwargs)


def opt_out(f: Any, *types: Any) -> None:
    """Withdraw the rules of `f` where its leading arguments have these types.

    There `rrule` and `frule` raise NoRuleError, and a framework differentiates `f` by itself.
    A rule with narrower annotations still applies.
    """
    if isinstance(f, type) and (method := call_method(f)):
        f, types = method, (f, *types)
    table = table_of(f)
    for mode, hints in ("rrule", types), ("frule", (tuple, *types)):
        if not table.add_native(mode, opted_out, hints, opted_out):
            table.methods(mode).add(opted_out, hints)
    table.opts_out = True


def _has(mode: str, f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        if any(found := _conversions(f, args)):
            args = converted_arguments(found, args)
        table, args, _ = prepare(f, args, kwargs)
        method_for(table, mode, table.complete(args))
    except TypeError:
        return False
    return True


def has_rrule(f: Any, /, *args: Any, **kwargs: Any) -> bool:
    """Whether `rrule(f, *args, **kwargs)` would find a rule."""
    return _has("rrule", f, args, kwargs)


def has_frule(f: Any, /, *args: Any, **kwargs: Any) -> bool:
    """Whether `frule(dots, f, *args, **kwargs)` would find a rule."""
    return _has("frule", f, args, kwargs)


def registered() -> dict[Any, dict[str, list[str]]]:
    """Every function that has a rule, with its signatures under "rrule" and "frule".

    The helpers inside this package's own rules are left out.
    """
    load_translations()
    tables = {**TABLES, **{f: table() for f, table in list(PRIMITIVES.items())}}
    return {
        f: {mode: table.signatures(mode) for mode in ("rrule", "frule")}
        for f, table in tables.items()
        if f is table.function and table.is_declared and not is_helper(f)
    }

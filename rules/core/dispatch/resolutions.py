"""All that the types of a call's arguments decide, worked out once."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, get_args

from rules.backends import BACKENDS
from rules.backends.arrays import PLUGGED_IN
from rules.core.dispatch.methods import Rule, opted_out
from rules.core.values.arguments import Survey, describe, is_numeric
from rules.core.values.registry_version import RegistryVersion

if TYPE_CHECKING:
    from rules.core.dispatch.tables import Table


def format_hint(hint: Any) -> str:
    if members := get_args(hint):
        names = " | ".join(sorted(map(format_hint, members)))
        return names.replace("Array | complex | float | int", "Numeric").replace("NoneType", "None")
    return getattr(hint, "__name__", str(hint))


class Resolution(Survey):
    """What a function does with arguments of given types: which kernel and rules it runs.

    It is cached, and is valid while `version` is the current `RegistryVersion`. Rules are chosen
    only once they are needed. What types do not decide, such as a dtype or the contents of a
    container, is checked on each call.
    """

    __slots__ = (
        *("binds", "body", "defaults", "defect", "eager_rrule", "is_flat", "is_followed"),
        *("is_plain", "is_strict", "kernel", "refusal", "rrule", "rules", "settings", "version"),
    )

    def __init__(self, table: "Table", args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.version = RegistryVersion.number
        values = (*args, *kwargs.values())
        super().__init__(table.name, values)
        backend = BACKENDS[self.library]
        self.defect, self.is_strict = backend.defect, backend.is_strict

        self.kernel: Rule | None = None
        """The kernel that was registered for these types, if there is one."""
        self.refusal: str | None = None
        """The error message, if the function does not take these types."""
        self.rules: dict[str, Rule | None] | None = None
        """The rule for each mode, once `chosen` has run."""
        self.body: Rule | None = None
        """What to differentiate in place of a rule that is missing."""
        self.rrule: Rule | None = None
        """The rrule, if it takes these arguments and then `defaults`, exactly as they are."""
        self.eager_rrule: Rule | None = None
        """Its quicker form, if it has one, for arrays on the CPU that nothing differentiates."""

        self.is_flat = False
        """Whether `rrule` is known, no array is a setting or keyword, and none needs copying."""
        self.is_followed: bool | None = None
        """Whether the tracer has found that `rrule` gives one floating array."""
        self.settings = table.parameters.options if table.is_declared else []

        bound = table.bind(args, kwargs)[0]
        self.binds = len(bound) != len(args)
        self.defaults = table.complete(bound)[len(bound) :]
        if table.kernels.rules:
            self.kernel = self._chosen(table.kernels, (*bound, *self.defaults))
        alias = table.alias()
        if table.is_declared and not (self.kernel or (alias and alias.resolve(bound).kernel)):
            self.refusal = next(self._misfits(table, bound), None)
            self.rrule = None if self.refusal else self.rrule
        self.is_plain = not (self.kernel or self.refusal or self.numbers_only) and all(
            type(values[i]) is tuple for i in self.nested
        )
        """Whether the default kernel runs, and no argument but a tuple needs to be looked into."""

    def _misfits(self, table: "Table", args: tuple[Any, ...]) -> Iterator[str]:
        """An error message for each argument that does not fit an annotation of arrays or None."""
        parameters = table.parameters
        # A structure that comes first often has a method, but not for the other arguments.
        given = [*enumerate(zip(args, parameters.names))]
        for i, (value, name) in given[::-1] if args and hasattr(type(args[0]), "advice") else given:
            if value is not None and parameters.annotations[i] is None:
                yield f"{table.name}: no rule covers {name}="
            hint = parameters.array_hint(i)
            if hint and not isinstance(value, hint) and not self._has_rule_for(table, args, i):
                yield (
                    f"{table.name}: the argument {name!r} must be a dense array "
                    f"({format_hint(hint)}), not {describe(value)}"
                ) + (f". {value.advice}" if hasattr(type(value), "advice") else "")

    def _has_rule_for(self, table: "Table", bound: tuple[Any, ...], i: int) -> bool:
        """Whether a rule matches, and names a type of its own at this position."""
        for mode, rule in self.chosen(table, bound).items():
            dots = [()] * (mode == "frule")
            if rule and not is_numeric(bound[i]):
                args = (*dots, *bound, *self.defaults)
                if table.methods(mode).signature(rule, args, len(dots)).types[i] not in (
                    object,
                    Any,
                ):
                    return True
        return False

    def defect_in(self, args: tuple[Any, ...]) -> bool:
        """Whether one of the NumPy arrays among the positional `args` has a non-numeric dtype."""
        for i in self.arrays:  # noqa: SIM110
            if args[i].dtype.kind not in "fciub":
                return True
        return False

    def _chosen(self, methods: Any, args: tuple[Any, ...]) -> Rule | None:
        if methods.rules and not methods.go_by_types():
            self.version = -1
        return methods.choose(args)

    def chosen(self, table: "Table", bound: tuple[Any, ...]) -> dict[str, Rule | None]:
        """The rule for each mode, or None. The first call also fills in the fields that follow.

        A rule is passed over if the kernel for these types is more specific, since it was not
        written for that kernel.
        """
        if self.rules is not None:
            return self.rules
        args, rules = (*bound, *self.defaults), dict[str, Any]()
        for mode, dots in ("rrule", ()), ("frule", ((),)):
            methods, given = table.methods(mode), (*dots, *args)
            rule = self._chosen(methods, given)
            if rule and self.kernel:
                own = methods.signature(rule, given, len(dots))
                rule = rule if own <= table.kernels.signature(self.kernel, args) else None
            if rule and table.through_kinks and rule is not opted_out and not self.kernel:
                rule = table.through_kinks(mode, rule)
            rules[mode] = rule
        self.body = self.kernel or table.body
        self.rrule = self._shortcut(table, bound, rules)
        if not (self.mixed or self.nested):
            self.eager_rrule = getattr(self.rrule, "eager", None)
        if self.rrule and not (self.copies or table.call_type or self.library in PLUGGED_IN):
            settings = {*self.settings, *range(len(bound), len(bound) + 16)}
            self.is_flat = any(rules.values()) and settings.isdisjoint(self.arrays)
        self.rules = rules
        return rules

    def _shortcut(self, table: "Table", bound: tuple[Any, ...], rules: Any) -> Rule | None:
        """The rrule, if it can be called directly with the arguments and then `defaults`."""
        if self.binds or self.refusal or not table.is_declared:
            return None
        if not any(rules.values()) and (alias := table.alias()) and not self.kernel:
            inner = alias.resolve(bound)
            inner.chosen(alias, bound)
            self.version = min(self.version, inner.version)
            self.settings = [*self.settings, *inner.settings]
            return None if inner.defaults != self.defaults else inner.rrule
        return None if rules["rrule"] is opted_out else rules["rrule"]

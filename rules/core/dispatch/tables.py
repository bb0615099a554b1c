"""The `Table` that holds a function's kernels and rules, and finding the table of a function."""

import copy
import functools
import importlib
import inspect
import sys
from collections.abc import Mapping, Sequence
from types import FunctionType, UnionType
from typing import Any, get_args

from rules.backends.arrays import Array, F, Known, Option
from rules.core.dispatch.conversions import conversion_of
from rules.core.dispatch.helpers import is_helper
from rules.core.dispatch.helpers import is_ours as is_ours
from rules.core.dispatch.methods import Methods, Rule, opted_out, signature_of
from rules.core.dispatch.resolutions import Resolution, format_hint
from rules.core.values.arguments import PRIMITIVES, describe
from rules.core.values.registry_version import RegistryVersion
from rules.core.values.sparse_tensors import is_sparse_tensor
from rules.core.values.trees import ArrayFree


class NoRuleError(TypeError):
    """No rule matches the function and the types of its arguments."""


class Declined(NoRuleError):
    """Every rule in one mode returned `NotImplemented`. The other mode's may be transposed."""

    function: Any = None


class Parameters:
    """What the core needs of a function's signature."""

    def __init__(self, signature: inspect.Signature) -> None:
        self.signature = signature
        positional = [p for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.names = [p.name for p in positional]
        self.annotations = [p.annotation for p in positional]
        self.defaults = tuple(p.default for p in positional)
        self.required = sum(p.default is p.empty for p in positional)
        kinds = {p.kind for p in signature.parameters.values()}
        self.variadic = inspect.Parameter.VAR_POSITIONAL in kinds
        self.keywords = {n for n, p in signature.parameters.items() if p.kind == p.KEYWORD_ONLY}
        self.known = {n for n, p in signature.parameters.items() if p.annotation is Known}
        self.options = [i for i, hint in enumerate(self.annotations) if hint is Option]

    def array_hint(self, position: int) -> Any:
        """The annotation of a parameter that is declared to take arrays, else None."""
        hint = self.annotations[position] if position < len(self.names) else None
        members = get_args(hint) if isinstance(hint, UnionType) else [hint]
        return hint if Array in members else None


class Table(ArrayFree):
    """The rules of one function.

    `body`, if there is one, computes the function from other functions that have rules, and
    answers wherever no method does.
    """

    call_type: Any = None
    """The subclass of `Call` to give an adapter, if the plain one will not do."""
    converts_arguments = False
    conversion_of: Any = staticmethod(conversion_of)
    """Finds the `Conversion` of an argument, if the function `converts_arguments`."""
    is_linear = False
    """Whether `linear_rule` has declared the function linear in its first argument."""
    has_natives = False
    """Whether it is a host primitive with kernels or rules for a framework's own arrays."""
    enter: Any = None
    """Makes a call of the primitive, given the table to choose from, `args` and `kwargs`."""
    leading: Sequence[str] = ()
    """A library's names for the first parameters, which their translation may name otherwise."""
    synonyms: Mapping[str, str] = {}
    """The library's other names for keywords."""
    uncovers: Any = None
    """An optional function that is given both arguments, and returns a new first one.

    In that, the arrays that a function inside it reads from a closure have been made explicit.
    """

    def __init__(self, function: Any, name: str | None = None) -> None:
        self.function = function
        self.name: str = name or getattr(function, "__name__", type(function).__name__)
        self.rrules, self.frules, self.kernels = (Methods(self.name) for _ in range(3))
        self.body: Rule | None = None
        self.opts_out = self.is_constant = self.is_elementwise = self.has_scalar_rule = False
        self.wrapped: Any = None
        self.kinks: Sequence[Rule | None] = ()
        self.through_kinks: Any = None
        """Given a mode and a rule, the rule with NaN for its own derivative at the kinks."""
        self.resolutions: dict[tuple[Any, ...], Resolution] = {}
        self.rests: dict[Rule, tuple[int, Table]] = {}
        self.is_user_code = False
        """Whether the kernel runs a user's code, which may read or change anything."""

    def methods(self, mode: str) -> Methods:
        return self.rrules if mode == "rrule" else self.frules

    def lists(self, mode: str) -> list[Methods]:
        """Every list of rules in a mode, or of kernels if `mode` is "kernel"."""
        return [self.kernels if mode == "kernel" else self.methods(mode)]

    @property
    def has_methods(self) -> bool:
        return self.rrules.any or self.frules.any

    @property
    def has_users_rule(self) -> bool:
        return not all(map(is_ours, (*self.rrules.sources, *self.frules.sources)))

    @property
    def is_declared(self) -> bool:
        """Whether a body, a rule or a registered kernel exists to say what the parameters are."""
        return bool(self.body or self.rrules.any or self.frules.any or self.kernels.any)

    @functools.cached_property
    def parameters(self) -> Parameters:
        """The function's parameters.

        A C function has no signature, or one that includes `out`, so that of its first rule is
        used.
        """
        source = self.body or self.function
        if inspect.isfunction(inspect.unwrap(source)):
            return Parameters(inspect.signature(source))
        modes = "rrule", "frule", "kernel"
        methods, skip = next((m, k == "frule") for k in modes for m in self.lists(k) if m.any)
        rule = next(rule for rule, _ in methods.rules if rule is not opted_out)
        return Parameters(inspect.Signature([*inspect.signature(rule).parameters.values()][skip:]))

    def takes(self, x: Array, args: Sequence[Any]) -> bool:
        """Whether `x`, which is in `args` and is not dense, is a sparse tensor that may be passed.

        A user's primitive takes one wherever it takes SciPy's sparse arrays.
        """
        if not (self.is_user_code and is_sparse_tensor(x)):
            return False
        if self.has_scalar_rule or is_ours(self.function):
            return False
        hints = map(self.parameters.array_hint, range(len(self.parameters.names)))
        return not (self.is_declared and any(hint and a is x for a, hint in zip(args, hints)))

    def declared_type(self, position: int) -> Any:
        """The annotation of a primitive's parameter if it admits arrays, else `object`."""
        kernel = getattr(self.function, "__wrapped__", None)
        return (kernel and Parameters(inspect.signature(kernel)).array_hint(position)) or object

    def respelled(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        """The arguments of a library function, with its keywords changed to the translation's."""
        kwargs = dict(kwargs)
        for theirs, ours in self.synonyms.items():
            if theirs in kwargs and ours not in kwargs:
                kwargs[ours] = kwargs.pop(theirs)
        for name in self.leading[len(args) :]:
            if name not in kwargs:
                break
            args = (*args, kwargs.pop(name))
        return args, kwargs

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Move the keywords that can be positional into `args`, up to the last one given."""
        if not (self.body or (kwargs and self.is_declared)):
            return args, kwargs
        parameters = self.parameters
        names = parameters.names
        fits = parameters.required <= len(args) and (len(args) <= len(names) or parameters.variadic)
        if fits and kwargs.keys() <= parameters.keywords:
            return args, kwargs
        try:
            bound = parameters.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise NoRuleError(f"{self.name}: no rule covers this call: {error}") from None
        if kwargs.keys().isdisjoint(names):
            return args, kwargs
        count = 1 + max(i for i, name in enumerate(names) if name in bound.arguments)
        bound.apply_defaults()
        return bound.args[:count], {k: v for k, v in kwargs.items() if k not in names}

    def complete(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Append the defaults, so that a rule always sees every positional parameter."""
        if not self.is_declared or len(args) < self.parameters.required:
            return args
        return args + self.parameters.defaults[len(args) :]

    def resolve(self, args: tuple[Any, ...], kwargs: dict[str, Any] = {}) -> Resolution:  # noqa: B006
        """The `Resolution` for the types of these arguments, from the cache if it is current."""
        key = (*map(type, args), *map(type, kwargs.values()), *kwargs)
        found = self.resolutions.get(key)
        if found is None or found.version != RegistryVersion.number:
            found = Resolution(self, args, kwargs)
            if len(key) <= 16:  # Calls of every length would fill the table.
                self.resolutions[key] = found
        return found

    def find(self, mode: str, args: tuple[Any, ...]) -> Rule | None:
        """The method for the complete arguments, if any."""
        return self.resolve(args).chosen(self, args)[mode]

    def answers(self, args: tuple[Any, ...]) -> bool:
        """Whether a method of either mode matches."""
        args = self.complete(args)
        return bool(self.find("rrule", args) or self.find("frule", args))

    def alias(self) -> "Table | None":
        """The table of the body, if this function is just another name for one that has a table."""
        return known_table(self.body)

    def add_kernel(self, kernel: F) -> F:
        """Compute the function by `kernel` where the arguments have the types of its annotations.

        A kernel that is written with operators and functions that have rules needs no rule.
        If it returns `NotImplemented`, the next most specific kernel runs.
        """
        if not inspect.isfunction(kernel):
            raise TypeError(f"{self.name}.register: expected a function, not a {describe(kernel)}")
        method, types = _completed(self, kernel)

        @functools.wraps(method)
        def or_the_next(*args: Any, **kwargs: Any) -> Any:
            if (y := method(*args, **kwargs)) is not NotImplemented:
                return y
            return self.enter(self.after("kernel", method, types), args, kwargs)

        if not self.add_native("kernel", method, types, kernel):
            self.kernels.add(method if is_ours(method) else or_the_next, types, [method])
        return kernel

    def add_native(self, mode: str, method: Rule, types: Any, source: Rule) -> bool:
        """A host primitive's table keeps a method for a framework's arrays, and returns True."""
        return False

    def after(self, mode: str, method: Rule, types: Any = None) -> "Table":
        """The table to choose from once a kernel or a rule has returned `NotImplemented`."""
        version = RegistryVersion.number
        if (known := self.rests.get(method)) and known[0] == version:
            return known[1]
        rest, signature = copy.copy(self), signature_of(method, types, skip=mode == "frule")
        rest.resolutions = {}
        if mode == "kernel":
            rest.kernels = self.kernels.only(lambda *m: not signature_of(*m) <= signature)
        else:
            # A user's kernel would hide the next rule, and may be no more able to serve than this.
            rest.kernels = self.kernels.only(lambda kernel, _: is_ours(kernel))
            rest.rrules = self.rrules.only(lambda *m: not signature_of(*m) <= signature)
            rest.frules = self.frules.only(lambda *m: not signature_of(*m, skip=1) <= signature)
        self.rests[method] = version, rest
        return rest

    def declined(self, mode: str, args: tuple[Any, ...]) -> Declined:
        given = ", ".join(map(describe, args))
        error = Declined(f"{self.name}: every {mode} for ({given}) returned NotImplemented")
        error.function = self.function
        return error

    def signatures(self, mode: str) -> list[str]:
        found = [
            _format(self.name, m.signature.types[skip:], m.signature.has_varargs)
            for kind, skip in ((mode, mode == "frule"), ("kernel", False))
            for methods in self.lists(kind)
            for m in methods.listed()
            if m.implementation is not opted_out and not any(map(is_helper, m.signature.types))
        ]
        if self.body:
            found.append(f"{self.name}({', '.join(self.parameters.signature.parameters)})")
        return list(dict.fromkeys(found))

    def no_rule(self, mode: str, args: tuple[Any, ...]) -> NoRuleError:
        given = f"({', '.join(map(describe, args))})"
        if is_helper(self.function):
            return NoRuleError(f"{self.name}: no {mode} covers arguments such as {given}")
        if self.find(mode, args) is opted_out:
            cause = "`opt_out` has withdrawn its rules for these types"
        elif known := self.signatures(mode):
            cause = f"there are: {'; '.join(known)}"
        else:
            cause = f"it has no {mode} at all"
        return NoRuleError(f"no {mode} for {self.name}{given}; {cause}")


def _completed(table: Table, kernel: Rule) -> tuple[Rule, list[Any] | None]:
    """Wrap a kernel that may omit the function's last parameters, so that it accepts them all.

    The wrapper raises unless the omitted ones have their defaults. It is returned with the types to
    dispatch on.
    """
    own = Parameters(inspect.signature(kernel, eval_str=True))
    source = table.body or table.function
    if own.variadic or not inspect.isfunction(inspect.unwrap(source)):
        return kernel, None
    count, defaults = len(own.names), table.parameters.defaults

    @functools.wraps(kernel)
    def complete(*args: Any, **kwargs: Any) -> Any:
        for name, x, default in [*zip(table.parameters.names, args, defaults)][count:]:
            if type(x) is not type(default) or x != default:
                raise NoRuleError(f"{table.name}: the kernel for these types takes no {name!r}")
        return kernel(*(*args, *defaults[len(args) :])[:count], **kwargs)

    hints = [object if hint is inspect.Parameter.empty else hint for hint in own.annotations]
    return complete, hints + [object] * (len(defaults) - count)


def _format(name: str, hints: Sequence[Any], varargs: bool) -> str:
    return f"{name}({', '.join([*map(format_hint, hints), *['...'] * varargs])})"


TABLES: dict[Any, Table] = {}

# A library's functions get their translations once the program has imported it.
_TRANSLATIONS = {
    "math": "rules.translations.python",
    "numpy": "rules.translations.numpy",
    "scipy.fft": "rules.translations.scipy_fft",
    "scipy.linalg": "rules.translations.scipy_linalg",
    "scipy.signal": "rules.translations.scipy_signal",
    "scipy.sparse.linalg": "rules.translations.scipy_sparse",
    "scipy.special": "rules.translations.scipy_special",
    "torch": "rules.translations.torch",
    "jax": "rules.translations.jax",
}


def load_translations() -> None:
    for library, module in _TRANSLATIONS.items():
        if sys.modules.get(library):
            importlib.import_module(module)


def known_table(f: Any) -> Table | None:
    """The table of `f`, or None. Unlike `lookup`, it loads no translations."""
    try:
        table = TABLES.get(f)
    except TypeError:  # Unhashable.
        return None
    if table is None and type(f) is FunctionType and (reference := PRIMITIVES.get(f)):
        return reference()
    return table


def lookup(f: Any) -> Table | None:
    """The table of `f`, or None. It loads the translations if `f` is not found without them."""
    if (table := known_table(f)) is None:
        load_translations()
        return known_table(f)
    return table


def call_method(cls: type) -> Any:
    """The `__call__` of `cls`, if it is written in Python. An instance's rules are kept on it."""
    method = inspect.getattr_static(cls, "__call__", None)
    return method if inspect.isfunction(method) else None


def table_of(f: Any) -> Table:
    """The table of `f`, made if there is none."""
    if not callable(f):
        raise TypeError(f"only a callable can have rules, not {describe(f)}")
    return lookup(f) or TABLES.setdefault(f, Table(f))

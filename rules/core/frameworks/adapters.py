"""Finding a framework's adapter, and adding one.

An adapter is a module or another object with

    is_active(arrays)    might the framework be differentiating these, now or later?
    apply(call, arrays)  evaluate a `Call` under its rules, and return the flat outputs
    config               a `RuleConfig`, if rules may call back into the framework
"""

from types import SimpleNamespace
from typing import Any

from rules.backends import BACKENDS
from rules.backends.arrays import LIBRARY, PLUGGED_IN, SYMBOLIC, Array, load_adapter
from rules.backends.arrays import TRACED as TRACED
from rules.backends.plugged_in import PluggedIn
from rules.core.values.registry_version import RegistryVersion


class _Adapters(dict[str, Any]):
    def __missing__(self, library: str) -> Any:
        if adapter := load_adapter(library):
            return self.setdefault(library, adapter)
        raise RuntimeError(
            f"no adapter for {library} arrays: the entry-point group 'rules.adapters' has no "
            f"{library!r}. Install the package that provides it, instead of adding it to the path."
        )


# Nothing differentiates symbols, so a primitive in a fused formula runs its kernel.
ADAPTERS = _Adapters({SYMBOLIC: SimpleNamespace(is_active=lambda arrays: False)})


def register_adapter(
    name: str, adapter: Any, *, array_types: tuple[type, ...], backend: Any
) -> None:
    """Make primitives carry their rules into another framework, whose arrays have these types.

    `backend` has the array namespace `xp`, and whichever functions of NumPy's backend do not work
    on these arrays.
    """
    if name in ("numpy", "torch", "jax", SYMBOLIC) or (name == TRACED and name in ADAPTERS):
        raise ValueError(f"register_adapter: {name!r} is built in")
    if not (hasattr(adapter, "is_active") and hasattr(adapter, "apply") and hasattr(backend, "xp")):
        raise TypeError(
            "register_adapter: expected `is_active` and `apply`, and a backend with `xp`"
        )
    PLUGGED_IN[name], ADAPTERS[name] = tuple(array_types), adapter
    BACKENDS[name] = PluggedIn(name, backend)
    LIBRARY.clear()
    RegistryVersion.advance()
    for cls in array_types:
        Array.register(cls)

"""What the mirrors of JAX's modules have in place of its functions."""

from typing import Any

from adapters.jax.mirrored_call import MirroredCall
from rules.adapting import mirror as mirror_module

_CALLS: dict[Any, MirroredCall] = {}


def _mirrored(f: Any, path: str) -> Any:
    if not callable(f) or isinstance(f, type):
        return f
    # Loaded on first use.
    from rules.translations import jax_overrides

    if (table := jax_overrides.overridden(f)) is None:
        return f
    if table not in _CALLS:
        call = MirroredCall(
            table, path, jax_overrides.gives_values(table), jax_overrides.stays_native
        )
        jax_overrides.add_alias(_CALLS.setdefault(table, call), table)
    return _CALLS[table]


def mirror(name: str) -> None:
    """Make the module `adapters.jax.x` a mirror of `jax.x`."""
    mirror_module(name, _mirrored)

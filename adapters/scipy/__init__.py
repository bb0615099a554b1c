"""SciPy, differentiated by our rules."""

from typing import TYPE_CHECKING, Any

from rules.adapting import mirror, mirrored_function

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


def _replacement(value: Any, path: str) -> Any:
    """What stands for one of SciPy's objects, at a path such as "adapters.scipy.linalg:det"."""
    module, name = path.split(":")
    if module == "adapters.scipy.stats":
        from rules.translations.scipy_stats import mirrored

        value = mirrored(name, value)
    return mirrored_function(value, path)


mirror(__name__, _replacement)

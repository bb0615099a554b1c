"""SciPy, differentiated by our rules."""

from typing import TYPE_CHECKING, Any

from rules.adapting import mirror, mirrored_function

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


def _replacement(value: Any, path: str) -> Any:
    """What stands for one of SciPy's objects, at a path such as "adapters.scipy.linalg:det"."""
    return mirrored_function(value, path)


mirror(__name__, _replacement)

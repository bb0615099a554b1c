"""The functions of `scipy.sparse.linalg`."""

from typing import Any

import scipy.sparse.linalg

from rules import linalg
from rules.authoring import Array, floating
from rules.core.dispatch.tables import TABLES
from rules.translations import add_translations
from rules.translations.scipy_eigsh import eigsh


def _spsolve(A: Any, b: Array, permc_spec: str | None = None, use_umfpack: bool = True) -> Array:
    """The options change only the rounding. One column comes back as a vector."""
    b = floating(b)  # Integers raise the precision, as in SciPy.
    return linalg.solve(A, b[:, 0] if tuple(b.shape[1:]) == (1,) else b)


add_translations("scipy.sparse.linalg", scipy.sparse.linalg, {"spsolve": _spsolve, "eigsh": eigsh})
for f in scipy.sparse.linalg.spsolve, scipy.sparse.linalg.eigsh:
    TABLES[f].converts_arguments = True

"""The functions of `scipy.sparse.linalg`."""

from typing import Any

import scipy.sparse.linalg

from rules import linalg
from rules.authoring import Array
from rules.core.dispatch.tables import TABLES
from rules.keys import add_keys


def _spsolve(A: Any, b: Array, permc_spec: str | None = None, use_umfpack: bool = True) -> Array:
    """The options change only the rounding. One column comes back as a vector."""
    return linalg.solve(A, b[:, 0] if tuple(b.shape[1:]) == (1,) else b)


add_keys("scipy.sparse.linalg", scipy.sparse.linalg, {"spsolve": _spsolve})
TABLES[scipy.sparse.linalg.spsolve].takes_stand_ins = True

"""Running compiled kernels on torch's own threads.

Those spin for some milliseconds after each operation, and would take the cores from any others.
"""

import ctypes
import os
from typing import Any

from rules.backends import numpy as on_numpy
from rules.backends.arrays import Array
from rules.backends.torch import private

_PROCESS = os.getpid()
_parallel = getattr(ctypes.CDLL(private.EXTENSION), "GOMP_parallel", None)


def in_threads(function: Any, table: Array, count: int, kept: Any) -> None:
    # Not every build of torch has OpenMP, whose threads do not survive a fork.
    if _parallel is None or count == 1 or os.getpid() != _PROCESS:
        on_numpy.in_threads(function, table, count, kept)
    else:
        _parallel(function, ctypes.c_void_p(table.ctypes.data), count, 0)

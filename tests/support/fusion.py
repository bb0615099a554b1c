"""Running a function with every fused formula compiled, and with none."""

import contextlib
import math
from unittest import mock

from rules.backends import fusion
from rules.backends.symbolic.runs import Program


def on_arrays():
    return mock.patch.object(fusion, "LEAST", math.inf)


@contextlib.contextmanager
def compiled(expected=True):
    """Compiles at any size, and checks that compiled code has run if that is `expected`."""
    counting = mock.patch.object(Program, "_run", autospec=True, side_effect=Program._run)
    with mock.patch.object(fusion, "LEAST", 0), counting as run:
        yield
    assert run.called or not expected, "nothing was compiled"

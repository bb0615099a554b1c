"""NumPy, whose `array`, `zeros`, `r_` and their kin make arrays that can hold derivatives."""

from typing import TYPE_CHECKING

from rules.adapting import mirror, mirrored_in_numpy

if TYPE_CHECKING:
    from numpy import *  # noqa: F403

mirror(__name__, mirrored_in_numpy, keeps=True)

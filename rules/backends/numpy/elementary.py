"""What the elementary functions need beyond the array API."""

import numpy as np

__all__ = ["cosh", "exp2", "fmod", "sinh"]


cosh, sinh = np.cosh, np.sinh
"""These must be finite wherever the true value is, even where exp(x) overflows."""


exp2 = np.exp2
"""2 to the power x."""

fmod = np.fmod
"""The exact remainder, with the sign of the dividend."""

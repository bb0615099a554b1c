"""What the elementary functions need beyond the array API."""

import numpy as np

cosh, sinh = np.cosh, np.sinh
"""Finite wherever the true value is."""

exp2 = np.exp2
fmod = np.fmod
"""The exact remainder, with the sign of the dividend."""

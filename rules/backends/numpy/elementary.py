"""What the elementary functions need beyond the array API."""

import numpy as np

cosh, sinh = np.cosh, np.sinh

exp2 = np.exp2
fmod = np.fmod

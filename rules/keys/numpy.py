"""NumPy's functions."""

import numpy as np

from rules import linalg
from rules.keys import add_keys
from rules.keys.shared import linalg_norm, same

add_keys("np", np, same("sin cos exp log sqrt pow"))
add_keys(
    "np.linalg",
    np.linalg,
    {
        **same("det slogdet", linalg),
        "norm": lambda x, ord=None, axis=None, keepdims=False: linalg_norm(
            "np.linalg.norm", x, ord, axis, keepdims
        ),
    },
)

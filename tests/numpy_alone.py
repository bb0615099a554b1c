"""The sample table with no framework installed: `python -m tests.numpy_alone`."""

import importlib.util

from rules.testing import check_rule
from tests.support.samples import SAMPLES

if __name__ == "__main__":
    assert not any(map(importlib.util.find_spec, ("torch", "jax")))
    for rows in SAMPLES.values():
        for row in rows:
            dtype = "complex128" if "c" in row.kinds else "float64"
            check_rule(row.f, *row.arguments(dtype), kwargs=row.kwargs, **row.check)
    print(f"{len(SAMPLES)} functions pass on NumPy alone")

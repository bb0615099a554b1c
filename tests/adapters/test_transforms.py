"""Every kind of rule under every transform, with the exceptions that docs/transforms.md states."""

import numpy as np
import pytest

from tests.support.kinds import KINDS
from tests.support.libraries import host, to
from tests.support.transforms import OBJECTS_BREAK_GRAPHS, TRANSFORMS

X = np.array([0.5, -1.5])


def is_refused(name, order, kind):
    if kind == "fixed_point":
        return name == "compile(fullgraph=True)"
    return kind == "host, in NumPy" and order == 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row", TRANSFORMS, ids=lambda row: " ".join(row[:2]))
def test_cell(row, kind):
    framework, name, order, transform = row
    if OBJECTS_BREAK_GRAPHS and "compile" in name and kind in ("dataclass", "callable object"):
        with pytest.raises(RuntimeError, match="cannot list"):
            transform(KINDS[kind], to(framework, X))
    elif not is_refused(name, order, kind):
        got = host(transform(KINDS[kind], to(framework, X)))
        np.testing.assert_allclose(got, 3 * X**2 if order == 1 else 6 * X, rtol=1e-10)
    else:
        with pytest.raises(RuntimeError, match="no derivative of this order|disable"):
            transform(KINDS[kind], to(framework, X))

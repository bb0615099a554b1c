"""Every cell of the manual's table of transform × framework × kind of rule."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.kinds import KINDS
from tests.support.libraries import host, to
from tests.support.transforms import OBJECTS_BREAK_GRAPHS, TRANSFORMS

X = np.array([0.5, -1.5])


def table():
    page = (Path(__file__).parents[2] / "docs/transforms.md").read_text().replace("`", "")
    rows = [line.strip("| ").split(" | ") for line in page.splitlines() if line.startswith("| ")]
    return {(r[0].lower(), r[1], k): cell for r in rows[1:] for k, cell in zip(rows[0][2:], r[2:])}


CELLS = table()


def test_the_table_has_every_cell():
    assert set(CELLS) == {(*row[:2], kind) for row in TRANSFORMS for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row", TRANSFORMS, ids=lambda row: " ".join(row[:2]))
def test_cell(row, kind):
    framework, name, order, transform = row
    if OBJECTS_BREAK_GRAPHS and "compile" in name and kind in ("dataclass", "callable object"):
        with pytest.raises(RuntimeError, match="cannot list"):
            transform(KINDS[kind], to(framework, X))
    elif CELLS[framework, name, kind] == "yes":
        got = host(transform(KINDS[kind], to(framework, X)))
        np.testing.assert_allclose(got, 3 * X**2 if order == 1 else 6 * X, rtol=1e-10)
    else:
        with pytest.raises(RuntimeError, match="no derivative of this order|disable"):
            transform(KINDS[kind], to(framework, X))

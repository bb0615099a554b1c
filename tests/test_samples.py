"""Every rule, from the sample table: library × dtype × mode × order."""

import numpy as np
import pytest

import rules
from rules.core.values.trees import map_leaves
from rules.testing import check_rule
from tests.support.libraries import LIBRARIES, to
from tests.support.samples import DTYPES, SAMPLES, name_of


def cases():
    """Second order runs in double precision, and on JAX for a function's first row."""
    for f, rows in SAMPLES.items():
        for i, row in enumerate(rows):
            doubles, singles = zip(*[DTYPES[kind] for kind in row.kinds])
            for library in LIBRARIES:
                slow = library == "jax"
                for dtype in doubles[-1:] if slow and i else (*doubles, *singles):
                    second = not i and dtype == doubles[-1] if slow else dtype in doubles
                    order = 2 if second and library != "numpy" else 1
                    label = f"{name_of(f)}-{i}-{library}-{dtype}-order{order}"
                    yield pytest.param(row, library, dtype, order, id=label)


@pytest.mark.parametrize(("row", "library", "dtype", "order"), list(cases()))
def test_sample(row, library, dtype, order):
    options = {"libraries": [library], "order": order, "kwargs": row.kwargs, **row.check}
    check_rule(row.f, *row.arguments(dtype), **options)


HALVES = [("numpy", "float16"), ("torch", "float16"), ("torch", "bfloat16"), ("jax", "bfloat16")]


@pytest.mark.parametrize(("library", "dtype"), HALVES)
@pytest.mark.parametrize(
    "row",
    [rows[0] for rows in SAMPLES.values() if rows[0].half and "f" in rows[0].kinds],
    ids=lambda row: name_of(row.f),
)
def test_half_precision(row, library, dtype):
    def move(x):
        return to(library, x, dtype if x.dtype.kind == "f" else None)

    args = map_leaves(move, row.arguments("float64"), lambda x: isinstance(x, np.ndarray))
    check_rule(row.f, *args, kwargs=row.kwargs, **row.check)


def test_every_function_has_a_sample():
    ours = [f for f in rules.registered() if getattr(f, "__module__", "").startswith("rules.")]
    assert len(ours) > 10
    assert [name_of(f) for f in ours if f not in SAMPLES] == []

"""Every rule, from the sample table: library × dtype × mode × order."""

import numpy as np
import pytest

import rules
from rules.base import pow
from rules.core.dispatch.tables import is_ours
from rules.core.values.trees import map_leaves
from rules.linalg import cdist, det, eigh, norm, solve
from rules.testing import check_rule
from tests.support.fusion import compiled
from tests.support.libraries import LIBRARIES, to
from tests.support.samples import DTYPES, SAMPLES, name_of


def combinations(row, first):
    """Second order runs in double precision, and on JAX for a function's first row."""
    doubles, singles = zip(*[DTYPES[kind] for kind in row.kinds])
    for library in LIBRARIES:
        slow = library == "jax"
        for dtype in doubles[-1:] if slow and not first else (*doubles, *singles):
            second = first and dtype == doubles[-1] if slow else dtype in doubles
            yield library, dtype, 2 if second else 1


ALWAYS_TO_SECOND_ORDER = norm, pow, cdist, det, solve, eigh


def cases():
    for f, rows in SAMPLES.items():
        for i, row in enumerate(rows):
            for library, dtype, order in combinations(row, i == 0):
                always = order == 2 and (library == "numpy" or f in ALWAYS_TO_SECOND_ORDER)
                label = f"{name_of(f)}-{i}-{library}-{dtype}-order{order}"
                marks = [pytest.mark.sweep(one_in=1)] if always else []
                yield pytest.param(row, library, dtype, order, id=label, marks=marks)


@pytest.mark.sweep(one_in=2, on_jax=10)
@pytest.mark.parametrize(("row", "library", "dtype", "order"), list(cases()))
def test_sample(row, library, dtype, order):
    options = {"libraries": [library], "order": order, "kwargs": row.kwargs, **row.check}
    check_rule(row.f, *row.arguments(dtype), **options)


HALVES = [("numpy", "float16"), ("torch", "float16"), ("torch", "bfloat16"), ("jax", "bfloat16")]


HALF_CASES = [
    pytest.param(row, *half, id="{}-{}-{}".format(name_of(f), *half))
    for f, (row, *_) in SAMPLES.items()
    if row.half and "f" in row.kinds
    for half in HALVES
]


@pytest.mark.sweep(one_in=3, on_jax=10)
@pytest.mark.parametrize(("row", "library", "dtype"), HALF_CASES)
def test_half_precision(row, library, dtype):
    def move(x):
        return to(library, x, dtype if x.dtype.kind == "f" else None)

    args = map_leaves(move, row.arguments("float64"), lambda x: isinstance(x, np.ndarray))
    check_rule(row.f, *args, kwargs=row.kwargs, **row.check)


def test_every_function_has_a_sample():
    ours = [f for f in rules.registered() if is_ours(f)]
    assert len(ours) > 10
    # Finite differences cannot check the one whose purpose is to disagree with them.
    assert [name_of(f) for f in ours if f not in SAMPLES] == ["rules.ignore_derivatives"]


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("dtype", DTYPES["f"])
@pytest.mark.parametrize("f", SAMPLES, ids=name_of)
def test_with_every_fused_formula_compiled(f, dtype, library):
    for row in SAMPLES[f]:
        if "f" in row.kinds:
            options = {"libraries": [library], "kwargs": row.kwargs, **row.check}
            with compiled(expected=False):
                check_rule(row.f, *row.arguments(dtype), **options)

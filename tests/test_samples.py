"""Every rule, from the sample table: library × dtype × mode × order."""

from collections import defaultdict

import numpy as np
import pytest

import rules
from rules.core.dispatch.tables import is_ours
from rules.core.values.trees import map_leaves
from rules.testing import check_rule
from tests.support.libraries import LIBRARIES, to
from tests.support.rotation import case, one_in, one_of, usual_values
from tests.support.samples import DTYPES, SAMPLES, name_of


def combinations(row, first):
    """Second order runs in double precision, and on JAX for a function's first row."""
    doubles, singles = zip(*[DTYPES[kind] for kind in row.kinds])
    for library in LIBRARIES:
        slow = library == "jax"
        for dtype in doubles[-1:] if slow and not first else (*doubles, *singles):
            second = first and dtype == doubles[-1] if slow else dtype in doubles
            yield library, dtype, 2 if second else 1


SLOW_ON_JAX = {"linalg.eigsh-0", "linalg.eig-0", "implicit.fixed_point-0"}
"""Rows whose second order takes longest to compile."""


def usual_combinations(row, first, name):
    """Every row runs on NumPy and torch, in single precision and if complex, and at second order.

    JAX compiles for each case. It gets one of each first row, and a share of the other rows.
    """
    doubles, singles = zip(*[DTYPES[kind] for kind in row.kinds])
    # Each of the two libraries gets a real case and a complex one, in opposite precisions.
    turn = one_of([1, -1], name)
    (double, *_), (single, *_) = doubles[::turn], singles[::-turn]
    yield from [("torch", double, 2), ("torch", single, 1), ("numpy", singles[::turn][0], 1)]
    if len(doubles) > 1 or one_in(4, f"{name} on NumPy"):
        yield "numpy", doubles[::-turn][0], 2
    if not first:
        if one_in(12, f"{name} on JAX"):
            yield "jax", doubles[-1], 1
    elif name not in SLOW_ON_JAX and one_in(24, f"{name} on JAX"):
        yield "jax", doubles[-1], 2
    else:  # The JAX adapter's own tests run every function in double precision.
        yield "jax", one_of(singles, f"dtype of {name}"), 1


def cases():
    for f, rows in SAMPLES.items():
        for i, row in enumerate(rows):
            name = f"{name_of(f)}-{i}"
            usual = set(usual_combinations(row, i == 0, name))
            for combination in combinations(row, i == 0):
                label = "{}-{}-{}-order{}".format(name, *combination)
                yield case(row, *combination, id=label, usual=combination in usual)


@pytest.mark.parametrize(("row", "library", "dtype", "order"), list(cases()))
def test_sample(row, library, dtype, order):
    options = {"libraries": [library], "order": order, "kwargs": row.kwargs, **row.check}
    check_rule(row.f, *row.arguments(dtype), **options)


HALVES = [("numpy", "float16"), ("torch", "float16"), ("torch", "bfloat16"), ("jax", "bfloat16")]


HALF_CASES = [
    case(
        row,
        *half,
        id="{}-{}-{}".format(name_of(f), *half),
        usual=half == one_of(HALVES[:3] * 3 + HALVES[3:], name_of(f)),
    )
    for f, (row, *_) in SAMPLES.items()
    if row.half and "f" in row.kinds
    for half in HALVES
]


@pytest.mark.parametrize(("row", "library", "dtype"), HALF_CASES)
def test_half_precision(row, library, dtype):
    def move(x):
        return to(library, x, dtype if x.dtype.kind == "f" else None)

    args = map_leaves(move, row.arguments("float64"), lambda x: isinstance(x, np.ndarray))
    check_rule(row.f, *args, kwargs=row.kwargs, **row.check)


def test_the_usual_cases_cover_every_function_on_every_route():
    """Each case checks both modes."""
    covered = defaultdict(set)
    for row, *combination in usual_values(cases()):
        covered[id(row)].update(combination)
    for f, rows in SAMPLES.items():
        assert "jax" in covered[id(rows[0])], name_of(f)
        for row in rows:
            dtypes = [dtype for kind in row.kinds for dtype in DTYPES[kind]]
            assert covered[id(row)] >= {"numpy", "torch", 1, 2, *dtypes}, name_of(f)
    in_half = {row.f for row, *_ in usual_values(HALF_CASES)}
    assert in_half == {case.values[0].f for case in HALF_CASES}


def test_the_usual_cases_hold_every_kind_of_combination():
    """All but real first order in double precision on JAX, which the adapter's tests run."""
    every = {case.values[1:] for case in [*cases(), *HALF_CASES]}
    usual = {values[1:] for values in usual_values([*cases(), *HALF_CASES])}
    assert every - usual <= {("jax", "float64", 1)}


def test_every_function_has_a_sample():
    ours = [f for f in rules.registered() if is_ours(f)]
    assert len(ours) > 10
    # Finite differences cannot check the one whose purpose is to disagree with them.
    assert [name_of(f) for f in ours if f not in SAMPLES] == ["core.ignore_derivatives"]

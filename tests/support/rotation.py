"""Which combinations `make test` runs. The others are marked, and run in `make test-all`.

A choice depends on a name alone, so a new function changes no other function's cases.
"""

import re
import zlib
from collections import defaultdict

import pytest


def one_of(choices, name):
    return choices[zlib.crc32(name.encode()) % len(choices)]


def one_in(count, name):
    return one_of(range(count), name) == 0


def case(*values, id, usual):
    return pytest.param(*values, id=id, marks=() if usual else pytest.mark.exhaustive)


def usual_values(cases):
    return [case.values for case in cases if not case.marks]


ON_JAX = 8
"""JAX compiles for each case, so one in this many runs of those that a test repeats on it."""

OWN_ROTATION = ("test_samples.py", "test_every_function.py", "test_table.py")

SHARES = {
    "tests/adapters/jax/": 2,
    "tests/adapters/test_transforms.py": 2,
    "tests/adapters/torch/test_gradcheck.py": 2,
    "tests/adapters/torch/test_linearize.py": 4,
    "tests/adapters/torch/test_compile.py": 3,
    "tests/implicit/test_fixed_point.py::test_each_member_of_a_batch_is_right": 3,
    "tests/keys/test_op_db.py": 2,
    "tests/linalg/factorizations/test_ties.py::test_low_rank_compiled_and_mapped": 3,
    "tests/linalg/structures/test_interfaces.py::test_rrule_and_frule": 3,
    "tests/linalg/structures/test_interfaces.py::test_under_torch_compile": 3,
    "tests/linalg/structures/test_operators.py::test_what_matvec_reads": 3,
    "tests/test_accuracy.py": 3,
}

SWEEPS = (
    "tests/adapters/torch/test_override_op_db.py",
    "tests/implicit/",
    "tests/keys/",
    "tests/special/",
    "tests/test_awkward_input.py",
    "tests/test_devices.py",
    "tests/test_invariants.py",
)
"""Long lists that are slow on every library. Half of their other cases run."""


def _share(item):
    if item.path.name in OWN_ROTATION or not hasattr(item, "callspec"):
        return 1
    listed = (share for start, share in SHARES.items() if item.nodeid.startswith(start))
    if re.search(r"jax|\bjit\b", item.name):
        return next(listed, ON_JAX)
    return next(listed, 2 if item.nodeid.startswith(SWEEPS) else 1)


def rotate(items):
    """Marks all but a share of the costly cases. Every test keeps one case at least."""
    tests = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("exhaustive"):
            tests[item.path, item.originalname].append(item)
    for cases in tests.values():
        left_out = [item for item in cases if not one_in(_share(item), item.name)]
        for item in left_out[len(left_out) == len(cases) :]:
            item.add_marker(pytest.mark.exhaustive)

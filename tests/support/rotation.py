"""Which combinations `make test` runs. The others are marked, and run in `make test-all`.

A choice depends on a name alone, so a new function changes no other function's cases.
"""

import zlib

import pytest


def one_of(choices, name):
    return choices[zlib.crc32(name.encode()) % len(choices)]


def one_in(count, name):
    return one_of(range(count), name) == 0


def case(*values, id, usual):
    return pytest.param(*values, id=id, marks=() if usual else pytest.mark.exhaustive)


def usual_values(cases):
    return [case.values for case in cases if not case.marks]

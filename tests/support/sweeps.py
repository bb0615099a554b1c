"""Which cases of a generated sweep a run leaves out. A test without the mark always runs.

    @pytest.mark.sweep(one_in=4)              # a quarter of the cases of each library
    @pytest.mark.sweep(one_in=2, on_jax=10)   # fewer on JAX, which compiles for each case
    pytest.param(..., marks=pytest.mark.sweep(one_in=1))   # this case always runs

A case's id says which library it runs on.
"""

import hashlib
import math
import os
import random
import re
import subprocess
from collections import defaultdict

_LIBRARIES = {"jax": r"jax|\bjit\b", "torch": r"torch|autograd", "numpy": r"numpy|scipy"}


def seed_of(root):
    """SEED if it is set, or else the commit. A copy without git has a digest of its source."""
    if seed := os.environ.get("SEED"):
        return seed
    if (root / ".git").exists():
        head = subprocess.run("git rev-parse HEAD", shell=True, cwd=root, capture_output=True)
        if head.returncode == 0:
            return head.stdout.decode()[:8]
    files = [
        file for name in ("rules", "adapters", "tests") for file in root.glob(f"{name}/**/*.py")
    ]
    return hashlib.sha1(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:8]


def _library(case):
    return next((name for name, words in _LIBRARIES.items() if re.search(words, case, re.I)), None)


def _rate(library, one_in, on_jax=None):
    return on_jax if library == "jax" and on_jax else one_in


def left_out(items, seed):
    """Each test's share is drawn for each library and rounded up, so that none is left empty."""
    groups = defaultdict(list)
    for item in items:
        # A case's own mark comes after that of its test.
        if marks := [mark for mark in item.own_markers if mark.name == "sweep"]:
            test, _, case = item.nodeid.partition("[")
            library = _library(case)
            groups[test, library, _rate(library, *marks[-1].args, **marks[-1].kwargs)].append(item)
    for (test, library, one_in), cases in groups.items():
        random.Random(f"{seed} {test} {library}").shuffle(cases)
        yield from cases[math.ceil(len(cases) / one_in) :]

"""Each release's files open in a process that has imported nothing of ours."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import importlib, pickle, sys
named, values = pickle.load(open(sys.argv[1] + "/objects.pickle", "rb"))
assert len(named) > 200
for (package, name), value in named.items():
    assert value is getattr(importlib.import_module(package), name), name
    assert pickle.loads(pickle.dumps(value)) is value, name

import numpy as np, torch, rules
from tests.released import stored
now = stored.values()
assert values["tangents"] == now["tangents"] and values["missing"].reason == "no"
assert all(values[key] is now[key] for key in ("torch key", "JAX key", "ufunc key"))
assert values["projection"]((2 + 1j, {"a": 1}, rules.Tangent(z=1)))[0] == 2
for then, result in zip(values["results"], now["results"], strict=True):
    assert type(then) is type(result) and all(map(np.allclose, then, result))

with torch.serialization.safe_globals([rules.linalg.norm, rules.base.tanh, rules.Tangent]):
    saved = torch.load(sys.argv[1] + "/checkpoint.pt", weights_only=True)
assert saved["loss"] is rules.linalg.norm and saved["step"].weight.tolist() == [1, 1]
"""
HERE = Path(__file__).parent


@pytest.mark.parametrize("file", sorted(HERE.glob("*/objects.pickle")), ids=lambda p: p.parent.name)
def test_a_release_opens(file):
    subprocess.run([sys.executable, "-c", PROGRAM, file.parent], cwd=HERE.parents[1], check=True)

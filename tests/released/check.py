"""`python check.py FOLDER` migrates and opens a release's files, and uses what they hold."""

import importlib
import io
import pickle
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import rules_x
import torch
from numpy.testing import assert_allclose

import adapters.torch
import rules
from rules import linalg
from rules._internal import atoms
from rules.migrate import migrated


def assert_same(now, then):
    now, then = ([x for x in atoms(v) if isinstance(x, rules.Numeric)] for v in (now, then))
    assert now
    for x, y in zip(now, then, strict=True):
        assert_allclose(x, y, rtol=1e-9, atol=1e-11)


def check_names(stored):
    assert len(stored["named"]) > 200
    for (package, name), value in stored["named"].items():
        assert value is getattr(importlib.import_module(package), name), name
    now = rules_x.singletons()
    for kind, values in stored["singletons"].items():
        assert all(x is y for x, y in zip(values, now[kind], strict=True)), kind
    assert not hasattr(rules.rrule, "_known")


def check_values(stored):
    now = rules_x.values()
    assert stored["strings"] == ["rules.linalg.determinants", *now["strings"][1:]]
    assert stored["module"] == "rules.core.tangents" and type(stored["own"]) is rules_x.Tangent
    assert stored["tangents"] == now["tangents"]
    assert [*map(type, stored["results"])] == [*map(type, now["results"])]
    assert_same(stored["results"], now["results"])
    assert [*map(type, stored["configs"])] == [*map(type, now["configs"])]
    assert type(stored["error"]) is rules.NoRuleError and stored["error"].args == ("none",)
    for then, f in zip(stored.get("transforms", ()), now["transforms"]):
        assert_same(then(rules_x.A[0]), f(rules_x.A[0]))
    if "projection" in stored:
        point = rules.Tangent(x=1j)
        fitted = stored["projection"]((2 + 1j, {"a": 1}, rules.Tangent(z=1), point, 5))
        assert fitted[:3] == (2, {"a": rules.NoTangent()}, rules.Tangent(z=1)) and fitted[3].x == 0
        assert stored["missing"].reason == "no" and rules.unthunk(stored["thunk"]) == 2


def check_overrides(stored):
    x = torch.ones(2, 2, requires_grad=True)

    def overridden(block):
        functions = torch.linalg.norm, torch.linalg.det
        with block:
            ours = [type(f(x).grad_fn) for f in functions]
        return [cls is not type(f(x).grad_fn) for cls, f in zip(ours, functions)]

    assert [*map(overridden, stored["overrides"])] == [[True, False], [True, True]]


def check_structures(stored):
    for name, S in stored["structures"].items():
        answers = rules_x.uses(name, S)
        assert_same(answers, stored["answers"][name])
        assert_allclose(answers[0] @ answers[1], np.arange(1.0, 5), err_msg=name)


def check_model(model):
    now, x = rules_x.Model(), torch.ones(4, dtype=torch.float64, requires_grad=True)
    if not model.structures:
        now.structures = []
    answers = [(y := m(x), torch.autograd.grad(y, (x, m.weight))) for m in (model, now)]
    torch.testing.assert_close(*answers)


def check_checkpoint(path, **options):
    factors = linalg.factorize(torch.tensor(rules_x.A))
    with torch.serialization.safe_globals(
        [linalg.norm, rules.Tangent, linalg.QRResult, type(factors)]
    ):
        stored = torch.load(path, weights_only=True, **options)
    assert stored["loss"] is linalg.norm and stored["step"].weight.tolist() == [1, 1]
    assert stored["result"].R.tolist() == [[1, 0], [0, 1]]
    assert stored["step"].weight.data_ptr() % 64 == 0
    assert linalg.det(stored.get("factors", factors)) == linalg.det(factors)


def check(folder):
    with zipfile.ZipFile(folder / "pickles.zip") as archive:
        for protocol in range(6):
            stored = pickle.loads(migrated(archive.read(f"{protocol}.pickle")))
            for part in check_names, check_values, check_overrides, check_structures:
                part(stored)
    assert type(stored["overrides"][0]) is type(adapters.torch.override())
    for kind in "zip", "legacy":
        data = migrated((folder / f"model-{kind}.pt").read_bytes())
        check_model(torch.load(io.BytesIO(data), weights_only=False))
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "new.pt")
            path.write_bytes(migrated((folder / f"checkpoint-{kind}.pt").read_bytes()))
            check_checkpoint(path, mmap=kind == "zip")


if __name__ == "__main__":
    check(Path(sys.argv[1]))

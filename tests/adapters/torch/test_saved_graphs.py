"""Saved graphs give eager's values in a process that has imported nothing but the adapter."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map

import rules
from rules import base, linalg
from rules.core.values.trees import map_leaves
from tests.support import exported as users
from tests.support.flat import Flat
from tests.support.samples import DTYPES, SAMPLES
from tests.support.structures import KINDS

LOAD = """
import sys, torch, adapters.torch
from torch.utils._pytree import tree_leaves, tree_structure

def check(name):
    program = torch.export.load(f"{sys.argv[1]}/{name}.pt2").module()
    for args, expected in torch.load(f"{sys.argv[1]}/{name}.pt", weights_only=False):
        y = program(*args)
        assert tree_structure(y) == tree_structure(expected), name
        torch.testing.assert_close(tree_leaves(y), tree_leaves(expected), equal_nan=True)
    return program

def refused(f, words):
    try:
        f()
    except RuntimeError as error:
        assert words in str(error), error
    else:
        raise AssertionError(words)

programs = {name: check(name) for name in sys.argv[2:]}
"""
USERS = """
refused(lambda: check("users"), "Import that")
import tests.support.exported
check("users")
refused(lambda: check("closure"), "only in the process")
A = torch.diag(torch.arange(5.0)).double().requires_grad_()
refused(lambda: programs["sin"](A).sum().backward(), "sin: a saved graph holds no rule")
assert torch.autograd.grad(programs["det"](A), A)[0][0, 0].round() == 24
"""


class Model(torch.nn.Module):
    def __init__(self, f):
        super().__init__()
        self.f = f

    def forward(self, *args):
        return self.f(*args)


def zero_row(x):
    """New data that take the other side of a branch: a singular matrix, or a norm of 0."""
    if not (x.is_floating_point() or x.is_complex()) or x.ndim < 2 or not x.numel():
        return x
    return x.index_fill(-2, torch.tensor(0), 0)


def save(folder, name, f, *args, lowered=False):
    program = torch.export.export(Model(f), args)
    program = program.run_decompositions() if lowered else program
    torch.export.save(program, folder / f"{name}.pt2")
    cases = [args, tree_map(zero_row, args)]
    torch.save([(case, f(*case)) for case in cases], folder / f"{name}.pt")
    assert "chainrules.call_" not in str(program.graph) or name == "closure"
    return name


def load(folder, names, more=""):
    command = [sys.executable, "-c", LOAD + more, str(folder), *names]
    subprocess.run(command, check=True, cwd=Path(rules.__file__).parents[1])


def on_structure(A, b):
    return linalg.solve(A, b), linalg.slogdet(A), linalg.matrix_transpose(A)


def structure(name):
    A = KINDS[name].build(*[x[0].real for x in KINDS[name].fields])
    A = map_leaves(torch.tensor, A, lambda x: isinstance(x, (np.ndarray, np.floating)))
    return A, torch.ones(6).double()


def by_users(x):
    solutions = rules.fixed_point(users.contraction, 0.0, x), rules.root(users.residual, 0.0, x)
    return users.scaled(x, by=np.arange(5.0)), users.tanh(x), solutions


def test_in_another_process(tmp_path):
    A = torch.sin(torch.arange(25.0).double() ** 2).reshape(5, 5)
    save(tmp_path, "users", by_users, A, lowered=True)
    save(tmp_path, "closure", rules.primitive(lambda x: 2 * x, host=True), A)

    def several(A):
        jv = rules.special.jv(1, A)
        return linalg.norm(A, axis=-1), linalg.expm(A), jv, linalg.qr(A), users.twice_det(A)

    names = [
        save(tmp_path, "det", linalg.det, A),
        save(tmp_path, "sin", base.sin, A),
        save(tmp_path, "several", several, A, lowered=True),
        save(tmp_path, "sparse", on_structure, *structure("PositiveDefinite Sparse")),
    ]
    load(tmp_path, names, USERS)


@pytest.mark.unsampled
def test_every_function_and_structure(tmp_path):
    """The samples of `fixed_point` and `root` are lambdas, and so are those of `Operator`."""
    rows = [SAMPLES[f][0] for f in SAMPLES if f not in (rules.fixed_point, rules.root)]
    calls = [Flat(row, DTYPES[row.kinds[0]][0]) for row in rows]
    inputs = [[*map(torch.tensor, call.points)] for call in calls]
    save(tmp_path, "functions", lambda xs: [*map(Flat.call, calls, xs)], inputs)
    pairs = [structure(name) for name in KINDS if "Operator" not in name]
    save(tmp_path, "structures", lambda pairs: [on_structure(*pair) for pair in pairs], pairs)
    load(tmp_path, ["functions", "structures"])

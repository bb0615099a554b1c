"""What mypy and pyright make of a user's script, and of a call of each public function."""

import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rules
from tests.support.samples import SAMPLES

ROOT = Path(rules.__file__).parents[1]

# The frameworks' own annotations take minutes to read.
OUTLINES = {
    "torch/__init__.pyi": """
from . import nn as nn
class Tensor:
    requires_grad: bool
    def detach(self) -> Tensor: ...
    def sum(self) -> Tensor: ...
""",
    "numpy/__init__.pyi": """
from typing import Any
class ndarray:
    def __gt__(self, other: Any) -> ndarray: ...
def __getattr__(name: str) -> Any: ...
""",
    "torch/nn.pyi": "import torch\nclass Parameter(torch.Tensor): ...",
    "jax/__init__.pyi": "class Array:\n    def block_until_ready(self) -> Array: ...",
}
MYPY = f"""
[mypy]
mypy_path = {ROOT}
warn_unused_ignores = True
explicit_package_bases = True
follow_imports = silent
cache_dir = {os.devnull}
[mypy-rules.*,adapters.*]
ignore_errors = True
"""


class Name(str):
    __repr__ = str.__str__


def spelled(value):
    """A sample's argument, as source."""
    if isinstance(value, (tuple, list)):
        return type(value)(map(spelled, value)) if type(value) in (tuple, list) else Name("other")
    if isinstance(value, np.ndarray):
        return Name("t")
    is_literal = type(value) in (bool, int, float, str, type(None))
    return Name(repr(value).replace("inf", "1e999") if is_literal else "other")


def calls():
    """Each function's first sample, with tensors. An array result is a tensor, and no other is."""
    yield "import rules, torch\nfrom typing import assert_type"
    yield "def calls(t: torch.Tensor, other: object) -> None:"
    for package in rules.base, rules.linalg, rules.special, rules.fft:
        for name in package.__all__:
            if inspect.isclass(f := getattr(package, name)):
                continue
            sample = SAMPLES[f][0]
            options = [f"{k}={spelled(v)!r}" for k, v in sample.kwargs.items()]
            args = ", ".join([*map(repr, spelled(sample.args)), *options])
            call = f"{package.__name__}.{name}({args})"
            if inspect.signature(f).return_annotation not in (rules.Array, rules.Numeric):
                yield f"    {call}.count  # A tuple has it, and a tensor does not."
            elif name not in ("block", "to_dense"):  # Their tensors lie deeper in the argument.
                yield f"    assert_type({call}, torch.Tensor)"


@pytest.fixture
def project(tmp_path):
    shutil.copy(Path(__file__).with_name("script.py"), tmp_path)
    (tmp_path / "calls.py").write_text("\n".join(calls()))
    return tmp_path


def passes(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("real", [False, True])
def test_mypy(project, real):
    for name, text in {} if real else OUTLINES.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text)
    (project / "mypy.ini").write_text(MYPY)
    alone = [] if real else ["--no-site-packages"]
    passes(sys.executable, "-m", "mypy", *alone, "script.py", "calls.py", cwd=project)


def test_pyright(project):
    settings = {
        "extraPaths": [str(ROOT)],
        "typeCheckingMode": "standard",
        "enableTypeIgnoreComments": True,
        "reportUnnecessaryTypeIgnoreComment": "error",
    }
    (project / "pyrightconfig.json").write_text(json.dumps(settings))
    passes(sys.executable, "-m", "basedpyright", "--pythonpath", sys.executable, cwd=project)

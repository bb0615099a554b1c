"""The public names, what `import rules` loads, and installing outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import rules

ROOT = Path(__file__).parents[1]

PUBLIC = """
    Array JaxArray NumpyArray TorchArray Numeric namespace
    rrule frule has_rrule has_frule registered NoRuleError primitive Like
    NoTangent ZeroTangent Thunk unthunk ProjectTo
    scalar_rule linear_rule non_differentiable
    Tangent zero_tangent opt_out not_implemented ignore_derivatives debug masked
    RuleConfig rrule_via_ad frule_via_ad fixed_point root register_adapter
    grad value_and_grad jacobian hessian vjp jvp wrap register_container tangent_space Space
    adapting authoring base fft linalg special stats testing
"""


def run(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_public_names():
    assert sorted(rules.__all__) == sorted(PUBLIC.split())


def test_numpy_alone_is_enough_and_loads_nothing_else():
    program = """if True:
        import sys
        import numpy as np, rules
        print(sorted({"torch", "jax", "scipy"} & set(sys.modules)))
        sys.modules["torch"] = sys.modules["jax"] = None
        print(rules.rrule(np.linalg.det, np.diag([0.0, 1, 2, 3]))[1](1.0)[1][0, 0].round(9))
        rules.testing.check_rule(rules.linalg.norm, np.ones(3), libraries="all")
    """
    assert run(sys.executable, "-c", program).split() == ["[]", "6.0"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(source, tmp_path, monkeypatch):
    """The new environment borrows the dependencies, but not the editable install."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    copy, python = tmp_path / "source", tmp_path / "env/bin/python"
    for name in ("rules", "adapters"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-build-isolation"]
    if source == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, copy)
        (package,) = tmp_path.glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
            run("git", *step, cwd=copy)
        package = f"git+{copy.as_uri()}"
    venv.create(tmp_path / "env")
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    run(*pip, "install", *offline, "--target", site, package)
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    program = """if True:
        import rules
        from rules.linalg import norm
        import jax, torch
        x = torch.zeros(2, requires_grad=True)
        norm(x).backward()
        print(x.grad.tolist(), jax.grad(norm)(jax.numpy.zeros(2)).tolist())
        print(rules.rrule(torch.sin, torch.zeros(()))[1](1.0)[1].item(), rules.__file__)
    """
    lines = run(python, "-c", program, cwd=site.parent).splitlines()
    assert lines == ["[0.0, 0.0] [0.0, 0.0]", f"1.0 {site / 'rules/__init__.py'}"]
    assert (site / "rules/py.typed").exists() and not (site / "adapters/__init__.py").exists()


def test_loading_the_jax_adapter_inside_jit_does_not_compile_twice():
    program = """if True:
        import jax, rules
        traces = []
        f = jax.jit(jax.grad(lambda x: traces.append(1) or rules.linalg.norm(x)))
        for _ in range(2):
            f(jax.numpy.ones(3))
        print(len(traces))
    """
    assert run(sys.executable, "-c", program) == "1"

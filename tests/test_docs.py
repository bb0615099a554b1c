"""The manual's code runs, it builds, and its reference has every public name."""

import html
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import rules

ROOT = Path(__file__).parents[1]
PAGES = [
    p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in p.read_text()
]
SUBMODULES = [f"rules.{name}" for name in rules.__all__ if inspect.ismodule(getattr(rules, name))]
MODULES = ["rules", *SUBMODULES, "adapters.torch", "adapters.jax"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_code_block(page):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    assert "assert" in code or "check_rule" in code
    with jax.enable_x64(False):
        exec(compile(code, page.name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("package", [rules.base, rules.linalg, rules.special, rules.fft])
def test_every_function_states_its_derivative(package):
    words = re.compile(r"slope|gradient|derivative|adjoint|cotangents|_dot|_bar", re.I)
    functions = [f for f in map(vars(package).get, package.__all__) if inspect.isfunction(f)]
    assert [f.__name__ for f in functions if not words.search(f.__doc__ or "")] == []


def public(module):
    module = importlib.import_module(module)
    members = {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    return {path: x for path, x in members.items() if not inspect.ismodule(x)}


def entries(page):
    """The text under each heading of a built page, by its anchor."""
    _, *parts = re.split(r'<h2 id="([^"]+)"[^>]*>', page.read_text())
    texts = [html.unescape(re.sub(r"<[^>]*>", "", part)) for part in parts[1::2]]
    return dict(zip(parts[::2], texts))


def letters(text):
    """What is left of a text, however it is laid out."""
    return re.sub(r"[\s`-]", "", text)


def test_the_manual_builds_with_an_entry_for_every_public_name(tmp_path):
    """One test, since each worker would build the manual again for a fixture."""
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    found, names = {}, {}
    for module in MODULES:
        found |= entries(tmp_path / "reference" / module / "index.html")
        names |= public(module)
    assert sorted(found) == sorted(names)

    # Markdown would take parts of formulas for emphasis, links and tags.
    docstrings = {path: f.__doc__ or "" for path, f in names.items() if inspect.isfunction(f)}
    assert [p for p, text in docstrings.items() if letters(text) not in letters(found[p])] == []

    assert "sum(x:Numeric,/,*,axis:Axes=None," in letters(found["rules.base.sum"])
    assert "det(A:Array,/)" in letters(found["rules.linalg.det"])
    assert "Diagonal(diagonal:Array)" in letters(found["rules.linalg.Diagonal"])
    for path, function in [
        ("rules.special.expit", "torch.sigmoid"),
        ("rules.base.cumulative_sum", "np.cumsum"),
        ("rules.linalg.svd", "jnp.linalg.svd"),
        ("rules.linalg.expm", "torch.matrix_exp"),
    ]:
        assert function in re.split(r"[\s,]+", found[path].partition("Library functions:")[2])
    assert "np.sum" not in found["rules.base.astype"]

    page = (tmp_path / "reference" / "coverage" / "index.html").read_text()
    rows = re.findall(r"^([a-z.]+)((?:\n\d+){4})$", re.sub(r"<[^>]*>", "", page), re.MULTILINE)
    counts = {module: [*map(int, cells.split())] for module, cells in rows}
    assert len(counts) == 9
    for module in "numpy", "numpy.linalg", "numpy.fft":
        functions, ours, in_jax, in_autograd = counts[module]
        assert functions >= ours >= in_jax > in_autograd > 0

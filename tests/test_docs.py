"""The manual's code runs, its reference is current, and it builds."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from docs import reference

ROOT = Path(__file__).parents[1]
PAGES = [
    p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in p.read_text()
]


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text() == reference.page(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_code_block(page):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    assert "assert" in code or "check_rule" in code
    with jax.enable_x64(False):
        exec(compile(code, page.name, "exec"), {"__name__": "__main__"})


def test_the_manual_builds(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    assert (tmp_path / "index.html").exists()

"""Real files of each release, which `write.py` stored, open after their migration."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RELEASES = sorted(file.parent for file in HERE.glob("*/pickles.zip"))


def run(*arguments):
    environment = {**os.environ, "PYTHONPATH": str(HERE.parents[1])}
    subprocess.run([sys.executable, *arguments], cwd=HERE, env=environment, check=True)


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_a_release_opens(folder):
    run("check.py", folder)


def test_what_is_stored_now_names_only_public_packages():
    run("names.py")

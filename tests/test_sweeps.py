"""Which cases a run of the suite chooses, and how it is repeated."""

import itertools
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.sweeps import left_out, seed_of

ROOT = Path(__file__).parents[1]
ROUTES = ["numpy", "autograd", "jit"]


class Item(NamedTuple):
    nodeid: str
    options: tuple = ()

    @property
    def own_markers(self):
        return [pytest.mark.sweep(**dict(self.options)).mark] if self.options else []


def sweep(count, **options):
    cases = itertools.product(range(count), ROUTES)
    return [Item(f"test_jax.py::test[{i}-{route}]", (*options.items(),)) for i, route in cases]


def chosen(items, seed):
    return set(items) - set(left_out(items, seed))


def routes(items):
    return Counter(re.search(r"-(\w+)]", item.nodeid)[1] for item in items)


def test_a_test_without_the_mark_runs_every_case():
    assert len(chosen(sweep(50), "a")) == 150


def test_each_library_gets_its_share_and_one_case_at_least():
    for seed in range(20):
        assert routes(chosen(sweep(3, one_in=100), seed)) == dict.fromkeys(ROUTES, 1)
        shares = routes(chosen(sweep(40, one_in=4, on_jax=20), seed))
        assert shares == {"numpy": 10, "autograd": 10, "jit": 2}


def test_a_case_can_ask_to_run_always():
    always = Item("test_jax.py::test[hard-jit]", (("one_in", 1),))
    assert all(always in chosen([*sweep(9, one_in=9), always], seed) for seed in range(20))


def test_a_seed_repeats_its_choice_and_other_seeds_reach_every_case():
    items = sweep(40, one_in=4)
    assert chosen(items, "a") == chosen(items, "a") != chosen(items, "b")
    assert set().union(*[chosen(items, seed) for seed in range(40)]) == set(items)


def test_the_seed_follows_the_commit_or_else_the_source(tmp_path, monkeypatch):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *identity, *words], cwd=tmp_path, check=True, capture_output=True)

    monkeypatch.delenv("SEED")
    (tmp_path / "rules").mkdir()
    seeds = []
    for text in "x = 1", "x = 2":
        (tmp_path / "rules/a.py").write_text(text)
        seeds.append(seed_of(tmp_path))
    git("init")
    for message in "First", "Second":
        git("commit", "--allow-empty", "-m", message)
        seeds.append(seed_of(tmp_path))
    assert len(set(seeds)) == 4 and seed_of(tmp_path) == seeds[-1]
    monkeypatch.setenv("SEED", "7")
    assert seed_of(tmp_path) == "7"


def test_workers_share_the_seed_that_a_quiet_run_prints(tmp_path):
    def run(*options, seed=""):
        command = [sys.executable, "-m", "pytest", "-q", "-rp", "-p", "tests.conftest", *options]
        env = os.environ | {"SEED": seed, "DEVICE": "cpu", "PYTHONPATH": str(ROOT)}
        output = subprocess.check_output(command, cwd=tmp_path, env=env, text=True)
        return re.search(r"SEED=(\w+)", output)[1], set(re.findall(r"PASSED (.*)", output))

    (tmp_path / "pyproject.toml").write_text((ROOT / "pyproject.toml").read_text())
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_it.py").write_text(
        "import pytest\n"
        "@pytest.mark.sweep(one_in=10)\n"
        "@pytest.mark.parametrize('i', range(30))\n"
        "def test(i, library): ..."
    )
    seed, passed = run("-n", "2")
    (tmp_path / "tests/more.py").write_text("x = 1")
    assert len(passed) == 9 and run(seed=seed) == (seed, passed)


def test_the_main_functions_always_run_at_second_order_on_jax():
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "tests/test_samples.py"]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    found = set(re.findall(r"\.(\w+)-0-jax-\w+-order2", output))
    assert found >= {"norm", "pow", "cdist", "det", "solve", "eigh"}

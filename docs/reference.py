"""Writes reference.md from the registry: `python docs/reference.py`."""

import importlib
import inspect
import re
from collections import defaultdict
from pathlib import Path

import rules
from rules.core.dispatch.tables import lookup

LIBRARIES = ["jax", "scipy.fft", "scipy.linalg", "scipy.sparse.linalg", "scipy.special", "torch"]
PAGE = Path(__file__).with_suffix(".md")


def signature(f):
    parameters = inspect.signature(f).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return f"{f.__name__}{bare}"


def cell(text):
    return " ".join(text.split()).replace("|", r"\|").replace("*", r"\*")


def page():
    for library in LIBRARIES:
        importlib.import_module(library)
    registered = rules.registered()
    lines = [
        "# Function reference",
        "",
        "Every function here has an rrule and an frule on NumPy, torch and JAX. This page is",
        "generated from the registry by `make docs`.",
    ]
    ours = set()
    for module in (rules.base, rules.linalg, rules.special, rules.fft):
        lines += ["", f"## {module.__name__}", "", "| Function | Meaning |", "|---|---|"]
        functions = [f for f in map(vars(module).get, sorted(module.__all__)) if f in registered]
        lines += [f"| `{signature(f)}` | {cell(inspect.getdoc(f))} |" for f in functions]
        ours.update(functions)
    keys, constants = defaultdict(list), defaultdict(list)
    for table in (lookup(f) for f in registered if f not in ours):
        if match := re.fullmatch(r"(.+)\.(\w+)", table.name):
            (keys if table.body else constants)[match[1]].append(match[2])
    for title, text, names in (
        (
            "The libraries' own functions",
            "These and their aliases are keys for the same rules, as in `rules.rrule(np.sin, x)`.\n"
            "Each keeps its library's meaning and defaults. An option that we don't cover raises.",
            keys,
        ),
        ("Non-differentiable functions", "These give `NoTangent`.", constants),
    ):
        lines += ["", f"## {title}", "", text, "", "| Module | Functions |", "|---|---|"]
        lines += [f"| `{m}` | `{' '.join(sorted(names[m]))}` |" for m in sorted(names)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())

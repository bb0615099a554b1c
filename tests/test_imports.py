"""Imports point one way, and each framework's private names stand in one file."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import rules

ROOT = Path(rules.__file__).parents[1]
FILES = sorted(p for top in ("rules", "adapters") for p in (ROOT / top).rglob("*.py"))

CORE = "values frameworks dispatch calls primitives host definitions shorthands tracing"
BASE = "elementwise manipulation reductions"
LINALG = "checks matrices systems small gaps products operands solves ties factorizations"
LINALG += " determinants norms functions iterative structures"
TOOLS = "rules.authoring", "rules._internal"
ALLOWED = {}


def in_order(package, names, *below):
    """Each part of a package may import those before it."""
    parts = [f"{package}.{name}" for name in names.split()]
    ALLOWED.update({part: (*below, *parts[: i + 1]) for i, part in enumerate(parts)})
    ALLOWED[package] = (*below, package)


in_order("rules.backends", "")
in_order("rules.core", CORE, "rules.backends")
in_order("rules.base", BASE, *TOOLS)
in_order("rules.linalg", LINALG, *TOOLS, "rules.base")
for surface in *TOOLS, "rules.adapting":
    in_order(surface, "", "rules.backends", "rules.core")
for rule_set in "rules.special", "rules.fft":
    in_order(rule_set, "", *TOOLS, "rules.base")
in_order("rules.stats", "", *TOOLS, "rules.base", "rules.linalg", "rules.special")
in_order("rules.implicit", "", *TOOLS, "rules.base", "rules.linalg")
for name in "torch", "jax":
    in_order(f"adapters.{name}", "", "rules.adapting", f"rules.backends.{name}")
for name in "numpy", "scipy":
    in_order(f"adapters.{name}", "", "rules.adapting", "rules.translations")
ALLOWED["adapters.torch"] += ("rules.linalg",)  # For the classes in saved graphs.
ALLOWED["adapters.torch.overriding"] = (*ALLOWED["adapters.torch"], "rules.translations")
ALLOWED["adapters.jax.mirrors"] = (*ALLOWED["adapters.jax"], "rules.translations")
ALLOWED["adapters.jax.exporting"] = ("rules.linalg",)
LOWER = tuple(name for name in ALLOWED if name.startswith("rules."))
ALLOWED |= {
    name: (*LOWER, name) for name in ("rules.translations", "rules.testing", "rules._stored")
}
ALLOWED["rules._stored"] += ("rules.translations",)
ALLOWED["rules.migrate"] = ()
ALLOWED["rules"] = ("rules",)


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def imported(path):
    """Wherever in the file, and as the dotted name of what is imported when the program runs."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            for statement in node.body:
                statement.names = []
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_in(name, package):
    return f"{name}.".startswith(f"{package}.")


@pytest.mark.parametrize("path", FILES, ids=module_of)
def test_a_folder_imports_only_those_below_it(path):
    part = max((p for p in ALLOWED if is_in(module_of(path), p)), key=len)
    assert part != "rules" or module_of(path) == "rules", "give this module a place"
    ours = [name for name in imported(path) if name.startswith(("rules", "adapters"))]
    assert [name for name in ours if not any(is_in(name, p) for p in ALLOWED[part])] == []


def test_no_modules_import_each_other_in_a_circle():
    modules = {module_of(path): path for path in FILES}

    def owner(name):
        return name if name in modules else name.rpartition(".")[0]

    graph = {m: {*map(owner, imported(path))} & {*modules} - {m} for m, path in modules.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())  # It names any circle.
    assert order.index("rules.authoring") < order.index("rules.base")


def test_private_names_of_the_frameworks():
    pattern = re.compile(r"\btorch\._[A-Za-z]|\bjax\.(core|extend|interpreters|_src)\b")
    found = {module_of(path) for path in FILES if pattern.search(path.read_text())}
    assert found == {"rules.backends.jax.private", "rules.backends.torch.private"}


@pytest.mark.parametrize("surface", [rules.authoring, rules.adapting], ids=lambda m: m.__name__)
def test_what_a_surface_exports_is_in_the_manual(surface):
    manual = "".join(page.read_text() for page in (Path(__file__).parents[1] / "docs").glob("*.md"))
    assert [name for name in surface.__all__ if not re.search(rf"`{name}\b", manual)] == []

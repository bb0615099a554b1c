"""A MkDocs hook that makes the reference's pages from each module's `__all__` and the keys."""

import importlib
import inspect
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from key_targets import library_tables, targets
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

FUNCTIONS = ["rules.base", "rules.linalg", "rules.special", "rules.fft"]
TOOLS = ["rules", "rules.authoring", "rules.adapting", "rules.testing"]
ADAPTERS = ["adapters.torch", "adapters.jax"]


def _members(module: str) -> dict[str, Any]:
    found = importlib.import_module(module)
    members = {name: getattr(found, name) for name in sorted(found.__all__, key=str.lower)}
    return {name: x for name, x in members.items() if not inspect.ismodule(x)}


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names, key=str.lower))


def _module_page(module: str, keys: dict[str, list[str]]) -> str:
    summary = (importlib.import_module(module).__doc__ or "").partition("\n\n")[0]
    blocks = [f"# {module}", summary]
    if module in FUNCTIONS:
        blocks.append("The [overview](../reference.md) has the notation, and what holds for all.")
    for name, member in _members(module).items():
        # The fields of a named tuple are its signature.
        options = "\n    options: {show_if_no_docstring: true}" * hasattr(member, "_fields")
        blocks.append(f"::: {module}.{name}{options}")
        if found := keys.get(f"{module}.{name}"):
            blocks.append(f"**Keys:** {_listed(found)}")
    return "\n\n".join(blocks)


def _keys_page(leads: dict[str, list[str]], constants: list[str]) -> str:
    rows: dict[str, list[str]] = defaultdict(list)
    for key in sorted(leads):
        module, _, name = key.rpartition(".")
        links = ", ".join(f"[`{path.removeprefix('rules.')}`][{path}]" for path in leads[key])
        rows[module].append(f"| `{name}` | {links or 'operators and indexing'} |")
    blocks = [
        "# Keys",
        "[The libraries' own functions](../reference.md#the-libraries-own-functions), and those of "
        "ours that do their main work. A key may call others to rearrange its arguments.",
    ]
    for module in sorted(rows, key=str.lower):
        blocks += [f"## {module}", "\n".join(["| Key | Leads to |", "|---|---|", *rows[module]])]
    blocks += ["## Non-differentiable functions", "These give `NoTangent`.", _listed(constants)]
    return "\n\n".join(blocks)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    paths = {f: f"{module}.{name}" for module in FUNCTIONS for name, f in _members(module).items()}
    tables = library_tables()
    leads = {t.name: sorted(paths[f] for f in targets(t, paths)) for t in tables if t.body}
    keys = defaultdict(list)
    for key, found in leads.items():
        for path in found:
            keys[path].append(key)
    pages = {module: _module_page(module, keys) for module in FUNCTIONS + TOOLS + ADAPTERS}
    pages["keys"] = _keys_page(leads, [t.name for t in tables if t.is_constant])
    for name, content in pages.items():
        files.append(File.generated(config, f"reference/{name}.md", content=content))
    return files

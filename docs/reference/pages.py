"""A MkDocs hook that adds the changelog, and makes the reference from each module's `__all__`."""

import importlib
import inspect
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import library_coverage
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from translation_targets import library_tables, targets

FUNCTIONS = ["rules.base", "rules.linalg", "rules.special", "rules.fft"]
TOOLS = ["rules", "rules.stats", "rules.authoring", "rules.adapting", "rules.testing"]
ADAPTERS = ["adapters.torch", "adapters.jax"]


def _members(module: str) -> dict[str, Any]:
    found = importlib.import_module(module)
    members = {name: getattr(found, name) for name in sorted(found.__all__, key=str.lower)}
    return {name: x for name, x in members.items() if not inspect.ismodule(x)}


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names, key=str.lower))


def _distribution(name: str, member: Any) -> list[str]:
    """An instance has no docstring in the source, where mkdocstrings would look for it."""
    methods = f"**[Methods](../stats.md#methods):** {_listed(member.methods)}"
    return [f'<h2 id="rules.stats.{name}">{name}</h2>', inspect.cleandoc(member.__doc__), methods]


def _module_page(module: str, translated: dict[str, list[str]]) -> str:
    summary = (importlib.import_module(module).__doc__ or "").partition("\n\n")[0]
    blocks = [f"# {module}", summary]
    if module in FUNCTIONS:
        blocks.append("The [overview](../reference.md) has the notation, and what holds for all.")
    for name, member in _members(module).items():
        # The fields of a named tuple are its signature.
        options = "\n    options: {show_if_no_docstring: true}" * hasattr(member, "_fields")
        is_distribution = module == "rules.stats"
        blocks += (
            _distribution(name, member) if is_distribution else [f"::: {module}.{name}{options}"]
        )
        if found := translated.get(f"{module}.{name}"):
            blocks.append(f"**Library functions:** {_listed(found)}")
    return "\n\n".join(blocks)


def _library_page(leads: dict[str, list[str]], constants: list[str]) -> str:
    rows: dict[str, list[str]] = defaultdict(list)
    for function in sorted(leads):
        module, _, name = function.rpartition(".")
        links = ", ".join(f"[`{path.removeprefix('rules.')}`][{path}]" for path in leads[function])
        rows[module].append(f"| `{name}` | {links or 'operators and indexing'} |")
    blocks = [
        "# Library functions",
        "[The libraries' own functions](../reference.md#the-libraries-own-functions), and those of "
        "ours that do their main work. A translation may call others to rearrange its arguments.",
    ]
    for module in sorted(rows, key=str.lower):
        table = ["| Function | Translated to |", "|---|---|", *rows[module]]
        blocks += [f"## {module}", "\n".join(table)]
    blocks += ["## Non-differentiable functions", "These give `NoTangent`.", _listed(constants)]
    return "\n\n".join(blocks)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    paths = {f: f"{module}.{name}" for module in FUNCTIONS for name, f in _members(module).items()}
    tables = library_tables()
    leads = {t.name: sorted(paths[f] for f in targets(t, paths)) for t in tables if t.body}
    translated = defaultdict(list)
    for function, found in leads.items():
        for path in found:
            translated[path].append(function)
    pages = {module: _module_page(module, translated) for module in FUNCTIONS + TOOLS + ADAPTERS}
    pages["library-functions"] = _library_page(leads, [t.name for t in tables if t.is_constant])
    pages["coverage"] = library_coverage.page()
    for name, content in pages.items():
        files.append(File.generated(config, f"reference/{name}.md", content=content))
    changelog = Path(config.config_file_path).with_name("CHANGELOG.md").read_text()
    files.append(File.generated(config, "changelog.md", content=changelog.replace("](docs/", "](")))
    return files

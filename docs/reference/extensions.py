"""Griffe extensions that make an entry read as `help` shows it."""

import re
from typing import Any

import griffe

_CODE = re.compile(r"(`[^`]+`|(?<=\n\n)(?: {4}.*\n?)+)")
_ESCAPES = str.maketrans({"*": r"\*", "[": r"\[", "]": r"\]", "<": "&lt;"})


def escaped(text: str) -> str:
    """`text`, in which a product is no emphasis, an index no link and an inner product no tag."""
    parts = _CODE.split(text)
    return "".join(part if i % 2 else part.translate(_ESCAPES) for i, part in enumerate(parts))


class PlainText(griffe.Extension):
    """Docstrings are plain text with code in backticks, and not Markdown."""

    def on_instance(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        if obj.docstring:
            obj.docstring.value = escaped(obj.docstring.value)


class FinalSlash(griffe.Extension):
    """mkdocstrings marks positional-only parameters only if another kind follows them."""

    def on_function_instance(self, *, func: griffe.Function, **kwargs: Any) -> None:
        kind = griffe.ParameterKind.positional_only
        if len(func.parameters) and func.parameters[-1].kind is kind:
            func.parameters.add(griffe.Parameter("/", kind=kind))

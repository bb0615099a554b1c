"""Keeping the names of helpers out of error messages.

A helper is a primitive or a class of this package that users do not call, and so would not know.
"""

import re
import sys
from typing import Any

from rules.core.values.arguments import PRIMITIVES

_SUBJECT = re.compile(r"\w+(?=:)")


def is_ours(f: Any) -> bool:
    return str(getattr(f, "__module__", "")).partition(".")[0] == "rules"


def is_helper(f: Any) -> bool:
    """Whether `f` is part of this package, but is not exported to its users."""
    if not is_ours(f):
        return False
    if f.__module__ in ("rules.authoring", "rules.adapting"):  # Rules call these, and users do not.
        return True
    package = sys.modules[".".join(f.__module__.split(".")[:2])]
    exported = (*getattr(package, "__all__", ()), *getattr(sys.modules["rules"], "__all__", ()))
    return getattr(f, "__name__", None) not in exported


def answer_for_helpers(table: Any, error: Exception) -> None:
    """If the message of `error` starts with a helper's name, put that of `table` in its place."""
    message = error.args[0] if error.args else None
    if not (isinstance(message, str) and (subject := _SUBJECT.match(message))):
        return
    namesakes = [f for f in list(PRIMITIVES) if f.__name__ == subject[0]]
    if namesakes and all(map(is_helper, namesakes)) and not is_helper(table.function):
        error.args = (table.name + message[subject.end() :], *error.args[1:])

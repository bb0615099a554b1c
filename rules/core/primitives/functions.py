"""Making the plain Python function that a program calls for a primitive."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from rules.backends import quiet
from rules.backends.silence import loud
from rules.core.dispatch.tables import TABLES, Table, is_ours
from rules.core.primitives.dynamo import hide_from_dynamo
from rules.core.primitives.entry import entry_of
from rules.core.values.arguments import PRIMITIVES


def primitive_function(table: Table, kernel: Callable[..., Any]) -> Any:
    """A function that computes as `kernel`, and is differentiated by the rules in `table`."""
    traceable = not getattr(kernel, "loops_on_values", False)
    is_own = traceable and not getattr(kernel, "calls_user_code", False)
    table.is_user_code = not (is_own and (table.body or is_ours(kernel)))
    options: Any = {"traceable": traceable, "calls_back": getattr(kernel, "calls_back", False)}
    hidden = hide_from_dynamo(entry_of(table, kernel), table.name, table=table, **options)
    function = functools.wraps(kernel)(hidden)
    function.__dict__["register"] = table.add_kernel
    PRIMITIVES[function] = weakref.ref(table)
    return function


def plain_primitive(kernel: Callable[..., Any]) -> Any:
    """What `primitive(kernel)` returns for a function, when no options are given."""
    # On NumPy, as in the frameworks, the inf and NaN in our own functions do not warn.
    kernel = quiet(kernel) if is_ours(kernel) and loud(kernel) is kernel else kernel
    table = Table(kernel)
    table.function = primitive_function(table, kernel)
    if is_ours(kernel):  # Any other is freed once nothing refers to it.
        TABLES[table.function] = table
    return table.function

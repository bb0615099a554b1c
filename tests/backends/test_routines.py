"""Each framework has its own function for every routine that NumPy's backend declares."""

import pytest

from rules.backends import BACKENDS, routines


@pytest.mark.parametrize("library", ["torch", "jax"])
@pytest.mark.parametrize("module", [None, *routines._MODULES])
def test_no_routine_is_missing(library, module):
    declared, given = (
        getattr(BACKENDS[name], module) if module else BACKENDS[name] for name in ("numpy", library)
    )
    assert [name for name in declared.__all__ if not hasattr(given, name)] == []

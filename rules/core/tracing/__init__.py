"""Differentiating NumPy code: an adapter like any other, with a framework of its own."""

from rules.core.frameworks.adapters import TRACED, register_adapter
from rules.core.tracing import adapter, backend, tracers

register_adapter(TRACED, adapter, array_types=(tracers.Tracer,), backend=backend)

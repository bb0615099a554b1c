"""The tracer, a small AD system for NumPy code that plugs in as any other adapter does."""

from rules.core.frameworks.adapters import TRACED, register_adapter
from rules.core.tracing import adapter, backend, tracers

register_adapter(TRACED, adapter, array_types=(tracers.Tracer,), backend=backend)

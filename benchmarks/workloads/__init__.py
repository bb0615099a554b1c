"""What is timed. Each module of this folder adds the workloads of one family of rules."""

import importlib
import pkgutil

from benchmarks.workloads.table import WORKLOADS

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

__all__ = ["WORKLOADS"]

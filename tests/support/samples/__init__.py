"""The table of sample inputs. Each module of this folder adds the rows of one subject."""

import importlib
import pkgutil

from tests.support.samples.table import DTYPES, SAMPLES, name_of

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

__all__ = ["DTYPES", "SAMPLES", "name_of"]

import os

# Set before the frameworks load. Unoptimized machine code compiles faster, and XLA still rewrites
# the arithmetic, which is what the tests under `jit` are about.
os.environ["XLA_FLAGS"] = (
    "--xla_force_host_platform_device_count=2 --xla_backend_optimization_level=0"
)
os.environ.setdefault("OMP_NUM_THREADS", "1")

import jax
import pytest

from tests.libraries import LIBRARIES

jax.config.update("jax_enable_x64", True)


@pytest.fixture(params=LIBRARIES)
def library(request):
    """Runs a test on each of "numpy", "torch" and "jax"."""
    return request.param

import gc
import os
from importlib.metadata import version

# Set before the frameworks load. Unoptimized machine code compiles faster, and XLA still rewrites
# the arithmetic, which is what the tests under `jit` are about.
os.environ["XLA_FLAGS"] = (
    "--xla_force_host_platform_device_count=2 --xla_backend_optimization_level=0"
)
os.environ.setdefault("OMP_NUM_THREADS", "1")
if version("jaxlib").startswith("0.10."):
    # These save two fifths of the compile time. XLA stops at a flag that it does not know.
    os.environ["XLA_FLAGS"] += (
        " --xla_cpu_use_fusion_emitters=false --xla_llvm_disable_expensive_passes=true"
        " --xla_cpu_parallel_codegen_split_count=1"
    )
DEVICE = os.environ.get("DEVICE", "cpu")
os.environ["JAX_PLATFORMS"] = "cpu" if DEVICE == "cpu" else f"{DEVICE},cpu"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # torch and the other workers need room.

import jax
import pytest

from tests.support import sweeps

jax.config.update("jax_enable_x64", True)


def pytest_configure(config):
    # Workers inherit it, so they agree even if a commit is made while they start.
    os.environ["SEED"] = sweeps.seed_of(config.rootpath)
    if DEVICE == "cpu":
        return
    import torch  # The JAX adapter's tests run without it.

    if DEVICE != "cuda" or not torch.cuda.is_available():
        raise pytest.UsageError(f"DEVICE={DEVICE}: expected cpu, or cuda on a machine that has it")
    torch.set_default_device(DEVICE)
    torch.backends.cuda.matmul.allow_tf32 = True  # Accuracy must hold even so.
    # The tests hand tensors to NumPy's assertions.
    to_array = torch.Tensor.__array__
    torch.Tensor.__array__ = lambda x, *args, **kwargs: to_array(x.cpu(), *args, **kwargs)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in sweeps.left_out(items, os.environ["SEED"]):
        item.add_marker(pytest.mark.unsampled)


def pytest_terminal_summary(terminalreporter, config):
    if "unsampled" in config.option.markexpr:
        terminalreporter.write_line(f"Sweeps were sampled with SEED={os.environ['SEED']}")


def pytest_collection_finish():
    # The collector would walk both frameworks and every test, again and again.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(params=["numpy", "torch", "jax"])
def library(request):
    """Runs a test on each of "numpy", "torch" and "jax"."""
    return request.param

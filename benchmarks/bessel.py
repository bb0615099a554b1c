"""The time of `kv`, and of its value with both slopes, over that of SciPy's value.

python -m benchmarks.bessel
"""

import time

import jax
import numpy as np
import scipy.special
import torch

import rules
from benchmarks.timing import interleaved
from rules.special import kv

SIZE = 20_000


def _in_numpy(v, x):
    return lambda: kv(v, x), lambda: rules.rrule(kv, v, x)[1](1.0)


def _in_torch(v, x):
    plain, tracked = ([torch.tensor(z, requires_grad=g) for z in (v, x)] for g in (False, True))
    return lambda: kv(*plain), lambda: torch.autograd.grad(kv(*tracked).sum(), tracked)


def _in_jax(v, x):
    v, x = jax.numpy.asarray(v), jax.numpy.asarray(x)
    both = jax.value_and_grad(lambda v, x: kv(v, x).sum(), (0, 1))
    return [lambda f=jax.jit(f): jax.block_until_ready(f(v, x)) for f in (kv, both)]  # noqa: B008


def main():
    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(0)
    orders, arguments = rng.uniform(0.1, 5, SIZE), 10 ** rng.uniform(-2, 1.5, SIZE)
    print("| Route | Precision | SciPy, ns each | Value | With both slopes | First calls, s |")
    print("|---|---|--:|--:|--:|--:|")
    for name, route in ("NumPy", _in_numpy), ("torch", _in_torch), ("JAX, `jit`", _in_jax):
        for dtype in "float64", "float32":
            v, x = orders.astype(dtype), arguments.astype(dtype)
            calls, start = route(v, x), time.perf_counter()
            for call in calls:
                call()
            first = time.perf_counter() - start
            (_, native, value), (_, _, slopes) = (
                interleaved(call, lambda v=v, x=x: scipy.special.kv(v, x), 0.3, 3) for call in calls
            )
            cells = f"{native / SIZE * 1e9:.0f} | {value:.1f} | {slopes:.1f} | {first:.1f}"
            print(f"| {name} | {dtype} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

"""Time `betainc` against SciPy's and JAX's, neither of which has slopes in the shapes.

python -m benchmarks.beta
"""

import time

import jax
import jax.scipy.special
import numpy as np
import scipy.special
import torch

from benchmarks.timing import interleaved
from rules.special import betainc

COUNT = 20_000


def points(largest):
    """Log-uniform shapes, and a draw from each of their distributions."""
    rng = np.random.default_rng(0)
    a, b = np.exp(rng.uniform(np.log(0.5), np.log(largest), (2, COUNT)))
    return a, b, rng.beta(a, b)


def compiled(label, f, args):
    start = time.perf_counter()
    program = jax.jit(f).lower(*args).compile()
    print(f"{label} compiles in {time.perf_counter() - start:.2f} s")
    return lambda *args: jax.block_until_ready(program(*args))


def main():
    jax.config.update("jax_enable_x64", True)
    gradient = jax.value_and_grad(lambda *args: betainc(*args).sum(), (0, 1, 2))
    functions = {"ours": betainc, "ours with 3 slopes": gradient, "JAX": jax.scipy.special.betainc}
    value, slopes, native = (compiled(label, f, points(10)) for label, f in functions.items())
    for largest in (10, 10_000):
        args = points(largest)
        tensors, arrays = [torch.tensor(x) for x in args], jax.device_put(args)
        scipys, jaxs = (scipy.special.betainc, args), (native, arrays)
        print(f"\n{COUNT} entries in float64, shapes from 0.5 to {largest}; ns per entry")
        for label, ours, theirs in [
            ("NumPy against SciPy", (betainc, args), scipys),
            ("torch against SciPy", (betainc, tensors), scipys),
            ("jit against SciPy", (value, arrays), scipys),
            ("jit against JAX", (value, arrays), jaxs),
            ("jit with 3 slopes against JAX's value", (slopes, arrays), jaxs),
        ]:
            calls = [lambda f=f, xs=xs: f(*xs) for f, xs in (ours, theirs)]
            *seconds, ratio = interleaved(*calls, seconds=0.3)
            first, second = (s / COUNT * 1e9 for s in seconds)
            print(f"{label:40} {first:7.0f} {second:7.0f} {ratio:6.2f}x")


if __name__ == "__main__":
    main()

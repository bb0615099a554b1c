"""Sweep the Bessel functions and their derivatives against mpmath.

    python -m benchmarks.accuracy_bessel

Writes a section of docs/accuracy.md, and exits with 1 if an error is beyond its limit.
"""

import functools
import itertools
import pathlib
import sys

import jax
import numpy as np
import torch

import rules
from benchmarks import accuracy_report
from benchmarks.truths_bessel import NAMES, truth

LIMITS = {"float64": (1e-10, 1e-7, 1e-7), "float32": (1e-4, 1e-4, 1e-4)}
PARTS = ("", "v", "x")

# Single precision holds each exactly, but for the tiniest argument.
ORDERS = [0, 2**-30, 2**-5, 0.25, 0.5, 1 - 2**-23, 1, 2.25, 9, 24.5, 26, 120.5, 1000]
ORDERS += [-0.25, -1, -2 + 2**-22, -31.5]
ARGUMENTS = [2.0**-660, 2**-100, 2**-23, 2**-6, 0.875, 2.25, 9.5, 24.75, 26, 110, 1000, 1e4, 2**40]
GRID = tuple(itertools.product(ORDERS, ARGUMENTS))

SECTION = """
`python -m benchmarks.accuracy_bessel` measures these by their plain relative error, on {count}
pairs. The orders run from -31.5 to 1,000, with 0, whole numbers and their close neighbours. The
arguments run from 2⁻⁶⁶⁰ to 2⁴⁰. A pair counts where the true result is a normal number and the
function does not overflow. Each cell is the worst of NumPy, torch and JAX, in float64 / float32.

| Function | Value | Slope in the order | Slope in the argument |
|---|--:|--:|--:|
{rows}

The limits in float64 are 1e-10 for a value and 1e-7 for a slope, and in float32 1e-4. The mixed
second derivative of `iv`, `ive`, `log_iv` and `yv` can be far smaller at order 0 than beside it,
and is then accurate only on the scale of its neighbours.
"""


def _by_rrule(f, v, x):
    y, pullback = rules.rrule(f, v, x)
    return y, *pullback(1.0)[1:]


def _by_torch(f, v, x):
    inputs = [torch.tensor(z, requires_grad=True) for z in (v, x)]
    y = f(*inputs)
    return [z.numpy(force=True) for z in (y, *torch.autograd.grad(y, inputs, torch.ones_like(y)))]


def _by_jax(f, v, x):
    y, slopes = jax.jit(jax.vmap(jax.value_and_grad(f, (0, 1))))(v, x)
    return y, *slopes


ROUTES = {"NumPy": _by_rrule, "torch": _by_torch, "JAX": _by_jax}


@functools.cache
def _truths(name, pairs):
    return np.array([[truth(name, wrt, *pair) for pair in pairs] for wrt in PARTS])


def measure(name, route, dtype, pairs=GRID):
    """The relative errors of the value and the two slopes, with a column for each pair."""
    want, info, (v, x) = _truths(name, pairs), np.finfo(dtype), np.array(pairs, dtype).T.copy()
    got = np.array(ROUTES[route](getattr(rules.special, name), v, x))
    if got.dtype != dtype:
        raise TypeError(f"{name}: {dtype} became {got.dtype} on {route}")
    in_range = abs(want) <= float(info.max)
    counts = (abs(want) >= float(info.tiny)) & in_range & in_range[0] & (x > 0)
    with np.errstate(all="ignore"):
        return np.where(counts, np.nan_to_num(abs(got / want - 1), nan=np.inf), 0)


def main():
    jax.config.update("jax_enable_x64", True)
    rows, failed = [], False
    for name in NAMES:
        worst = [np.max([measure(name, r, dtype) for r in ROUTES], axis=0) for dtype in LIMITS]
        for errors, (dtype, limits) in zip(worst, LIMITS.items()):
            for i, j in np.argwhere(limits < errors.T):
                failed = True
                print(f"FAILED: {name} {PARTS[j]} at {GRID[i]}, {dtype}: {errors[j, i]:.0e}")
        cells = [f"{double.max():.0e} / {single.max():.0e}" for double, single in zip(*worst)]
        rows.append(f"| `{name}` | {' | '.join(cells)} |")
        print(rows[-1], flush=True)
    text = SECTION.format(count=len(GRID), rows="\n".join(rows))
    accuracy_report.write_section(
        pathlib.Path(__file__).parents[1] / "docs", accuracy_report.BESSEL_HEADING, text
    )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

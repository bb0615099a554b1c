"""Sweep each real elementwise derivative against mpmath, beside native torch and JAX.

    python -m benchmarks.accuracy [NAME ...] [--points N]

Exits with 1 if a rule is beyond the limit. With no names, it also writes docs/accuracy.md and
docs/accuracy.png.
"""

import argparse
import contextlib
import functools
import importlib
import itertools
import math
import pathlib
import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import torch
from mpmath import mp

import rules
from benchmarks import (
    accuracy_bessel,
    accuracy_complex_bessel,
    accuracy_report,
    truths,
    truths_distributions,
    truths_hypergeometric,
    truths_ratios,
    truths_tails,
)
from benchmarks.truths import PRECISION

TRUTHS = [
    *truths.TRUTHS,
    *truths_distributions.TRUTHS,
    *truths_tails.TRUTHS,
    *truths_ratios.TRUTHS,
    *truths_hypergeometric.TRUTHS,
]
LIMIT = 16
DTYPES = ("float32", "float64")
OURS = ("NumPy", "torch", "JAX")
NATIVE = {
    "native torch": (torch, torch.special, torch.nn.functional),
    "native JAX": (jnp, jax.scipy.special, jax.nn, jax.lax),
}

ENDLESS = {"native torch": ["polygamma"], "native JAX": ["gammainc", "gammaincc"]}
"""These loop for a number of steps that grows with the argument, and would not finish."""

REFUSED = {"native torch": [], "native JAX": [("betainc", 0), ("betainc", 1)]}
"""The arguments in which a framework raises ValueError in place of a derivative."""


class Errors(NamedTuple):
    """The inputs, one row per argument, and for each route the scaled error at each input."""

    inputs: np.ndarray
    routes: dict[str, np.ndarray]

    def failures(self, limit=None):
        limit = limit or LIMIT
        return [
            f"{route}: {errors.max():.3g} ulp at {self.inputs[:, errors.argmax()].tolist()}, "
            f"{(errors > limit).sum()} of {errors.size} beyond {limit}"
            for route, errors in self.routes.items()
            if route in OURS and errors.max() > limit
        ]


def _log_spaced(low, high, count):
    return np.exp2(np.linspace(math.log2(low), math.log2(high), count + 2)[1:-1])


def _both_signs(dtype, *magnitudes):
    x = np.unique(np.concatenate(magnitudes).astype(dtype))
    return np.concatenate([-x[::-1], x])


def _axis(dtype, count):
    info = np.finfo(dtype)
    tiny, largest = float(info.tiny), float(info.max)
    gaps = np.geomspace(float(info.eps), 0.3, max(count // 16, 3))
    edges = [edge * (1 + side * gaps) for edge in (1, math.pi / 2, 90, 180) for side in (-1, 1)]
    # Where an exponential, its square or a Gaussian is about to leave the range.
    for end in (math.log(largest), -math.log(tiny)):
        near = end + np.linspace(-0.9, 0.9, max(count // 32, 2))
        edges += [near, near / 2, near / math.log(2), near / math.log(10), np.sqrt(near)]
    whole, middle = _log_spaced(tiny, largest, count), _log_spaced(1e-3, 1e3, count)
    return _both_signs(dtype, whole, middle, [tiny, largest, 1 - info.epsneg], *edges)


@functools.cache
def inputs(dtype, arity, count):
    """One row per argument. Pairs lie on a grid, and beside its diagonal."""
    if arity == 1:
        return _axis(dtype, count)[None]
    info, side = np.finfo(dtype), math.isqrt(count)
    whole = _log_spaced(float(info.tiny), float(info.max), side)
    middle = _log_spaced(1e-2, 1e3, side // 2 + 1)
    axis = _both_signs(dtype, whole, middle, [info.tiny, info.max, 1 - info.epsneg])
    line = _both_signs(dtype, whole, _log_spaced(0.1, 1e7, side))
    beside = [(x, x * ratio) for x in line for ratio in (0.3, 0.99, 1, 1.001, 1.7)]
    return np.array([*itertools.product(axis, axis), *beside], dtype).T.copy()


def _reference(truth, point, info):
    """The slope as a sum of two doubles, and its condition number; NaN if it is not normal."""
    xs, step = [mp.mpf(float(x)) for x in point], mp.ldexp(mp.e, -61)
    with contextlib.suppress(ZeroDivisionError):
        slope = mp.mpf(truth.slope(*xs)) if truth.domain(*xs) else mp.zero
        if float(info.tiny) <= abs(slope) <= float(info.max):
            moved = [[*xs[:i], x * (1 + step), *xs[i + 1 :]] for i, x in enumerate(xs)]
            condition = sum(abs(truth.slope(*m) / slope - 1) for m in moved) / step
            return float(slope), float(slope - float(slope)), float(min(condition, 1 / step))
    return math.nan, math.nan, math.nan


def _by_rrule(truth, f, xs):
    if truth.name == "sincos":
        y, pullback = rules.rrule(f, *xs)
        chosen = truth.call(lambda x: y, *xs)
        return pullback(tuple(1.0 if part is chosen else 0.0 for part in y))[1]
    args = truth.call(lambda *args: args, *xs)
    position = next(i for i, a in enumerate(args) if a is xs[truth.wrt])
    return rules.unthunk(rules.rrule(f, *args)[1](1.0, lazy=True)[1 + position])


def _by_torch(truth, f, xs):
    xs = [torch.tensor(x, requires_grad=i == truth.wrt) for i, x in enumerate(xs)]
    y = truth.call(f, *xs)
    return torch.autograd.grad(y, xs[truth.wrt], torch.ones_like(y))[0].numpy()


def _by_jax(truth, f, xs):
    gradient = jax.grad(lambda *xs: truth.call(f, *xs).sum(), truth.wrt)
    return np.asarray(jax.jit(gradient)(*xs))


def _slopes(truth, xs, native):
    f = getattr(importlib.import_module(f"rules.{truth.package}"), truth.name)
    yield from zip(OURS, [route(truth, f, xs) for route in (_by_rrule, _by_torch, _by_jax)])
    for (label, modules), route in zip(NATIVE.items(), (_by_torch, _by_jax)) if native else ():
        found = [getattr(m, truth.name) for m in modules if hasattr(m, truth.name)]
        if truth.name in ENDLESS[label] or (truth.name, truth.wrt) in REFUSED[label]:
            continue
        # torch has no derivative of gammainc in a, and its ldexp takes no Python number.
        with contextlib.suppress(NotImplementedError, TypeError):
            yield from [(label, route(truth, f, xs)) for f in found[:1]]


def measure(truth, dtype, count, native=False):
    """Errors in ulp over max(1, condition number), or None if no true slope is normal."""
    info = np.finfo(dtype)
    points = truth.points(dtype, count) if truth.points else inputs(dtype, truth.arity, count)
    with mp.workprec(PRECISION):
        high, low, condition = np.array([_reference(truth, p, info) for p in points.T]).T
    normal = ~np.isnan(high)
    if not normal.any():
        return None
    points, high, low, condition = points[:, normal], high[normal], low[normal], condition[normal]
    ulp = np.ldexp(float(info.eps), np.frexp(high)[1] - 1)
    routes = {}
    with np.errstate(all="ignore"):
        for route, got in _slopes(truth, list(points), native):
            if route in OURS and got.dtype != dtype:
                raise TypeError(f"{truth.label}: {dtype} became {got.dtype} on {route}")
            error = abs(got.astype(float) - high - low) / np.maximum(1, condition) / ulp
            routes[route] = np.where(np.isnan(error), np.inf, error)
    return Errors(points, routes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="such as tanh or erfc")
    parser.add_argument("--points", type=int, default=200, help="log-spaced magnitudes per range")
    options = parser.parse_args()
    if unknown := set(options.names) - {truth.name for truth in TRUTHS}:
        parser.error(f"no truth for {', '.join(sorted(unknown))}")
    jax.config.update("jax_enable_x64", True)

    results, failed = {}, False
    for truth in TRUTHS:
        if options.names and truth.name not in options.names:
            continue
        for dtype in DTYPES:
            if errors := measure(truth, dtype, options.points, native=True):
                results[truth.label, dtype] = errors
                worst = "  ".join(f"{r} {e.max():<8.3g}" for r, e in errors.routes.items())
                print(f"{truth.label:24} {dtype}  {worst}", flush=True)
                for failure in errors.failures(truth.limit):
                    failed = True
                    print(f"    FAILED on {failure}")
    if not options.names:
        docs = pathlib.Path(__file__).parents[1] / "docs"
        accuracy_report.write(docs, results, OURS, list(NATIVE), LIMIT)
        failed = any([failed, accuracy_bessel.main(), accuracy_complex_bessel.main()])
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

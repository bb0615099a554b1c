"""Random programs that are differentiable at a point where one of their parts is singular.

A program takes x in R² to three linear forms u, applies a part that is singular at u = 0, and then
one or two other functions. mpmath says whether the whole has one or two derivatives at x = 0, from
the side on which it is real, and what they are. This counts how often each route is right, is loud
and is wrong, beside the native ones.
"""

import argparse
import collections
import contextlib
import functools
import importlib
import itertools
import math
import random
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax
import mpmath
import numpy as np
import torch

import rules
from adapters.torch import override
from benchmarks import accuracy_report, spellings


def _matrix(m, u, first=0, last=0):
    return m.stack([m.stack([first + u[0], u[1]]), m.stack([u[2], last + u[0] + u[1]])])


def _self_distances(m, u):
    points = m.stack([u[:2], 1 + u[1:]])
    return m.sum(m.cdist(points, points).reshape(-1))


POLES = {
    # Infinite slopes.
    "sqrt": lambda m, u: m.sqrt(u[0]),
    "sqrt of squares": lambda m, u: m.sqrt(m.sum(u * u)),
    "sqrt of a product": lambda m, u: m.sqrt(u[0] * u[0] * (1 + u[1])),
    "cbrt": lambda m, u: m.cbrt(u[0]),
    "power 0.5": lambda m, u: m.pow(u[0], 0.5),
    "power 1.5": lambda m, u: m.pow(u[0], 1.5),
    "power": lambda m, u: m.pow(u[0], 0.5 + 0 * u[1]),
    "asin": lambda m, u: m.asin(1 - u[0]),
    "acos": lambda m, u: m.acos(1 - u[0]),
    "acosh": lambda m, u: m.acosh(1 + u[0]),
    "entr": lambda m, u: m.entr(u[0]),
    # Infinite values.
    "log": lambda m, u: m.log(u[0]),
    "log1p": lambda m, u: m.log1p(u[0] - 1),
    "quotient": lambda m, u: m.divide(1 + u[1], u[0]),
    "rsqrt": lambda m, u: m.rsqrt(u[0]),
    "atanh": lambda m, u: m.atanh(1 - u[0]),
    "logit": lambda m, u: m.logit(u[0]),
    "gammaln": lambda m, u: m.gammaln(u[0]),
    "xlogy": lambda m, u: m.xlogy(1 + 0 * u[1], u[0]),
    "logabsdet": lambda m, u: m.logabsdet(_matrix(m, u, last=2)),
}
KINKS = {
    "abs": lambda m, u: m.abs(u[0]),
    "complex abs": lambda m, u: m.abs(m.complex(u[0], u[1])),
    "copysign": lambda m, u: m.copysign(u[0], 1 + u[1]),
    "sign": lambda m, u: m.sign(u[0]) * u[0],
    "hypot": lambda m, u: m.hypot(u[0], u[1]),
    **{f"{p}-norm": lambda m, u, p=p: m.norm(u, p) for p in (1, 2, 3, math.inf)},
    **{f"{p}-norm of one": lambda m, u, p=p: m.norm(u[:1], p) for p in (1, 3, math.inf)},
    "std": lambda m, u: m.std(u),
    "cdist": lambda m, u: m.cdist(u[None, :2], u[None, 1:])[0, 0],
    "self-distances": _self_distances,
    "maximum": lambda m, u: m.maximum(u[0], -u[0]),
    "ramp": lambda m, u: m.maximum(u[0], 0 * u[1]),
    "clip": lambda m, u: m.clip(u[0], 0, 1),
    "max": lambda m, u: m.max(m.stack([u[0], -u[0], u[1] - 1])),
    "shifted sum": lambda m, u: m.max(u) + m.logsumexp(u - m.max(u)),
    "sort": lambda m, u: m.sum(m.sort(u) * m.sort(u)),
    "median": lambda m, u: m.median(m.stack([u[0], -u[0], 1 + u[1]])),
    "nuclear norm": lambda m, u: m.matrix_norm(_matrix(m, u), "nuc"),
    "spectral norm": lambda m, u: m.matrix_norm(_matrix(m, u[:1] * (1 + 0 * u)), 2),
}
SMOOTH = {
    "cube": lambda m, u: m.pow(u[0], 3),
    "prod": lambda m, u: m.prod(m.stack([u[0], u[0], u[0], 1 + u[1]])),
    "var": lambda m, u: m.var(u),
    "det": lambda m, u: m.det(_matrix(m, u, last=2)),
    "det at rank 0": lambda m, u: m.det(_matrix(m, u)),
    "sinc": lambda m, u: m.sinc(u[0]),
}
"""Their slopes vanish, or their formulas divide by zero."""
PARTS = POLES | KINKS | SMOOTH

OUTER = {
    "itself": lambda m, t, u: t,
    **{f"power {n}": lambda m, t, u, n=n: m.pow(t, n) for n in (2, 3, 4)},
    "square": lambda m, t, u: t * t,
    "power 4/3": lambda m, t, u: m.pow(t, 4 / 3),
    "sqrt": lambda m, t, u: m.sqrt(t),
    "cbrt": lambda m, t, u: m.cbrt(t),
    "cos": lambda m, t, u: m.cos(t),
    "exp": lambda m, t, u: m.exp(t),
    "decay": lambda m, t, u: m.exp(-t),
    "tanh": lambda m, t, u: m.tanh(t),
    "Gaussian": lambda m, t, u: m.exp(-t * t),
    "Matérn": lambda m, t, u: (1 + t) * m.exp(-t),
    "Lorentzian": lambda m, t, u: m.divide(1 + u[1], 1 + t * t),
    "reciprocal": lambda m, t, u: m.divide(1 + 0 * u[1], t),
    "times a zero": lambda m, t, u: t * u[0],
    "mask": lambda m, t, u: m.where(u[0] < -1, t, u[1]),
}

DIRECTIONS = [(1, 0), (0, 1), (1, 1), (3, 1), (1, 4), (-1, 0), (0, -1), (-2, 1), (1, -3)]
"""The first three give the derivatives, and the others check them. Each form grows along five."""


class Program(NamedTuple):
    part: str
    outer: tuple[str, ...]
    forms: tuple[tuple[float, float], ...]

    def __call__(self, m, x):
        u = m.stack([a * x[0] + b * x[1] for a, b in self.forms])
        t = PARTS[self.part](m, u)
        for name in self.outer:
            t = OUTER[name](m, t, u)
        return t + m.cos(1 + u[2])

    def __str__(self):
        return " → ".join([self.part, *self.outer])


def _along(program, direction, step):
    """None where the program is not real."""
    x = np.array([step * d for d in direction])
    with contextlib.suppress(ZeroDivisionError, OverflowError, TypeError, ValueError):
        y = program(_bounded_mpmath(), x)
        if isinstance(y, mpmath.mpf) and mpmath.isfinite(y):
            return y
    return None


@functools.cache
def _bounded_mpmath():
    """mpmath would work out every digit of the exponent of exp(1e300), or its period."""
    m = spellings.in_mpmath()
    m.exp = lambda t: mpmath.exp(t) if abs(t) < 1e4 else mpmath.inf if t > 0 else mpmath.mpf(0)
    m.tanh = lambda t: mpmath.tanh(t) if abs(t) < 1e4 else mpmath.sign(t)
    m.cos = lambda t: mpmath.cos(t) if abs(t) < 1e4 else mpmath.nan
    m.pow = lambda t, p: t ** (mpmath.mpf(4) / 3 if p == 4 / 3 else p)
    return m


def _differences(program, step, subtracted, order):
    """Divided differences by direction, or None unless the first five directions are real."""
    values = {d: _along(program, d, step) for d in DIRECTIONS}
    if any(values[d] is None for d in DIRECTIONS[:5]):
        return None
    return {d: (y - subtracted(d)) / step**order for d, y in values.items() if y is not None}


def _fits(differences, form):
    return all(abs(y) < 1e3 and abs(y - form(d)) < 1e-5 for d, y in differences.items())


@functools.cache
def truth(program):
    """The value, the gradient and the Hessian at 0, as far as they exist."""
    with mpmath.workdps(1300):
        fine, coarse = mpmath.mpf(10) ** -200, mpmath.mpf(10) ** -40
        if (y := _along(program, (1, 1), fine**6)) is None or abs(y) > 1e3:
            return []
        slopes = _differences(program, fine, lambda d: y, 1)
        if not slopes or not _fits(slopes, lambda d: np.dot([*slopes.values()][:2], d)):
            return [float(y)]
        g = np.array([*slopes.values()][:2])
        found = [float(y), g.astype(float)]
        if bends := _differences(program, coarse, lambda d: y + coarse * np.dot(g, d), 2):
            a, c, both = [*bends.values()][:3]
            H = np.array([[2 * a, both - a - c], [both - a - c, 2 * c]])
            if _fits(bends, lambda d: np.dot(d, H.dot(d)) / 2):
                found.append(H.astype(float))
        return found


@functools.cache
def program(seed):
    """One that has a gradient, and whose value in floating point is its limit. Parts take turns."""
    rng, part = random.Random(seed), [*PARTS][seed % len(PARTS)]
    for attempt in itertools.count():
        forms = tuple((rng.randint(1, 8) / 4, rng.randint(1, 8) / 4) for _ in range(3))
        found = Program(part, tuple(rng.choices([*OUTER], k=rng.randint(1, 2))), forms)
        if "mask" in found.outer and attempt < 3:
            continue  # A mask makes anything smooth, and would crowd out the rest.
        with np.errstate(all="ignore"):
            value = found(spellings.in_numpy(), np.zeros(2))
        if np.isfinite(value) and len(t := truth(found)) > 1 and abs(value - t[0]) < 1e-9:
            return found


MODES = ["r", "f", "rr", "fr", "rf", "ff"]
"""Reverse and forward mode, the outermost first."""


def _nested(transforms, f, mode):
    return functools.reduce(lambda f, letter: transforms[letter](f), mode[::-1], f)


def _by_torch(spelling, context, program, modes):
    def f(x):
        with context():
            return program(spelling(), x)

    def backward(f):
        return lambda x: torch.autograd.functional.jacobian(f, x, create_graph=x.requires_grad)

    found, x = {}, torch.zeros(2, dtype=torch.float64)
    for mode in modes:
        reverse = torch.func.jacrev if "f" in mode else backward
        try:
            found[mode] = _nested({"r": reverse, "f": torch.func.jacfwd}, f, mode)(x).detach()
        except RuntimeError:  # Some of torch's own functions lack a mode, or raise when singular.
            if spelling is spellings.ours:
                raise
            found[mode] = math.nan
    return found


def _by_jax(spelling, program, modes):
    transforms, f = {"r": jax.jacrev, "f": jax.jacfwd}, functools.partial(program, spelling())
    with jax.enable_x64():
        return jax.jit(lambda x: {m: _nested(transforms, f, m)(x) for m in modes})(np.zeros(2))


def _by_tracer(program, modes):
    f = functools.partial(program, spellings.in_numpy())
    with np.errstate(all="ignore"):
        return {m: _nested({"r": rules.jacobian}, f, m)(np.zeros(2)) for m in modes if "f" not in m}


def _jax_spelling(package):
    scipy = importlib.import_module(f"{package}.scipy.special")
    return spellings.like_numpy(importlib.import_module(f"{package}.numpy"), scipy)


class Route(NamedTuple):
    run: Any
    native: str | None = None
    is_drop_in: bool = False
    """Whether it runs the native program, and so must not be loud where that is right."""


_PLAIN = contextlib.nullcontext
ROUTES = {
    "torch": Route(functools.partial(_by_torch, spellings.in_torch, _PLAIN)),
    "override()": Route(functools.partial(_by_torch, spellings.in_torch, override), "torch", True),
    "by name in torch": Route(functools.partial(_by_torch, spellings.ours, _PLAIN), "torch"),
    "rules.grad": Route(_by_tracer, "torch"),
    "JAX": Route(functools.partial(_by_jax, lambda: _jax_spelling("jax"))),
    "mirrors": Route(
        functools.partial(_by_jax, lambda: _jax_spelling("adapters.jax")), "JAX", True
    ),
    "by name in JAX": Route(functools.partial(_by_jax, spellings.ours), "JAX"),
}


def _verdict(got, want):
    finite = np.isfinite(got := np.asarray(got))
    if not np.allclose(np.where(finite, got, want), want, rtol=1e-5, atol=1e-5):
        return "wrong"
    return "right" if finite.all() else "loud"


@functools.cache
def verdicts(program, route):
    """By mode, for the orders at which the program is differentiable."""
    wanted = truth(program)
    with warnings.catch_warnings(action="ignore"):
        found = ROUTES[route].run(program, [m for m in MODES if len(m) < len(wanted)])
    return {mode: _verdict(got, wanted[len(mode)]) for mode, got in found.items()}


def is_lucky(program, route, mode):
    """Whether a native second derivative is right only because the truth is what it guesses.

    At a kink such as that of the 2-norm, a native rule may give 0 whatever the curvature. That is
    right for the cube and wrong for the square, and no rule can tell which it is in.
    """
    if len(mode) < 2 or program.part not in KINKS:
        return False
    return verdicts(program._replace(outer=("power 2",)), route).get(mode, "wrong") == "wrong"


def _behind(program, route):
    _, native, is_drop_in = ROUTES[route]
    worse = {("wrong", "right"), ("wrong", "loud"), *[("loud", "right")] * is_drop_in}
    pairs = {m: (v, verdicts(program, native)[m]) for m, v in verdicts(program, route).items()}
    return {mode: pair for mode, pair in pairs.items() if pair in worse}


def faults(program, route):
    """The modes in which a route of ours is worse than native, with both verdicts."""
    return {
        mode: pair
        for mode, pair in _behind(program, route).items()
        if pair[0] == "wrong" or not is_lucky(program, ROUTES[route].native, mode)
    }


PAGE = """
`python -m benchmarks.programs` makes seeded programs of two variables. Each applies a part that is
singular at the point, such as `sqrt`, `log`, a norm or `max` at a tie, and then one or two other
functions. It is kept if mpmath, at 1,300 digits, finds that the whole has a gradient there. That is
then taken in both modes, and the Hessian, if there is one, in all four. `rules.grad` has reverse
mode alone. The table counts these derivatives, in float64, for {0} programs in torch and on NumPy,
and for the first {1} of them in JAX under `jit`. The first row of each framework is its own.

| Route | Right | NaN or an error | Wrong | Worse than native | NaN where native guesses right |
|---|--:|--:|--:|--:|--:|
{2}

A route is worse than native if it is wrong where native is not. `override()` and the mirrors are
also worse if they are NaN where native is right, apart from the last column. That counts second
derivatives at a kink where the native rule gives a guess: for `norm(x) ** 3` at 0 the guess is
right, for `norm(x) ** 2` it is wrong, and a rule cannot tell which of the two it is in.
The wrong results of `override()` and the mirrors come from `abs`, `max` and the others that they
[leave to the framework](promise.md#what-no-rule-can-detect). No program here leaves a kink at
second order alone, as `abs(x * x)` does, which is a known way to a wrong Hessian.
"""


def _row(route, seeds):
    count = collections.Counter()
    for found in map(program, seeds):
        count.update(verdicts(found, route).values())
        if ROUTES[route].native:
            if worse := faults(found, route):
                print(f"{found}, {route}: {worse}", flush=True)
            count.update(worse=len(worse), lucky=len(_behind(found, route)) - len(worse))
    cells = [count[name] for name in ("right", "loud", "wrong", "worse", "lucky")]
    cells = cells if ROUTES[route].native else [*cells[:3], "", ""]
    return f"| {' | '.join(map(str, [route, *cells]))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=3 * len(PARTS))
    parser.add_argument("--count-in-jax", type=int, default=len(PARTS), help="it compiles each")
    parser.add_argument("--routes", nargs="*", choices=ROUTES, default=list(ROUTES))
    options, rows = parser.parse_args(), []
    for route in options.routes:
        count = options.count_in_jax if "JAX" in (route, ROUTES[route].native) else options.count
        rows.append(_row(route, range(options.start, options.start + count)))
        print(rows[-1], flush=True)
    if options == parser.parse_args([]):
        text = PAGE.format(options.count, options.count_in_jax, "\n".join(rows))
        docs = Path(__file__).parents[1] / "docs"
        accuracy_report.write_section(docs, accuracy_report.PROGRAMS_HEADING, text)


if __name__ == "__main__":
    main()

"""`rules.grad` on NumPy code, beside HIPS autograd."""

import autograd
import autograd.numpy as anp
import numpy as np
from autograd.misc import flatten

import rules
from benchmarks.timing import interleaved

rng = np.random.default_rng(0)
INPUTS, TARGETS = rng.normal(size=(64, 16)), rng.normal(size=(64, 4))
LAYERS = [(rng.normal(size=(m, n)) / m**0.5, np.zeros(n)) for m, n in ((16, 32), (32, 32), (32, 4))]


def rosenbrock(xp, x):
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def network(xp, layers):
    h = INPUTS
    for W, b in layers[:-1]:
        h = xp.tanh(h @ W + b)
    return xp.mean((h @ layers[-1][0] + layers[-1][1] - TARGETS) ** 2)


def chain(xp, x):
    for _ in range(250):
        x = x + 0.01 * xp.sin(x) * x
    return xp.sum(x)


PROGRAMS = {
    "Rosenbrock's function, 100 variables": (rosenbrock, rng.normal(size=100)),
    "a 16-32-32-4 network on 64 points": (network, LAYERS),
    "1,000 operations on ten elements": (chain, rng.normal(size=10)),
}


def _row(name, f, x):
    ours, theirs = rules.grad(lambda x: f(np, x)), autograd.grad(lambda x: f(anp, x))
    np.testing.assert_allclose(flatten(ours(x))[0], flatten(theirs(x))[0])
    *times, ratio = interleaved(lambda: theirs(x), lambda: ours(x))
    return f"| {name} | {times[0] * 1e6:,.0f} | {times[1] * 1e6:,.0f} | {ratio:.2f} |"


def table():
    header = [
        "| Gradient | autograd, µs | `rules.grad`, µs | autograd / ours |",
        "|---|--:|--:|--:|",
    ]
    return "\n".join(header + [_row(name, *program) for name, program in PROGRAMS.items()])


if __name__ == "__main__":
    print(table())

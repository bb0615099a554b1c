"""The time and memory of `rules.grad` for loops that fill an array entry by entry."""

import functools
import time
import tracemalloc

import numpy as np

import rules


def recurrence(x):
    y = np.zeros_like(x)
    y[0] = x[0]
    for i in range(1, len(x)):
        y[i] = np.sin(y[i - 1]) + x[i]
    return y @ y


def rows(x):
    X = x.reshape(-1, 10)
    Y = np.zeros_like(X)
    for i in range(1, len(X)):
        for j in range(10):
            Y[i][j] += X[i, j] - Y[i - 1, j] / 2
    return np.sum(Y**2)


def _hessian_product(f, x):
    return rules.grad(lambda x: rules.grad(f)(x).sum())(x)


PROGRAMS = {
    "`y[i] = sin(y[i - 1]) + x[i]`": rules.grad(recurrence),
    "`Y[i][j] += X[i, j] - Y[i - 1, j] / 2`": rules.grad(rows),
    "the first, at second order": functools.partial(_hessian_product, recurrence),
}


def _row(name, f, n):
    x = np.random.default_rng(0).normal(size=n)
    start = time.process_time()
    f(x)
    seconds = time.process_time() - start
    tracemalloc.start()
    f(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"| {name} | {n:,} | {seconds:.2f} | {peak / 1e6:.0f} |"


def table():
    header = ["| Loop | Entries | Seconds | Peak MB |", "|---|--:|--:|--:|"]
    for f in PROGRAMS.values():
        f(np.ones(20))
    return "\n".join(
        header + [_row(name, f, n) for name, f in PROGRAMS.items() for n in (10_000, 100_000)]
    )


if __name__ == "__main__":
    print(table())

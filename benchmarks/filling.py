"""The time and memory of `rules.grad` for a loop that fills an array entry by entry."""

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


def _hessian_product(f, x):
    return rules.grad(lambda x: rules.grad(f)(x).sum())(x)


PROGRAMS = {
    "gradient": (rules.grad(recurrence), (10_000, 100_000)),
    "Hessian times a vector": (functools.partial(_hessian_product, recurrence), (1_000, 10_000)),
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
    return f"| {name} | {n:,} | {seconds:.2f} | {peak / 1e6:.1f} |"


def table():
    header = ["| Derivative | Entries | Seconds | Peak MB |", "|---|--:|--:|--:|"]
    for f, _ in PROGRAMS.values():
        f(np.ones(20))
    return "\n".join(
        header + [_row(name, f, n) for name, (f, sizes) in PROGRAMS.items() for n in sizes]
    )


if __name__ == "__main__":
    print(table())

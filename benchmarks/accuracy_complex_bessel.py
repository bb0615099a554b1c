"""Sweep the Bessel functions of a complex argument against mpmath.

    python -m benchmarks.accuracy_complex_bessel

Writes a section of docs/accuracy.md, and exits with 1 if an error is beyond its limit.
"""

import itertools
import pathlib
import sys

import numpy as np

import rules
from benchmarks import accuracy_report
from benchmarks.truths_bessel import complex_truth

NAMES = ("jv", "yv", "iv", "kv", "ive", "kve", "hankel1", "hankel2")
NAMES += tuple(f"spherical_{letter}n" for letter in "jyik")
LIMITS, LIMIT_IN_ORDER = (1e-11, 1e-10, 1e-8), 1e-10

ORDERS, DEGREES = (0, 2**-30, 0.3, 1, 24.5, 120.25, -2, -7.3, -90.5), (0, 1, 2, 9, 60)
SIZES, DIRECTIONS = (1e-20, 1e-3, 0.9, 9.5, 45, 2e3, 1e6), (1, 0.8 + 0.6j, 1j, -0.28 - 0.96j, -1)

SECTION = """
`python -m benchmarks.accuracy_complex_bessel` measures these by their relative error, in
complex128. Beyond |z| = 1,000 that is divided by |z| / 1,000, since rounding z moves most of them
by |z| ulp. The orders run from -90.5 to 120.25, and for the spherical functions from 0 to 60. The
arguments have sizes from 1e-20 to a million, and lie on both halves of the real axis, on the
imaginary axis and between. A point counts where the function and the true result are between 1e-280
and 1e280 in size. The sweep runs on NumPy, since all libraries share one kernel on the host.

| Function | Value | Slope in z | Second derivative in z | Slope in the order |
|---|--:|--:|--:|--:|
{rows}

The limits are 1e-11, 1e-10, 1e-8 and 1e-10. The error of a slope in the order is relative to the
sum of its size and the function's. Single precision is computed in double and rounded.
"""


def grid(name):
    orders = DEGREES if name.startswith("spherical") else ORDERS
    return [(v, complex(r * d)) for v, r, d in itertools.product(orders, SIZES, DIRECTIONS)]


def _along_the_real_axis(f, v, z, n):
    def part(take):
        def g(x):
            return take(f(v, x + 1j * z.imag))

        for _ in range(n):
            g = rules.grad(lambda x, g=g: g(x).sum())
        return g(z.real)

    return part(np.real) + 1j * part(np.imag)


@np.errstate(all="ignore")
def measure(name, pairs):
    """The relative errors of the value and two derivatives, with a column for each pair."""
    f, (v, z) = getattr(rules.special, name), map(np.array, zip(*pairs))
    want = np.array([[complex_truth(name, n, *pair) for pair in pairs] for n in range(3)])
    got = np.array([_along_the_real_axis(f, v, z, n) for n in range(3)])
    in_range = (abs(want) > 1e-280) & (abs(want) < 1e280)
    errors = np.nan_to_num(abs(got / want - 1), nan=np.inf) / np.maximum(1, abs(z) / 1000)
    return np.where(in_range & in_range[0], errors, 0)


@np.errstate(all="ignore")
def measure_in_order(name, pairs):
    """The errors of the slope in v, relative to its size plus that of the value."""
    value, want = np.array([[complex_truth(name, 0, *pair, m) for pair in pairs] for m in (0, 1)])
    v, z = map(np.array, zip(*pairs))
    pullback = rules.rrule(getattr(rules.special, name), v, z)[1]
    got = sum(part * pullback(np.full_like(z, part))[1] for part in (1, 1j))
    errors = np.nan_to_num(abs(got - want) / (abs(want) + abs(value)), nan=np.inf)
    in_range = (abs(value) > 1e-280) & (abs(value) + abs(want) < 1e280)
    return np.where(in_range, errors / np.maximum(1, abs(z) / 1000), 0)


def main():
    rows, failed = [], False
    for name in NAMES:
        errors = measure(name, pairs := grid(name))
        if not name.startswith("spherical"):
            errors = np.vstack([errors, measure_in_order(name, pairs)])
        for i, n in np.argwhere((*LIMITS, LIMIT_IN_ORDER)[: len(errors)] < errors.T):
            failed = True
            print(f"FAILED: {name}, column {n + 1} at {pairs[i]}: {errors[n, i]:.0e}")
        cells = [*[f"{e:.0e}" for e in errors.max(axis=1)], "–"][:4]
        rows.append(f"| `{name}` | {' | '.join(cells)} |")
        print(rows[-1], flush=True)
    docs, text = pathlib.Path(__file__).parents[1] / "docs", SECTION.format(rows="\n".join(rows))
    accuracy_report.write_section(docs, accuracy_report.COMPLEX_BESSEL_HEADING, text)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

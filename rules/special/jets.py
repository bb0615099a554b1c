"""A function of v and x together with some of its derivatives, up to the second.

A jet maps "" to the value, "v" and "x" to slopes, and "vv", "vx" and "xx" to curvatures. It holds
only the entries that one of them needs.
"""

from collections.abc import Callable
from typing import Any

from rules.authoring import Array, Numeric, namespace

Jet = dict[str, Any]


def jet(wrt: str, value: Numeric, **derivatives: Callable[[], Numeric]) -> Jet:
    """The entries that the derivative in `wrt` needs. Those that are not given are 0."""
    return {"": value} | {k: derivatives.get(k, int)() for k in sorted({*wrt, wrt} - {""})}


def add(f: Jet, g: Jet, sign: int = 1) -> Jet:
    return {k: f[k] + sign * g[k] for k in f}


def select(flags: Array, f: Jet, g: Jet) -> Jet:
    return {k: namespace(flags).where(flags, f[k], g[k]) for k in f}


def times(a: Array, b: Numeric) -> Array:
    """a b, which is 0 where a is 0, even if b has overflowed."""
    return namespace(a).where(a == 0, 0, a * b)


def product(f: Jet, g: Jet) -> Jet:
    """Leibniz's rule, by `times`."""

    def entry(k: str) -> Array:
        inner = [(k[0], k[1]), (k[1], k[0])] if len(k) == 2 else []
        return sum(times(f[a], g[b]) for a, b in [("", k), *inner, *[(k, "")] * bool(k)])

    return {k: entry(k) for k in f}


def relative(log_f: Jet) -> Jet:
    """The derivatives of f over f, from those of log f."""
    return {
        k: d + log_f[k[0]] * log_f[k[1]] if len(k) == 2 else d if k else 1 for k, d in log_f.items()
    }


def exp(f: Jet) -> Jet:
    y = namespace(f[""]).exp(f[""])
    return {k: times(y, d) for k, d in relative(f).items()}


def log(f: Jet, value: Array) -> Jet:
    """The jet of log f, given its `value`, which the caller may know more accurately."""
    r = {k: d / f[""] for k, d in f.items()}
    return {k: d - r[k[0]] * r[k[1]] if len(k) == 2 else d if k else value for k, d in r.items()}

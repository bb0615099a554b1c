"""Seeded NumPy programs with assignment, views and updates in place, and a check of each.

`python -m tests.support.programs COUNT` prints how many are right and how many raise.
"""

import collections
import random
import re
import sys
import warnings

import numpy as np
from numpy.testing import assert_allclose

import rules
from rules.core.tracing.traces import assignable

X = np.array([[0.53, -1.27, 0.91], [1.7, 0.74, -0.38], [-0.62, 1.13, 0.21]])

VALUES = """a[I]; a[I]; a[I]; a[I][I]; a.T; a.T[I]; a.reshape(-1); a.ravel(); a.reshape(3, -1); a
a.copy(); a.flatten(); a * b; a + b[I]; np.sin(a); a.sum(); a.mean(0); a @ b; np.flip(a); a.real
np.squeeze(a); np.swapaxes(a, 0, -1); np.split(a, [1])[1]; np.unstack(a)[-1]; [*a][1]; a[None]
np.einsum("ii->i", a); np.einsum("ij->ji", a); np.diagonal(a); np.atleast_2d(a)
np.zeros_like(a); np.ones_like(a) * 0.5; zeros((3, 3)); zeros(3); zeros(()); zeros(9) + 0.25
np.broadcast_arrays(a, b)[0]; np.broadcast_to(a, (3, 3)); np.stack([a, b]); a.astype(float)
np.where(a > 0.3, a, b); a * [b.sum(), 0.5, a.mean()]; np.dot(a, [b.sum(), 1, 2]); a.flat[1]
np.concatenate([a, [b.sum()]]); rules.base.reshape(a, (-1,)); np.moveaxis(a, 0, -1)
np.rot90(a); np.hsplit(a, [1])[1]; np.atleast_2d(a, b)[1]; np.atleast_3d(a); np.rollaxis(a, -1)"""
UPDATES = """a[I] = b[I]; a[I] = b[I]; a[I] = b; a[I] = np.sin(b[I]); a[I] = 0.75; a[I] = b.sum()
a[I] += b[I]; a[I] *= np.cos(b[I]); a[I] -= 0.5; a[I][I] = b[I]; a.T[I] = b[I] * a[I]; a *= 1.5
a += b; a -= b.sum(); a *= np.cos(b); a[I] = [b.sum(), 2, a.mean()]; a[I], b[I] = b[I], a[I]
np.add.at(a, K, b[I]); np.subtract.at(a, K, b.sum()); np.multiply.at(a, K, np.cos(b[I]))
np.add(a, b, out=a); np.sin(b, out=a); np.multiply(b[I], 0.5, out=a[I])
np.cos(b, out=a, where=a > 0.3); np.sum(b[None], 0, out=a[I]); a.fill(b.mean()); np.copyto(a, b)
np.fill_diagonal(a, b[I]); np.put(a, [0, 2], b.sum()); a.flat[1] = b.sum(); a.flat[::2] = b.mean()
np.cumsum(a[None], -1, out=a[None]); np.clip(a * b, -0.4, 0.9, out=a)
for k, e in enumerate(a): a[k - 2] += np.sin(e); for e in a: e *= 0.5"""
INDICES = """0; 1; -1; 2; :; 1:; :-1; ::-1; ::2; ...; (); 0, 1; -1, 0; :, 1; 1:, :2; ..., 0; 1, ...
0, 0, ...; [2, 0]; [0, 0, 1]; [0, 1], [2, 0]; :, [1, 1]; None; 0:0; np.int32(1); np.array(1)
np.array([True, False, True]); np.eye(3, dtype=bool); [[0], [2]], [0, 1]; True; []"""
REPEATED = "[0, 0, 2]; ([0, 1, 0], [2, 2, 2]); 1; slice(1, None); (slice(None), [1, 1]); [[0, 1]]"


def _choices(text):
    return re.split("; |\n", text)


def zeros(shape):
    return assignable(np.zeros(shape))


def compiled(lines):
    """The loss reads every variable, and branches on it, so that no wrong entry can hide."""
    names = sorted({line.split()[0] for line in lines if re.match(r"v\d+ = ", line)} | {"x"})
    terms = (f"total({v}) * {1 + k / 4}" for k, v in enumerate(names))
    source = "\n    ".join(["def f(x):", *lines, f"return {' + '.join(terms)}"])
    exec(source, scope := {"np": np, "rules": rules, "zeros": zeros, "total": _total})
    return scope["f"]


def _total(v):
    weights = np.cos(np.arange(np.size(v))).reshape(np.shape(v))
    return np.sum(np.where(v > 0.3123, np.sin(v), v / 2) * weights)


def _runs(lines):
    try:
        with warnings.catch_warnings(action="error"):
            return np.isfinite(compiled(lines)(X.copy()))
    except (ValueError, TypeError, IndexError, AttributeError, Warning):
        return False


def program(seed, length=9):
    """Lines that NumPy runs, of which about half change an array."""
    rng, lines, names = random.Random(seed), ["v1 = x * 0.9"], ["x", "v1"]
    options = {"a": names, "b": names, "I": _choices(INDICES), "K": _choices(REPEATED)}
    while len(lines) < length:
        name = None if rng.random() < 0.5 else f"v{len(names)}"
        template = rng.choice(_choices(VALUES if name else UPDATES))
        for _ in range(8):
            fixed = {"a": rng.choice(names), "b": rng.choice(names)}
            line = re.sub(
                r"\b[abIK]\b",
                lambda m, fixed=fixed: fixed.get(m[0]) or rng.choice(options[m[0]]),
                template,
            )
            if _runs([*lines, line := f"{name} = {line}" if name else line]):
                lines.append(line)
                names += [name] * bool(name)
                break
    return lines


def differences(f, h=1e-6):
    steps = h * np.eye(X.size).reshape(-1, *X.shape)
    return np.stack([(f(X + e) - f(X - e)) / (2 * h) for e in steps], -1)


REFUSALS = (
    "may share its memory",
    "plain array",
    "with a sequence",
    "drop the derivative",
    "read-only",
    "order of the writes",
    "does not support item assignment",
    "cannot be written in place",
)


def outcome(lines, order=1):
    """Either "right", or the words of the error. A wrong value or derivative fails."""
    f, shown = compiled(lines), "\n".join(["", *lines])
    try:
        y, x_bar = rules.value_and_grad(f)(X)
    except (ValueError, TypeError) as error:
        reasons = [why for why in REFUSALS if why in str(error)]
        assert reasons, f"{error}{shown}"
        return reasons[0]
    close = {"rtol": 1e-5, "atol": 1e-6 * (1 + abs(x_bar).max()), "err_msg": shown}
    assert_allclose(y, f(X.copy()), rtol=1e-11, atol=1e-12, err_msg=shown)
    assert_allclose(x_bar.ravel(), differences(f), **close)
    if order > 1:
        v, g = np.sin(X * 7), rules.grad(f)
        want = (g(X + 1e-7 * v) - g(X - 1e-7 * v)) / 2e-7
        close["atol"] = 1e-6 * (1 + abs(want).max() + abs(x_bar).max())
        assert_allclose(rules.jvp(f, (X,), (v,))[1], np.vdot(x_bar, v), **close)
        assert_allclose(rules.grad(lambda x: np.sum(g(x) * v))(X), want, **close)
        assert_allclose(rules.jvp(g, (X,), (v,))[1], want, **close)
        assert_allclose(rules.grad(lambda x: rules.jvp(f, (x,), (v,))[1])(X), want, **close)
    return "right"


if __name__ == "__main__":
    print(collections.Counter(outcome(program(seed)) for seed in range(int(sys.argv[1]))))

"""Views and updates in place under `grad`: the plain call's value and slope, or an error."""

import random
import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rules
from rules import grad, ignore_derivatives, value_and_grad

X = np.array([[0.5, -1.25], [2.0, 0.75]])

DERIVED = """a; a[0]; a[..., ::-1]; a[0, 0, ...]; a[...]; a[None]; a[()]; a[[1, 0]]; a[:, 1]; a.T
a.reshape(-1); a.ravel(); a.flatten(); a.copy(); a.T.copy(); a.squeeze(); a.conj(); a.real; +a
a.astype(float); a.astype(float, copy=False); a.sum(); a.sum(()); a.mean(0); a.clip(None, None)
a.round(-4); a * 1; a ** 1; a + b; a * b; a @ b; a.T @ b.T; np.sin(a); np.conj(a); np.real(a)
np.copy(a); np.tensordot(a, b); np.dot(a, b); np.vdot(a, b); np.where(True, a, b); np.diag(a)
np.einsum("ij->ji", a); np.einsum("ii->i", a); np.einsum("ij,ij", a, b); np.einsum("...", a)
np.einsum("ij,ij", a, b, optimize=True); np.split(a, 2)[1]; np.unstack(a)[0]; [*a][1]; np.flip(a)
np.atleast_1d(a); np.atleast_2d(a); np.diff(a[None], 0); np.tile(a, 1); np.roll(a, 0); np.pad(a, 0)
np.hstack([a]); np.block(a); np.concatenate([a]); np.stack([a])[0]; np.moveaxis(a, 0, -1)
np.linalg.matrix_power(a, 1); np.transpose(a); np.expand_dims(a, 0); np.repeat(a, 1)
np.take(a, 0); np.full_like(a * b, b.sum()); np.fft.fftshift(a); np.append(a, []); np.cumsum(a)
np.broadcast_arrays(a, a)[0]; np.swapaxes(a, 0, 0); np.max(a, ()); np.trace(a)
np.nan_to_num(a); np.positive(a); np.sort(a, None); np.prod(a, ()); np.meshgrid(a)[0]
np.vstack([a]); np.ones((2, 2)); np.ones(2); np.ones(()); np.ones(4).reshape(2, 2)"""
TEMPLATES = re.split("; |\n", DERIVED)
UPDATES = ["a *= 1.5", "a += b", "a -= b.sum()", "a *= np.cos(b)", "np.add(a, b.sum(), out=a)"]


def program(lines):
    """Its loss also branches on every variable, since a comparison would swallow a NaN."""
    names = sorted({line.split()[0] for line in lines if " = " in line})
    terms = (f"np.sum(np.where({v} > 0.3, np.sin({v}), 0)) * {k + 1}" for k, v in enumerate(names))
    source = "\n    ".join(["def f(x):", *lines, f"return 0 * x.sum() + {' + '.join(terms)}"])
    exec(source, scope := {"np": np})
    return scope["f"]


def spelled(template, a, b):
    return re.sub(r"\b[ab]\b", lambda m: a if m[0] == "a" else b, template)


def runs(lines):
    try:
        return np.isfinite(program(lines)(X.copy()))
    except (ValueError, TypeError, IndexError, AttributeError):
        return False


def is_right(lines):
    """False if it raises as it should."""
    f = program(lines)
    try:
        y, x_bar = value_and_grad(f)(X)
    except (ValueError, TypeError) as error:
        assert any(why in str(error) for why in ("in place", "another name", "dense array")), lines
        return False
    steps = 1e-6 * np.eye(4).reshape(4, 2, 2)
    slopes = [(f(X + h) - f(X - h)) / 2e-6 for h in steps]
    assert_allclose(y, f(X.copy()), err_msg=str(lines))
    assert_allclose(x_bar.ravel(), slopes, rtol=1e-4, atol=1e-5, err_msg=str(lines))
    return True


@pytest.mark.parametrize("start", ["x * 1", "(x * 1).T", "x[0] * 1", "x.sum()", "np.copy(x.sum())"])
def test_each_function_shares_memory_as_numpys_does(start):
    for template in TEMPLATES:
        for changed in "uv":
            made = spelled(template, "u", "u")
            lines = [f"u = {start}", f"v = {made}", "w = v", f"{changed} *= 1.5"]
            if not runs(lines):
                continue
            may_raise = any(word in made for word in ("ones", "ravel", "-1)"))
            assert is_right(lines) or may_raise, lines


def test_random_programs():
    rng, outcomes = random.Random(0), []
    for _ in range(300):
        lines, names = ["v0 = x * 1"], ["v0"]
        while len(lines) < 7:
            a, b, is_update = rng.choice(names), rng.choice(names), rng.random() < 0.3
            name = rng.choice([f"v{len(names)}"] * 2 + names)
            line = spelled(rng.choice(UPDATES if is_update else TEMPLATES), a, b)
            if runs([*lines, line := line if is_update else f"{name} = {line}"]):
                lines.append(line)
                names += [name] * (not is_update and name not in names)
        outcomes.append(is_right(lines))
    assert np.mean(outcomes) > 0.8


def test_inner_gradients_are_separate_arrays():
    def f(x):
        a, b = grad(lambda a, b: ((a + b) * x).sum(), (0, 1))(x, x)
        a *= 2
        return (a + b).sum()

    assert_allclose(grad(f)(X), 3)


def test_the_result_of_ignore_derivatives_is_a_copy():
    def f(x):
        y = np.exp(x)
        shown = ignore_derivatives(y)
        shown /= shown.max()
        return y.sum()

    y, x_bar = value_and_grad(f)(X)
    assert y == f(X) == np.exp(X).sum()
    assert_allclose(x_bar, np.exp(X))


def test_the_argument_is_changed_under_its_outer_name():
    x = X.copy()
    assert_allclose(grad(lambda a: (np.sin(a).sum(), x.fill(0))[0])(x), np.cos(X))


def test_a_plain_array_takes_a_derivative_only_if_it_has_one_name():
    state = {"sum": np.ones(2)}

    def accumulating(x):
        state["sum"] += x[0]
        return state.pop("sum").prod()

    def branching(x):
        total = alias = np.ones(2)
        y = x.sum()
        total += x[0]
        return y if alias[0] > 1 else 0.0

    assert_allclose(grad(accumulating)(X), [1 + X[0, ::-1], [0, 0]])
    with pytest.raises(ValueError, match=r"test_aliases.py, line \d+.*another name"):
        grad(branching)(X)


def test_a_kernel_that_writes_into_its_argument_or_reuses_its_result():
    buffer = np.empty((2, 2))
    doubled = rules.primitive(lambda x: np.multiply(x, 2, out=x))
    buffered = rules.primitive(lambda x: np.multiply(x, 2, out=buffer))
    for f in doubled, buffered:
        rules.scalar_rule(f, lambda y, x: 2)
    with pytest.raises(RuntimeError, match="changed an argument in place"):
        grad(lambda x: doubled(np.exp(x)).sum())(X)
    assert_allclose(grad(lambda x: (buffered(x) * buffered(x * x)).sum())(X), 12 * X**2)


W = np.random.default_rng(0).normal(size=(150, 150)) / 15


@pytest.mark.parametrize(
    "step",
    [
        lambda x: W @ x,
        lambda x: x @ W.T + W[::-1] @ x,
        lambda x: np.dot(W, x),
        lambda x: np.einsum("ij,j", W, x),
        lambda x: (0.5 * W) @ x,
        lambda x: W @ x.astype(np.float32),
        lambda x: W.astype(np.float32) @ x,
        lambda x: (W @ (x + 1j)).real,
    ],
)
def test_a_constant_matrix_is_kept_once(step):
    def recurrence(x):
        for _ in range(40):
            x = np.tanh(step(x))
        return x.sum()

    grad(recurrence)(np.ones(150))
    tracemalloc.start()
    grad(recurrence)(np.ones(150))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * W.nbytes


def test_a_constant_matrix_that_changes_between_uses():
    def f(x):
        M = np.zeros((80, 80))
        total = (M @ x).sum()
        M[3, 5] = 2
        total += (M @ x).sum()
        M[3, 5] = 0
        M *= -1  # Only the signs of the zeros change.
        total += (np.copysign(x, M) / 80).sum()
        M.fill(np.nan)
        return total

    assert_allclose(grad(f)(np.ones(80)), 2 * np.eye(80)[5] - 1)

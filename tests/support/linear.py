"""Checks a linear map against the matrix of NumPy's own function."""

import numpy as np

import rules
from tests.support.libraries import gradient, host, to
from tests.support.samples.table import values


def assert_matches(route, f, reference, x, *args, **kwargs):
    """The value and the tangent are NumPy's, and the cotangent is that of its real Jacobian."""

    def g(x):
        return np.asarray(reference(x, *args, **kwargs))

    y, offset = g(x), g(0 * x)
    y_bar = values(*y.shape, seed=5)
    y_bar = np.asarray(y_bar if y.dtype.kind == "c" else y_bar.real)
    expected = np.zeros_like(x)
    for unit in (1, 1j) if x.dtype.kind == "c" else (1,):
        for i in np.ndindex(x.shape):
            step = np.zeros_like(x)
            step[i] = unit
            expected[i] += unit * np.vdot(g(step) - offset, y_bar).real

    def close(actual, expected):
        np.testing.assert_allclose(actual, expected, atol=1e-12, strict=True)

    close(gradient(route, f, x, *args, y_bar=y_bar, **kwargs), expected)
    if route in ("numpy", "torch", "jax"):
        dots = rules.NoTangent(), to(route, x), *[rules.NoTangent()] * len(args)
        value, y_dot = rules.frule(dots, f, to(route, x), *args, **kwargs)
        close(host(value), y)
        close(host(y_dot), y - offset)

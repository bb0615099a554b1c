"""A C kernel and its adjoint, as one host rule for NumPy, torch and JAX.

`recurrence(a, b, y0)` is y[0] = y0, y[i + 1] = a[i] y[i] + b[i], the loop in a moving average, a
discounted return or a scalar Kalman filter. This module imports neither framework. Importing `xla`
as well lets JAX call the same C code without Python. `python -m examples.recurrence` runs both.
"""

import ctypes

import numpy as np

import rules
from rules import Array, Like, NoTangent

from .build import load

KERNELS = load("kernels.c")
C_TYPES = {"float32": "float", "float64": "double"}


def run(name, inputs, outputs_like):
    """Call a C kernel on contiguous arrays in the dtype of the first, and return its outputs."""
    a = inputs[0]
    if a.dtype.name not in C_TYPES:
        raise TypeError(f"recurrence takes float32 or float64, but got {a.dtype}")
    inputs = [np.asarray(x).astype(a.dtype.name, "C", "same_kind", copy=False) for x in inputs]
    outputs = [np.empty(like.shape, a.dtype.name) for like in outputs_like]
    pointers = [ctypes.c_void_p(x.ctypes.data) for x in (*inputs, *outputs)]
    getattr(KERNELS, f"{name}_{C_TYPES[a.dtype.name]}")(ctypes.c_int64(len(a)), *pointers)
    return outputs


def recurrence_like(a, b, y0):
    """C trusts what it is given, so every way into it passes these checks."""
    if a.ndim != 1 or b.shape != a.shape or np.ndim(y0) != 0:
        raise ValueError("recurrence takes two vectors of one length, and a scalar")
    if b.dtype != a.dtype:
        raise TypeError(f"recurrence takes vectors of one dtype, but got {a.dtype} and {b.dtype}")
    return Like((a.shape[0] + 1,), a.dtype)


def adjoint_like(a, y, y_bar):
    return Like(a.shape, a.dtype), Like(a.shape, a.dtype), Like((), a.dtype)


@rules.primitive(host=True, result_like=recurrence_like)
def recurrence(a, b, y0):
    return run("recurrence", [a, b, y0], [recurrence_like(a, b, y0)])[0]


@rules.rrule.register(recurrence)
def _(a: Array, b: Array, y0):
    y = recurrence(a, b, y0)

    def pullback(y_bar):
        return NoTangent(), *run("adjoint", [a, y, y_bar], adjoint_like(a, y, y_bar))

    return y, pullback


@rules.frule.register(recurrence)
def pushforward(dots, a: Array, b: Array, y0):
    """The tangent obeys the same recurrence, driven by a_dot y + b_dot."""
    _, a_dot, b_dot, y0_dot = dots  # Any of them may be a ZeroTangent.
    y = recurrence(a, b, y0)
    drive = rules.namespace(b).zeros_like(b) + a_dot * y[:-1] + b_dot
    return y, recurrence(a, drive, 0.0 + y0_dot)

"""Running an elementwise NumPy kernel on the host, for arrays of any library."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rules._internal import routines
from rules.authoring import Array, Numeric, namespace
from rules.special.evaluation import evaluate

Kernel = Callable[..., np.ndarray]


@np.errstate(all="ignore")
def _run(kernel: Kernel, options: tuple[Any, ...], is_complex: bool, *xs: Array) -> list[Array]:
    xs = np.broadcast_arrays(*xs)
    y = kernel(*[x.astype(np.result_type(x, float)).ravel() for x in xs], *options)
    dtype = np.result_type(xs[-1], np.complex64) if is_complex else xs[-1].dtype
    return [y.reshape(xs[-1].shape).astype(dtype)]


def on_host(
    *xs: Array, kernel: Kernel, options: tuple[Any, ...], is_complex: bool = False
) -> Array:
    """`kernel(*xs, *options)`, which is given vectors of one length in double precision.

    The result has the dtype of the last array, or if it `is_complex`, that array's precision.
    """
    arrays = namespace(*xs).broadcast_arrays(*xs)
    result = arrays[-1] * 1j if is_complex else arrays[-1]
    run = functools.partial(_run, kernel, options, is_complex)
    return routines.call_on_host(run, [result], arrays)[0]


def _by_name(x: np.ndarray, name: str) -> np.ndarray:
    from scipy import special

    return getattr(special, name)(x)


def in_scipy(name: str, x: Numeric) -> Array:
    """The function of this name in `scipy.special`."""
    return evaluate(on_host, x, kernel=_by_name, options=(name,))

"""How a row of the sample table is written.

    sample(norm, X, 3.0, axis=-1)                    # real and complex, in every precision
    sample(gammaln, POSITIVE, kinds="f")             # real only
    sample(eigh, SQUARE, check={"invariant": ...})   # options for `check_rule`

A floating array is given in double precision, and is complex if the function may be. Its real
part is the real sample. A function's first row runs everywhere; the others run on NumPy and torch,
and in one dtype on JAX, which compiles for every new shape.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from rules.core.values.trees import map_leaves


class Sample(NamedTuple):
    f: Any
    args: tuple
    kwargs: dict
    kinds: str
    half: bool
    check: dict

    def arguments(self, dtype):
        """The arguments, with floating arrays in a NumPy dtype."""

        def cast(x):
            if x.dtype.kind not in "fc":
                return x
            if np.dtype(dtype).kind == "c" and x.dtype.kind == "c":
                return x.astype(dtype)
            return x.real.astype(np.finfo(dtype).dtype)

        return map_leaves(cast, self.args, lambda x: isinstance(x, np.ndarray))


SAMPLES = defaultdict(list)
DTYPES = {"f": ["float64", "float32"], "c": ["complex128", "complex64"]}


def name_of(f):
    return f"{f.__module__.removeprefix('rules.').partition('.')[0]}.{f.__name__}"


def sample(f, *args, kinds="fc", half=True, check=None, **kwargs):
    """`kinds` holds "f" for real and "c" for complex. Real arrays stay real in a complex call."""
    SAMPLES[f].append(Sample(f, args, kwargs, kinds, half, check or {}))


def values(*shape, low=-2.0, high=2.0, seed=0):
    """Complex entries whose real parts are spread over (low, high), apart from one another."""
    rng, count = np.random.default_rng([seed, *shape]), int(np.prod(shape))
    places = (rng.permutation(count) + rng.uniform(0.3, 0.7, count)) / max(count, 1)
    imaginary = rng.choice([-1, 1], count) * rng.uniform(0.2, 0.8, count)
    return (low + (high - low) * places + 1j * imaginary).reshape(shape)


def normal(*shape, seed=0, complex=False):
    a, b = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return a + 1j * b if complex else a


X = values(2, 3)
Y = values(2, 3, seed=1)
ROW = values(3, seed=2)
POSITIVE = values(2, 3, low=0.3, high=3.0)
UNIT = values(2, 3, low=-0.9, high=0.9)
SCALAR = values(low=0.3, high=0.9)
EMPTY = values(0, 3)
CUBE = values(2, 3, 4)
SQUARE = values(4, 4, low=-1, high=1) + 3 * np.eye(4)
STACK = values(2, 3, 3, low=-1, high=1) + 3 * np.eye(3)

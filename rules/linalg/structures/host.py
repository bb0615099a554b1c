"""Running LAPACK, SuperLU and ARPACK on the host, on each matrix of a batch in turn."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules._internal import Spec, library_of, routines
from rules.authoring import Array, converted


def per_matrix(
    f: Callable[..., Sequence[Any]],
    arrays: Sequence[tuple[Array, int]],
    results: Sequence[tuple[Sequence[int], Any]],
    after: Callable[[], None] = lambda: None,
) -> Sequence[Array]:
    """Call `f` on the NumPy arrays of each batch element, and stack its results.

    Each array comes with its number of axes that are not batch axes. `results` has the shape and
    dtype of each of f's results. `after` runs once the whole batch is done.
    """
    given, ranks = [x for x, _ in arrays], [rank for _, rank in arrays]
    batch = np.broadcast_shapes(*[tuple(x.shape[: x.ndim - rank]) for x, rank in arrays])
    library = library_of(*given)
    placed = [x if library_of(x) == library else converted(x, None, *given) for x in given]
    aligned = [x[(None,) * (len(batch) + rank - x.ndim)] for x, rank in zip(placed, ranks)]

    def run(*xs: Array) -> list[Array]:
        full = np.broadcast_shapes(*[x.shape[: x.ndim - rank] for x, rank in zip(xs, ranks)])
        spread = [np.broadcast_to(x, full + x.shape[len(full) :]) for x in xs]
        with np.errstate(all="ignore"):
            outputs = [f(*[x[i] for x in spread]) for i in np.ndindex(full)]
        after()
        return [
            np.reshape([ys[k] for ys in outputs] if full else outputs[0][k], (*full, *shape))
            for k, (shape, _) in enumerate(results)
        ]

    likes = [Spec((*batch, *shape), dtype) for shape, dtype in results]
    return routines.call_on_host(run, likes, aligned)

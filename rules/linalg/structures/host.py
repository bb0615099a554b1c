"""Running LAPACK and SuperLU on each member of a batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules._internal import Spec, library_of, routines
from rules.authoring import Array, converted


def per_member(
    f: Callable[..., Sequence[Any]],
    arrays: Sequence[tuple[Array, int]],
    results: Sequence[tuple[Sequence[int], Any]],
    after: Callable[[], None] = lambda: None,
) -> Sequence[Array]:
    """`f` on NumPy arrays. Each array comes with the number of axes that a member has.

    The `results` give the shapes of a member's, and their dtypes. `after` runs once per batch.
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
            members = [f(*[x[i] for x in spread]) for i in np.ndindex(full)]
        after()
        return [
            np.reshape([ys[k] for ys in members] if full else members[0][k], (*full, *shape))
            for k, (shape, _) in enumerate(results)
        ]

    likes = [Spec((*batch, *shape), dtype) for shape, dtype in results]
    return routines.call_on_host(run, likes, aligned)

"""What `eigh`, `eig` and `svd` do to their factors where values are tied. All are constants."""

import math

from rules.backends import backend_of, cast, namespace
from rules.backends.arrays import Array


def check_split(name: str, split: object) -> None:
    if not (isinstance(split, (int, float)) and 0 <= split < math.inf):
        raise ValueError(
            f"{name}: split must be a bool or a finite number, 0 or more, not {split!r}"
        )


def moved_apart(w: Array, split: bool | float, *, from_zero: bool = False) -> Array:
    """The ascending `w`, raised just enough that neighbours are `split` apart."""
    if not (split and w.shape[-1]):
        return w
    xp, step = namespace(w), split
    if split is True:
        largest = xp.max(xp.abs(w), axis=-1, keepdims=True)[..., None]
        step = float(xp.finfo(w.dtype).eps) ** (2 / 3) * xp.where(largest == 0, 1, largest)
    index = cast(xp.arange(w.shape[-1], device=backend_of(w).device(w)), w.dtype)
    places = xp.reshape(index[:, None] - index[None, :], (1,) * (w.ndim - 1) + w.shape[-1:] * 2)
    below = w[..., None, :]
    if from_zero:
        below = xp.where(below < step, step, below)
    return xp.max(xp.where(places >= 0, below + places * step, -xp.inf), axis=-1)

"""Loops over blocks in torch. `rules.backends.loops` documents the contract."""

from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import loops
from rules.backends.arrays import Array

_WIDER = 32
"""Blocks are sized for a CPU's cache. A GPU would finish one before the next is launched."""


def _block_size(x: Array, size: int) -> int:
    return size if x.is_cpu else size * _WIDER


def map_rows(f: Callable[..., Array], arrays: Sequence[Array], size: int) -> Array:
    return loops.map_rows(f, arrays, _block_size(arrays[0], size))


def fold_true(f: Callable[[Any, Array], Any], state: Any, mask: Array, size: int) -> Any:
    return loops.fold_true(f, state, mask, _block_size(mask, size))

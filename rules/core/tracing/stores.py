"""The entries of an array that is being changed in place, as references into unchanging pieces."""

import itertools
import math
from typing import Any

import numpy as np

from rules.backends import detach, routines
from rules.core.tracing.entries import holding, is_traced, placed, taken


def numbered(shape: tuple[int, ...]) -> np.ndarray:
    """Each entry's place in the flattened array."""
    return np.arange(math.prod(shape)).reshape(shape)


def _level(x: Any) -> int:
    return x.owner.level if is_traced(x) else -1


def _index(offsets: Any, shape: tuple[int, ...]) -> Any:
    return offsets if len(shape) == 1 else np.unravel_index(offsets, shape)


def _entry(piece: Any, offset: int) -> Any:
    if shape := piece.shape:
        return taken(piece, _index(offset, shape))
    return taken(piece, ()) if type(detach(piece)) is np.ndarray else piece


def _entries(piece: Any, offsets: np.ndarray) -> Any:
    """The entries of the flattened piece at `offsets`, which has at least one axis."""
    if not piece.shape:
        return taken(taken(piece, None), offsets)
    flat = offsets.reshape(-1)
    if (offsets.shape == piece.shape or offsets.ndim == piece.ndim == 1) and (
        flat[1:] - flat[:-1] == 1
    ).all():
        is_whole = offsets.shape == piece.shape
        return piece if is_whole else taken(piece, slice(int(flat[0]), int(flat[-1]) + 1))
    return taken(piece, _index(offsets, piece.shape))


class Store:
    """Entry k is entry `offsets[k]` of the piece `sources[k]`, where all are taken as flat.

    A piece is a value that was written, traced or plain. A write only changes those two numbers, so
    it leaves alone whatever a pullback reads, and has no derivative of its own.
    """

    __slots__ = ("dtype", "offsets", "pieces", "sources")

    def __init__(self, first: Any) -> None:
        self.dtype, self.pieces = first.dtype, [first]
        self.sources, self.offsets = np.zeros(first.size, np.intp), np.arange(first.size)

    def write(self, places: Any, piece: Any, offsets: Any) -> None:
        """Put these entries of `piece` at `places`. Of a repeated place, the last one counts."""
        self.sources[places], self.offsets[places] = len(self.pieces), offsets
        if places.size >= self.sources.size and (self.sources == len(self.pieces)).all():
            self.sources[:], self.pieces = 0, []
        self.pieces.append(piece)

    def read(self, places: Any) -> Any:
        """The entries at `places`, as an array if that is one, and else as a scalar."""
        if not places.ndim:
            y = _entry(self.pieces[self.sources[places]], int(self.offsets[places]))
            return holding(y, np.asarray(detach(y))) if type(places) is np.ndarray else y
        if not places.size:
            return np.zeros(places.shape, self.dtype)
        flat, shape = places.reshape(-1), places.shape
        sources, offsets = self.sources[flat], self.offsets[flat]
        if (sources == sources[0]).all():
            return _entries(self.pieces[sources[0]], offsets.reshape(shape))
        order = np.argsort(sources, kind="stable")
        cuts = np.flatnonzero(np.diff(sources[order])) + 1
        indices, parts = [], []
        for start, end in itertools.pairwise([0, *cuts.tolist(), len(flat)]):
            piece = self.pieces[sources[order[start]]]
            if end - start == 1:
                where: Any = int(order[start])
                parts.append(_entry(piece, int(offsets[where])))
            else:
                parts.append(_entries(piece, offsets[where := order[start:end]]))
            indices.append(_index(where, shape))
        y = placed(shape, self.dtype, indices, parts, is_exact=True)
        # The next read of these entries then finds one piece, and not many.
        levels, layer = np.empty(len(flat), np.intp), y
        levels[order] = np.repeat([*map(_level, parts)], np.diff([0, *cuts, len(flat)]))
        # An entry stays out of the traces that it was not in, since those may end before it does.
        for level in sorted({*map(_level, parts)}, reverse=True):
            while _level(layer) > level:
                layer = layer.value
            where = np.flatnonzero(levels == level)
            self.write(flat[where], layer, where)
        return y


class Part:
    """The real or the imaginary parts of a complex store, as a store. `part` takes them."""

    def __init__(self, store: Store, part: Any) -> None:
        self.store, self.part, self.dtype = store, part, np.finfo(store.dtype).dtype

    def _read(self, places: Any, part: Any) -> Any:
        y = self.store.read(places)
        return part(holding(y, detach(y)))

    def read(self, places: Any) -> Any:
        return self._read(places, self.part)

    def write(self, places: Any, piece: Any, offsets: Any) -> None:
        if places.size:
            new, places = _entries(piece, np.atleast_1d(offsets)), np.atleast_1d(places)
            old = self._read(places, np.imag if self.part is np.real else np.real)
            parts = (new, old) if self.part is np.real else (old, new)
            self.store.write(places, routines.from_parts(*parts), np.arange(len(places)))

"""Keeping a host rule's pullback from the forward pass until the backward pass.

A framework carries only arrays between the two, so each run of a rule is filed here under a token,
which is an array of random integers. Where the backend can tie the run to that array, it lives as
long as the array. Otherwise it goes in a queue of bounded size, the shelf. If a token's run is
gone, the rule runs again.
"""

import collections
import dataclasses
import functools
import itertools
import math
import operator
import os
import random
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from rules.backends import backend_of
from rules.backends.arrays import Array

TOKEN_SIZE = 4
_TOKEN_DTYPE = np.dtype(np.int32)
SHELF_SIZE = 32
"""The most host calls whose runs the shelf holds. A call may have a run per batch element."""
SHELF_BYTES = 1 << 29
"""The most bytes on the shelf, of runs that know their size. The last four calls always stay."""


@dataclasses.dataclass(eq=False)
class Run:
    """What one run of a rule left for the backward pass. It `is_spent` once that has used it."""

    work: Any
    """A pullback, or the factors of a matrix."""
    nbytes: int = 0
    is_spent: bool = False
    is_overwritten: Callable[[], bool] = bool
    """Whether what the pullback reads has changed, as a workspace does in the next call."""


_RUNS: dict[Any, weakref.ref[Run]] = {}
_SHELF: collections.deque[list[Run]] = collections.deque(maxlen=SHELF_SIZE)
_LOCK = threading.RLock()
_is_spent, _nbytes = operator.attrgetter("is_spent"), operator.attrgetter("nbytes")
# Quicker than asking the system each time, and out of reach of a program's `random.seed`.
_RANDOM = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_RANDOM.seed)


def new_token(batch: tuple[int, ...]) -> Array:
    """A random token of 128 bits per batch element.

    Each element has its own so that a slice or a reordering of a batch cannot pass for another.
    """
    # `torch.compile` cannot take an array that looks into immutable bytes.
    bits = bytearray(_RANDOM.randbytes(4 * TOKEN_SIZE * math.prod(batch)))
    return np.ndarray((*batch, TOKEN_SIZE), _TOKEN_DTYPE, bits)


def file(token: Array, run: Run) -> Run:
    """Register `run` under `token` for `find`, by a weak reference."""
    key = token.shape, token.tobytes()
    _RUNS[key] = weakref.ref(run, functools.partial(_RUNS.pop, key))
    return run


def find(token: Array) -> Run | None:
    reference = _RUNS.get((token.shape, token.tobytes()))
    return reference() if reference else None


def shelve(runs: list[Run]) -> None:
    """Keep one call's runs alive on the shelf, and drop the oldest if it is over its limits."""
    if runs:
        with _LOCK:
            _SHELF.append(runs)
            while len(_SHELF) > 4 and sum(map(_nbytes, itertools.chain(*_SHELF))) > SHELF_BYTES:
                _SHELF.popleft()


def _shelve_new(runs: list[Run]) -> None:
    """Shelve the runs of a forward pass, and drop those that have been used. It needs the lock.

    A new forward pass is a sign that the backward passes before it are over.
    """
    for old in [*_SHELF]:
        if all(map(_is_spent, old)):
            _SHELF.remove(old)
    shelve(runs)


class Keeper:
    """Keeps the runs of one call alive, tied to their token if possible and else on the shelf.

    In eager code `take` gets the runs first, and `hand_over` then gets the token. A compiled
    program runs after `hand_over`, so its runs go straight to the shelf.
    """

    def __init__(self) -> None:
        self.waiting: list[Run] | None = []

    def take(self, runs: list[Run]) -> None:
        with _LOCK:
            if self.waiting is None:
                _shelve_new(runs)
            else:
                self.waiting += runs

    def hand_over(self, token: Array) -> None:
        with _LOCK:
            runs, self.waiting = self.waiting, None
        if runs and not backend_of(token).tie(token, runs):
            self.take(runs)

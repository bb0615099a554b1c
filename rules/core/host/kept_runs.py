"""Runs of host rules, which wait for their pullbacks to be called.

A framework carries only arrays from forward to backward, so a run travels as a random token. It
lives as long as that array where a backend can tie it there, and otherwise on a bounded shelf.
Whoever finds no run for a token runs the rule again.
"""

import collections
import dataclasses
import math
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from rules.backends import backend_of
from rules.backends.arrays import Array

TOKEN_SIZE = 4
SHELF_SIZE = 32
"""In calls to the host, each of which may have run a rule on every element of a batch."""
SHELF_BYTES = 1 << 29
"""For runs that know their size. The last four calls stay whatever theirs is."""


@dataclasses.dataclass(eq=False)
class Run:
    work: Any
    """A pullback, or the factors of a matrix."""
    nbytes: int = 0
    is_spent: bool = False
    is_overwritten: Callable[[], bool] = bool
    """Whether what the pullback reads has changed, as a workspace does in the next call."""


_RUNS: weakref.WeakValueDictionary[Any, Run] = weakref.WeakValueDictionary()
_SHELF: collections.deque[list[Run]] = collections.deque(maxlen=SHELF_SIZE)
_LOCK = threading.RLock()


def new_token(batch: tuple[int, ...]) -> Array:
    """128 bits per batch element, so that no slice or reordering of a batch passes for another."""
    bits = os.urandom(4 * TOKEN_SIZE * math.prod(batch))
    return np.frombuffer(bits, np.int32).reshape(*batch, TOKEN_SIZE)


def file(token: Array, run: Run) -> Run:
    """Let `find` give `run`, for as long as something else holds it."""
    with _LOCK:
        _RUNS[token.shape, token.tobytes()] = run
    return run


def find(token: Array) -> Run | None:
    with _LOCK:
        return _RUNS.get((token.shape, token.tobytes()))


def shelve(runs: list[Run]) -> None:
    if runs:
        with _LOCK:
            _SHELF.append(runs)
            while len(_SHELF) > 4 and sum(r.nbytes for old in _SHELF for r in old) > SHELF_BYTES:
                _SHELF.popleft()


def _shelve_new(runs: list[Run]) -> None:
    """A new forward pass is a sign that the backward passes before it are over."""
    with _LOCK:
        for spent in [old for old in _SHELF if all(run.is_spent for run in old)]:
            _SHELF.remove(spent)
        shelve(runs)


class Keeper:
    """Takes the runs of one call. They come before `hand_over`, or from a compiled program."""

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
            _shelve_new(runs)

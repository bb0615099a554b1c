"""Keeping a context through checkpointing, which recomputes after torch has left every mode."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

Context = Callable[[], contextlib.AbstractContextManager[Any]]


def _is_kept(context: Context, is_inside: Callable[[], bool], reentrant: bool) -> bool:
    runs = []

    def f(x: torch.Tensor) -> torch.Tensor:
        runs.append(is_inside())
        return x.sin()

    x = torch.zeros((), device="cpu", requires_grad=True)
    with context():
        y = checkpoint(f, x, use_reentrant=reentrant, preserve_rng_state=False)
    y.backward()
    return runs == [True, True]


def require_kept(context: Context, is_inside: Callable[[], bool]) -> None:
    """Raise unless both kinds of checkpoint recompute inside the context that they ran in."""
    # A new thread is free of the caller's grad mode, transforms and hooks.
    with ThreadPoolExecutor(1) as pool:
        for reentrant in (False, True):
            if not pool.submit(_is_kept, context, is_inside, reentrant).result():
                raise RuntimeError(
                    f"override: on torch {torch.__version__}, checkpoint(use_reentrant={reentrant})"
                    " recomputes without the override, which would give wrong gradients"
                )

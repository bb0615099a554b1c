"""A scan with any associative operation, for the libraries that run eagerly."""

from collections.abc import Callable
from typing import Any

from rules.backends.arrays import Array

Combine = Callable[[list[Array], list[Array]], list[Array]]


def scan_by_halving(xp: Any, combine: Combine, parts: list[Array]) -> list[Array]:
    """Scans the neighbouring pairs, then fills the gaps: linear work in log n steps."""
    n = parts[0].shape[-1]
    if n < 2:
        return parts
    pairs = combine([p[..., : n - 1 : 2] for p in parts], [p[..., 1::2] for p in parts])
    odds = scan_by_halving(xp, combine, pairs)
    evens = combine([p[..., : (n - 1) // 2] for p in odds], [p[..., 2::2] for p in parts])
    results = [xp.empty_like(p) for p in parts]
    for result, part, odd, even in zip(results, parts, odds, evens):
        result[..., :1], result[..., 1::2], result[..., 2::2] = part[..., :1], odd, even
    return results

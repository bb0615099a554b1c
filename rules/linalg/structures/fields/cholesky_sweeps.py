"""Derivatives of any order of a sparse or banded Cholesky factor, one dense front at a time.

Let L Lᴴ be the Hermitian part of A. For a set s of directions, write L_s for the derivative along
all of them. A_s is the direction if there is only one, and is 0 otherwise. By Leibniz's rule,

    L_s Lᴴ + L L_sᴴ = (A_s + A_sᴴ) / 2 - Σ L_t L_(s-t)ᴴ,    over t in s, neither empty nor s,

which gives L_s from the first column to the last, as the factorization gives L. The gradient of
Re <W, L> is H / 2, for the Hermitian H with H L = W on the pattern of L. So

    H_s L = -Σ H_(s-t) L_t,    over t in s, not empty,

on that pattern, which gives H_s from the last column to the first. A set is the bits of a number.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from rules.authoring import Array
from rules.linalg.structures.fields.fronts import Front


class ByFronts(Protocol):
    """A factor, as the sweeps read it."""

    dtype: Any

    @property
    def fronts(self) -> Sequence[Front]: ...

    def panel(self, b: int) -> Array:
        """The columns J of L, in the rows of the front."""

    def entries(self, b: int) -> tuple[Array, Array, Array]:
        """The numbers of A's values that belong to a block, and their places in its front."""


def _parts(s: int) -> list[int]:
    return [t for t in range(1, s + 1) if t & s == t]


@functools.cache
def _halving(size: int) -> Array:
    """The weights of Φ, which keeps the lower triangle and halves its diagonal."""
    return np.tri(size) - np.eye(size) / 2


def _over(X: Array, T: Array, adjoint: bool = False) -> Array:
    """X T⁻¹ or X T⁻ᴴ, for a lower T. A product with T⁻¹ would lose digits if A is stiff."""
    from scipy.linalg import blas

    trsm = blas.ztrsm if T.dtype.kind == "c" else blas.dtrsm
    return trsm(1.0, T, X, side=1, lower=1, trans_a=2 * adjoint) if len(X) else X


def _adjoint(X: Array) -> Array:
    return X.conj().T if X.dtype.kind == "c" else X.T


def pushed(L: ByFronts, directions: Sequence[Array]) -> Iterator[list[Array]]:
    """For each block in turn, the panel of L_s for every s."""
    count, begun = 2 ** len(directions), dict[int, Array]()

    def halves(b: int) -> Array:
        """For each s but 0, an M such that M + Mᴴ is the right side on this front."""
        if b not in begun:
            begun[b] = np.zeros((count - 1, *[len(L.fronts[b].indices)] * 2), L.dtype)
        return begun[b]

    for b, (_, size, parent, corner) in enumerate(L.fronts):
        P, J, S, (k, i, j) = [L.panel(b)], slice(size), slice(size, None), L.entries(b)
        T = np.asfortranarray(P[0][J])
        for d, E in enumerate(directions):
            np.add.at(halves(b)[2**d - 1], (i, j), E[k] / 2)
        for s, M in enumerate(begun.pop(b), 1):
            for t in _parts(s):
                if t < s - t:
                    M -= P[t] @ _adjoint(P[s - t])
            R = _over(M[:, J] + _adjoint(M[J]), T, True)
            F = _adjoint(_over(_adjoint(R[J]), T, True)) * _halving(size)
            P.append(np.concatenate([T @ F, R[S] - P[0][S] @ _adjoint(F)]))
            if parent >= 0:
                halves(parent)[s - 1][corner] += M[S, S] - P[s][S] @ _adjoint(P[0][S])
        yield P


def pulled(L: ByFronts, directions: Sequence[Array], W: Callable[[int], Array], out: Array) -> None:
    """Write to `out` the gradient in A's values of Re <W, L_s>, where s has all the directions.

    `W(b)` is the panel of W for a block. What it has above the diagonal does not count.
    """
    panels = [P[1:] for P in pushed(L, directions)] if len(directions) else None
    first_child = {front.parent: b for b, front in reversed([*enumerate(L.fronts)])}
    done = dict[int, Array]()
    for b, (indices, size, parent, corner) in reversed([*enumerate(L.fronts)]):
        P, J, S = [L.panel(b), *(panels.pop() if panels else ())], slice(size), slice(size, None)
        T = np.asfortranarray(P[0][J])
        Hs = np.empty((len(P), len(indices), len(indices)), L.dtype)
        for s, H in enumerate(Hs):
            R: Array = -sum(Hs[s - t] @ P[t] for t in _parts(s)) if s else W(b)
            H[S, S] = done[parent][s][corner] if parent >= 0 else 0
            H[S, J] = _over(R[S] - H[S, S] @ P[0][S], T)
            H[J, S] = _adjoint(H[S, J])
            F = _adjoint(T) @ (R[J] - H[J, S] @ P[0][S]) * _halving(size)
            F = _over(_adjoint(_over(F + _adjoint(F), T)), T)
            H[J, J] = (F + _adjoint(F)) / 2
        k, i, j = L.entries(b)
        out[k] = Hs[-1][i, j] / 2
        if b in first_child:
            done[b] = Hs
        if first_child[parent] == b:
            done.pop(parent, None)

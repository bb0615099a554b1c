"""The two ways to take the Taylor steps of exp(A) B: by entries on the host, or by products.

Both see A as a function of a list of `arrays`. Each `order` of derivative doubles that list, with
tangents, and doubles the matrix to [[A, A_dot], [0, A]]. The steps are always those of A itself, so
the size of a tangent has no effect on the work or the error.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rules._internal import config_for, flatten, is_floating, rebuild, routines
from rules.authoring import Array, cast, conj, namespace, untraced
from rules.linalg.iterative import taylor
from rules.linalg.products.matrix_products import matmul
from rules.linalg.structures.conversions import in_dtype, is_array
from rules.linalg.structures.host import per_matrix

_WORTH_ESTIMATING = 32
"""Below this norm, an estimate of the growth of the powers costs more than it is likely to save."""
_LONG_REACH = 10
"""For terms that cannot cancel. Longer steps would lose the smallest probabilities."""


def _blocks(order: int) -> list[tuple[int, int, int]]:
    """The row, the column and the number of the array, for each block of a doubled matrix."""
    blocks = [(0, 0, 0)]
    for half in (2**k for k in range(order)):
        moves = (0, 0, 0), (half, half, 0), (0, half, half)
        blocks = [(i + a, j + b, w + c) for a, b, c in moves for i, j, w in blocks]
    return blocks


def _uniformized(A: Any) -> tuple[Any, taylor.Schedule] | None:
    """A less its least diagonal entry, and long steps, if that leaves no entry negative.

    This is so for a Markov generator. The norm must be near the growth of the powers, which is at
    least the smallest sum of a row or a column.
    """
    from scipy import sparse

    diagonal = A.diagonal()
    if np.count_nonzero(A.data < 0) > np.count_nonzero(diagonal < 0):
        return None
    A = A - (shift := diagonal.min()) * sparse.eye_array(len(diagonal), format="csr")
    sums = np.stack([M @ np.ones(len(diagonal)) for M in (A, A.T)])
    if not 0 < (norm := sums.max(axis=1).min()) <= 2 * sums.min(axis=1).max():
        return None
    plan = taylor.schedule(norm, shift, 0, _LONG_REACH)
    degree = taylor.least_degree(np.minimum(norm / plan.steps, _LONG_REACH), np.finfo(float).eps)
    return A, plan._replace(degree=degree + 1)


def _on_host(
    rows: Array,
    columns: Array,
    arrays: Sequence[Array],
    size: int,
    order: int,
    is_nonnegative: bool = False,
) -> tuple[Any, taylor.Schedule]:
    """The doubled matrix less its shift, for SciPy's product in double precision, and the steps.

    `is_nonnegative` is said of the vectors, in a real problem.
    """
    from scipy import sparse

    n, dtype = size >> order, np.result_type(arrays[0], float)
    places = np.intc(rows), np.intc(columns)
    parts = [sparse.csr_array((x.astype(dtype, copy=False), places), (n, n)) for x in arrays]
    given, shift = parts[0], (parts[0].diagonal() / n).sum()
    A = parts[0] = given - shift * sparse.eye_array(n, format="csr")
    Z = np.zeros((n, 1), dtype)
    (reach, degree), sizes = taylor.reach_and_degree(Z), abs(A)
    norm = np.minimum(sizes.sum(axis=0).max(), sizes.sum(axis=1).max())
    if norm <= reach:
        degree = taylor.least_degree(norm, np.finfo(float).eps)
    elif is_nonnegative and norm <= taylor.LARGEST and (found := _uniformized(given)):
        return found
    elif _WORTH_ESTIMATING < norm < np.inf:
        norm = np.minimum(norm, taylor.growth(A.dot, taylor.probe(Z))[0, 0])
    if order:
        grid: list[list[Any]] = [[None] * len(parts) for _ in parts]
        for i, j, which in _blocks(order):
            grid[i][j] = parts[which]
        A = sparse.block_array(grid, format="csr")
    # The last term is the one that is checked, so it must be negligible itself.
    return A, taylor.schedule(norm, shift, degree + order + 1)


@dataclass(frozen=True, eq=False)
class Entries:
    """Each array has values at these places, and the batch axes and dtype of the vectors."""

    rows: Array
    columns: Array
    order: int = 0

    def _operands(self, arrays: Sequence[Array]) -> list[tuple[Array, int]]:
        return [(x, 1) for x in (self.rows, self.columns, *arrays)]

    def action(self, arrays: Sequence[Array], B: Array, adjoint: bool) -> Array:
        order = self.order

        def run(B: Array, rows: Array, columns: Array, *arrays: Array) -> list[Array]:
            if adjoint:
                arrays = tuple(x.conj() for x in arrays)
            is_nonnegative = not order and B.dtype.kind == "f" and B.min() >= 0
            A, plan = _on_host(rows, columns, arrays, len(B), order, is_nonnegative)
            times = (A.T if adjoint else A).dot
            return [taylor.advanced(times, plan, B.astype(A.dtype), plan.steps, not order)]

        return per_matrix(run, [(B, 2), *self._operands(arrays)], [(B.shape[-2:], B.dtype)])[0]

    def gradients(self, arrays: Sequence[Array], U: Array, V: Array) -> list[Array]:
        order = self.order

        def run(U: Array, V: Array, rows: Array, columns: Array, *arrays: Array) -> list[Array]:
            A, plan = _on_host(rows, columns, arrays, len(V), order)
            Ah, n, rows, columns = A.T.conj(), len(V) >> order, np.intp(rows), np.intp(columns)

            def pull(V: Array, W: Array) -> list[Array]:
                V, bars = conj(V), dict[int, Array]()
                for i, j, which in _blocks(order):
                    pairs = W[i * n :].take(rows, 0), V[j * n :].take(columns, 0)
                    bar = np.einsum("ek,ek->e", *pairs)
                    bars[which] = bars[which] + bar if which in bars else bar
                return [Ah @ W, *(bars[which] for which in range(len(arrays)))]

            zeros = [np.zeros(len(rows), A.dtype)] * len(arrays)
            return taylor.gradients(A.dot, pull, plan, U.astype(A.dtype), V.astype(A.dtype), zeros)

        likes = [(x.shape[-1:], x.dtype) for x in arrays]
        return list(per_matrix(run, [(U, 2), (V, 2), *self._operands(arrays)], likes))


def taken_apart(A: Any) -> tuple[Any, list[Array]]:
    """The skeleton of a matrix, and its floating arrays."""
    arrays: list[Array] = []
    return flatten(A, arrays, lambda x: is_array(x) and is_floating(untraced(x))), arrays


@dataclass(frozen=True, eq=False)
class Products:
    """The arrays replace the floating arrays of `matrix`, which is a constant."""

    matrix: Any
    order: int = 0

    def _times(self, order: int, given: Sequence[Array]) -> list[Array]:
        """The product of the doubled matrix with `given[0]`. The rest are its arrays."""
        X, *arrays = given
        if not order:
            return [in_dtype(matmul(rebuild(taken_apart(self.matrix)[0], arrays), X), X.dtype)]
        n, half = X.shape[-2] // 2, len(arrays) // 2
        [Y], [Y_dot] = config_for("expm_multiply", [X]).jvp(
            functools.partial(self._times, order - 1),
            [X[..., n:, :], *arrays[:half]],
            [X[..., :n, :], *arrays[half:]],
        )
        return [routines.concat([Y_dot, Y], -2)]

    def _planned(self, arrays: Sequence[Array], X: Array) -> tuple[Array, taylor.Schedule]:
        """The shift and the steps. The shift is an estimate of the mean eigenvalue, if it helps."""
        xp, own = namespace(X), arrays[: len(arrays) >> self.order]
        z = taylor.probe(X[..., : X.shape[-2] >> self.order, :])

        def times(Z: Array) -> Array:
            return self._times(0, [Z, *own])[0]

        mean = xp.mean(z * times(z), axis=-2, keepdims=True)
        mean = mean / xp.mean(z * z, axis=-2, keepdims=True)
        plain, shifted = taylor.growth(times, z), taylor.growth(lambda Z: times(Z) - mean * Z, z)
        shift, degree = xp.where(shifted < plain, mean, 0), taylor.reach_and_degree(X)[1]
        return shift, taylor.schedule(xp.minimum(plain, shifted), shift, degree + self.order)

    def _shifted(self, arrays: Sequence[Array], shift: Array) -> taylor.Product:
        return lambda X: self._times(self.order, [X, *arrays])[0] - shift * X

    def action(self, arrays: Sequence[Array], B: Array, adjoint: bool) -> Array:
        def run(B: Array, *arrays: Array) -> Array:
            shift, plan = self._planned(arrays, B)
            times = forward = self._shifted(arrays, shift)
            if adjoint:
                config, ones = config_for("expm_multiply", [B]), namespace(B).ones_like(B)
                pull = config.vjp(lambda xs: [forward(xs[0])], [ones])[1]
                times, plan = lambda X: pull([X])[0], plan._replace(factor=conj(plan.factor))
            return taylor.advanced(times, plan, B, plan.steps, not self.order)

        return routines.jit(run)(B, *arrays)

    def gradients(self, arrays: Sequence[Array], U: Array, V: Array) -> list[Array]:
        def run(U: Array, V: Array, *arrays: Array) -> list[Array]:
            (shift, plan), config = self._planned(arrays, V), config_for("expm_multiply", [V])

            def pull(V: Array, W: Array) -> list[Array]:
                bars = config.vjp(functools.partial(self._times, self.order), [V, *arrays])[1]([W])
                rest = [cast(bar, x.dtype) for bar, x in zip(bars[1:], arrays)]
                return [bars[0] - conj(shift) * W, *rest]

            zeros = [namespace(x).zeros_like(x) for x in arrays]
            return taylor.gradients(self._shifted(arrays, shift), pull, plan, U, V, zeros)

        return routines.jit(run)(U, V, *arrays)

"""The first three derivatives of the determinant, at any rank, in O(n³) time and O(n²) memory.

Nothing here is differentiated. With A = U S Vh, det(A + E) = det(U Vh) det(S + Uᴴ E V), so it is
enough to expand about a diagonal S. There the k-th order term is the sum of the principal k×k
minors, each times the singular values that it leaves out. Such a product is that of all the
nonzero values over those in the minor, provided that the minor takes every zero; nothing is
divided by zero, and nothing cancels.
"""

from rules._internal import log2_size, routines, times_power_of_two
from rules.authoring import Array, conj, eye_like, matmul, namespace


def split_product(x: Array) -> tuple[Array, Array]:
    """The product along the last axis, which is not empty, as a mantissa and an exponent.

    Rounding the running sum of the sizes keeps every partial product of the mantissas near 1.
    """
    xp = namespace(x)
    totals = xp.round(xp.cumulative_sum(log2_size(x), axis=-1))
    # JAX refuses `include_initial` on an explicitly sharded batch.
    before = xp.concat([xp.zeros_like(totals[..., :1]), totals[..., :-1]], axis=-1)
    return xp.prod(times_power_of_two(x, before - totals), axis=-1), totals[..., -1]


def _sizes(A: Array) -> Array:
    xp = namespace(A)
    return xp.where(A == 0, -xp.inf, xp.round(log2_size(A)))


class Equilibrated:
    """A scaled by powers of two, so that the largest entry of each row and column is about 1.

    The result is B, with A = B 2^exponents entrywise and det A = 2^total det B. A tiny row or
    column of A is not scaled all the way up if one of the `directions` is not tiny there too.
    """

    def __init__(self, A: Array, *directions: Array) -> None:
        sizes = [_sizes(M) for M in (A, *directions)]
        rows = self._line_sizes(sizes, -1)
        columns = self._line_sizes([entries - rows for entries in sizes], -2)
        xp = namespace(A)
        self.exponents = rows + columns
        self.total = xp.sum(rows, axis=(-2, -1)) + xp.sum(columns, axis=(-2, -1))
        self.B = times_power_of_two(A, -self.exponents)

    def direction(self, E: Array) -> tuple[Array, Array]:
        """A perturbation of A as one of B, scaled to about 1, and the exponent removed."""
        xp = namespace(E)
        size = xp.max(_sizes(E) - self.exponents, axis=(-2, -1), keepdims=True)
        size = xp.where(xp.isinf(size), 0, size)
        return times_power_of_two(E, -self.exponents - size), size

    def _line_sizes(self, sizes: list[Array], axis: int) -> Array:
        """The exponent to take from each row or column, given the sizes in A and its directions.

        No term of a k-th derivative uses a row or column twice, but in the basis of singular
        vectors such terms arise and cancel. To keep them below the true terms, no row or column is
        magnified more than the k-th smallest is, unless the directions are small there as well.
        """
        xp = namespace(sizes[0])
        own, *others = [xp.max(entries, axis=axis, keepdims=True) for entries in sizes]
        lines = own = self._fill_empty(own)

        def kth_smallest(x: Array) -> Array:
            return xp.sort(xp.squeeze(x, axis=axis), axis=-1)[..., len(others), None, None]

        for other in others:
            floor = xp.minimum(kth_smallest(own), other + kth_smallest(own - other))
            lines = xp.where(floor > lines, floor, lines)
        return lines

    @staticmethod
    def _fill_empty(sizes: Array) -> Array:
        """Give a row or column of zeros the smallest size of any.

        Its cofactors then outweigh the rounding errors of the others.
        """
        xp = namespace(sizes)
        empty = xp.isinf(sizes)
        least = xp.min(xp.where(empty, xp.inf, sizes), axis=(-2, -1), keepdims=True)
        return xp.where(empty, xp.where(xp.isinf(least), 0, least), sizes)


class SingularFrame:
    """The SVD of the scaled A, from which the cofactors and their derivatives follow at any rank.

    `directions` are the perturbations that will be passed to `second` or `third`.
    """

    def __init__(self, A: Array, *directions: Array) -> None:
        self.xp = xp = namespace(A)
        self.scaled = Equilibrated(A, *directions)
        # LAPACK raises on NaN, and NaN is just what fails a fast path.
        finite = xp.all(xp.isfinite(A), axis=(-2, -1), keepdims=True)
        self.U, s, self.Vh = xp.linalg.svd(xp.where(finite, self.scaled.B, 0))
        # This is far below the rounding error of the SVD, and its inverse cube is in range.
        zero = s < xp.finfo(A.dtype).eps ** 1.5
        s = xp.where(zero, 1, s)
        mantissa, exponent = split_product(s)
        phase = routines.unit(xp.linalg.det(matmul(self.U, self.Vh)))
        self.factor = xp.where(finite, (phase * mantissa)[..., None, None], xp.nan)
        self.exponent = (exponent + self.scaled.total)[..., None, None]
        self.w, self.zero = 1 / s[..., None], xp.astype(zero, s.dtype)[..., None]
        self.nullity = xp.sum(self.zero, axis=-2, keepdims=True)
        self.eye = eye_like(A)
        self.off = 1 - self.eye

    def _enter(self, E: Array) -> tuple[Array, Array]:
        """E in the singular vectors' basis, each row over its singular value, and an exponent."""
        E, size = self.scaled.direction(E)
        return self.w * matmul(conj(self.U).mT, E, conj(self.Vh).mT), size

    def _leave(self, T: Array, exponent: Array | int = 0) -> Array:
        """A result T in the basis of singular vectors, taken back to A's basis and scale."""
        C = self.factor * conj(matmul(self.U, conj(self.w * T), self.Vh))
        return times_power_of_two(C, self.exponent + exponent - self.scaled.exponents)

    def _takes_every_zero(self, zeros: Array, T: Array) -> Array:
        """T where the minor holds every zero singular value, and 0 elsewhere.

        `zeros` counts those that it holds.
        """
        return self.xp.where(zeros == self.nullity, T, 0)

    def _diagonal(self, E: Array) -> Array:
        return self.xp.linalg.diagonal(E)[..., None]

    def cofactor(self) -> Array:
        return self._leave(self._takes_every_zero(self.zero, self.eye))

    def second(self, E: Array) -> Array:
        """The derivative of the cofactors along E."""
        (E, size), z = self._enter(E), self.zero
        pairs = self._takes_every_zero(z + z.mT, self.off)
        return self._leave(self.eye * matmul(pairs, self._diagonal(E)) - pairs * E.mT, size)

    def third(self, E: Array, F: Array) -> Array:
        """The second derivative of the cofactors, along E and F."""
        (E, e_size), (F, f_size) = self._enter(E), self._enter(F)
        off, z, e, f = self.off, self.zero, self._diagonal(E), self._diagonal(F)
        E, F = off * E, off * F
        # Entry (a, b) belongs to the minors {a, b, k}; k is summed in two groups, by its zero.
        T = 0
        for group, count in ((1 - z, 0), (z, 1)):
            paths = matmul(E, group * F) + matmul(F, group * E)
            rest = E * matmul(off, group * f * off) + F * matmul(off, group * e * off)
            T = T + self._takes_every_zero(z + z.mT + count, off * (paths - rest).mT)
        # Entry (a, a) belongs to the minors {a, j, k}.
        minors = off * (e * f.mT - E * F.mT)
        for count in range(3):
            sums = matmul(off, self.xp.where(z + z.mT == count, minors, 0), off)
            T = T + self._takes_every_zero(z + count, self.eye * sums)
        return self._leave(T, e_size + f_size)

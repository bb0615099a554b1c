"""Two matrix products with rules of their own, for speed.

Their cotangents take one pass, and have the memory layout of their argument. Written with `matmul`
and a transpose, each would make a second, transposed array, which is slow to add to the first.
"""

from rules.authoring import Array, Map, conj, matmul, namespace, partials, primitive, promote
from rules.linalg.matrices import adjoint, joined

_PART = 1000


def _times(A: Array, B: Array) -> Array:
    return matmul(*promote(A, B))


@primitive
def inner(R: Array, X: Array) -> Array:
    """Rᴴ X, for matrices. BLAS takes several times as long over one long sum as over its parts."""
    xp, (R, X), n = namespace(R, X), promote(R, X), R.shape[-2]
    if X.shape[-1] == 1:
        return xp.sum(conj(R) * X, axis=-2)[..., None]
    if n < 4 * _PART or 0 in (*R.shape, *X.shape) or max(R.shape[-1], X.shape[-1]) > 64:
        return matmul(adjoint(R), X)
    end = n - n % _PART
    P, Q = (xp.reshape(M[..., :end, :], (*M.shape[:-2], -1, _PART, M.shape[-1])) for M in (R, X))
    rest = matmul(adjoint(R[..., end:, :]), X[..., end:, :])
    return xp.sum(matmul(adjoint(P), Q), axis=-3) + rest


partials(
    inner,
    lambda Y, R, X: Map(lambda E: inner(E, X), lambda Y_bar: _times(X, adjoint(Y_bar))),
    lambda Y, R, X: Map(lambda E: inner(R, E), lambda Y_bar: _times(R, Y_bar)),
)


@primitive
def hermitian_product(M: Array, X: Array) -> Array:
    """(M + Mᴴ) X / 2, for matrices."""
    X = X * 0.5
    return _times(M, X) + _times(adjoint(M), X)


def _hermitian_outer(P: Array, Q: Array) -> Array:
    """(P Qᴴ + Q Pᴴ) / 2."""
    P, Q = namespace(P, Q).broadcast_arrays(*promote(P * 0.5, Q))
    return matmul(joined(P, Q, -1), adjoint(joined(Q, P, -1)))


partials(
    hermitian_product,
    lambda Y, M, X: Map(
        lambda E: hermitian_product(E, X), lambda Y_bar: _hermitian_outer(Y_bar, X)
    ),
    lambda Y, M, X: Map(lambda E: hermitian_product(M, E)),
)

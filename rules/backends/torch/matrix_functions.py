"""General matrices in torch. `rules.backends.numpy.matrix_functions` documents the contract."""

import torch
from torch.func import debug_unwrap

from rules.backends.arrays import Array
from rules.backends.numpy.matrix_functions import jit
from rules.backends.torch.branching import holds_data, is_recording
from rules.backends.torch.linalg import matmul
from rules.backends.torch.reductions import widest

__all__ = ["jit"]


def _independent_eigenvectors_first(T: Array, generator: torch.Generator) -> Array:
    """T's eigenvectors, ordered so that those far from the span of the earlier ones come first."""
    # In a random basis, partial pivoting chooses about as well as complete pivoting does.
    noise = torch.randn(T.shape[-2:], generator=generator, dtype=T.dtype, device=T.device)
    G = torch.linalg.qr(noise).Q
    V = torch.linalg.eig(matmul(matmul(G.mH, T), G)).eigenvectors
    order = torch.lu_unpack(*torch.linalg.lu_factor_ex(V.mT)[:2], unpack_data=False)[0]
    return matmul(matmul(G, V), order)


def _deflate(A: Array) -> tuple[Array, Array]:
    """The Schur factors T and Q, by deflation with eigenvectors, since torch has no Schur form.

    Orthogonalized eigenvectors are Schur vectors, but only those that are far from dependent come
    out accurately. A round keeps the leading columns that it did make triangular, and the next
    works on the rest. Most matrices need one round. A defective one needs several, each on a
    smaller block.
    """
    n, shape = A.shape[-1], A.shape
    A = A.reshape(-1, n, n)
    Q = torch.linalg.qr(torch.linalg.eig(A).eigenvectors).Q
    T = matmul(matmul(Q.mH, A.to(Q.dtype)), Q)
    unit = A.abs().amax((-2, -1), keepdim=True).clamp(min=torch.finfo(A.dtype).tiny)
    tolerance = 4 * torch.finfo(A.dtype).eps * torch.linalg.matrix_norm(A / unit)[:, None]
    generator = torch.Generator(A.device).manual_seed(0)
    pending, k = torch.arange(len(A), device=A.device), 0
    for _ in range(2 * n + 16):
        below = (T[pending, k:, k:].tril(-1) / unit[pending]).abs()
        unsettled = torch.linalg.vector_norm(below, dim=-2) > tolerance[pending]
        pending = pending[unsettled.any(-1)]
        if not len(pending):
            break
        k += int(unsettled.any(0).nonzero()[0])
        Z = torch.linalg.qr(_independent_eigenvectors_first(T[pending, k:, k:], generator)).Q
        T[pending, k:, :] = matmul(Z.mH, T[pending, k:, :])
        T[pending, :, k:] = matmul(T[pending, :, k:], Z)
        Q[pending, :, k:] = matmul(Q[pending, :, k:], Z)
    T.index_fill_(0, pending, torch.nan)
    return T.triu().reshape(shape), Q.reshape(shape)


def schur(A: Array) -> tuple[Array, Array]:
    # Deflation accepts several times LAPACK's error, which single precision cannot spare.
    wide = A.to(widest(A))
    # Reversing the basis keeps the eigenvalues of a lower triangular matrix exact.
    lower = (A.triu(1) == 0).all((-2, -1), keepdim=True)
    T, Q = _deflate(torch.where(lower, wide.flip(-2, -1), wide))
    dtype = torch.promote_types(A.dtype, torch.complex64)
    return T.to(dtype), torch.where(lower, Q.flip(-2), Q).to(dtype)


def largest_if_known(counts: Array) -> int:
    counts = debug_unwrap(counts)
    return int(counts.max()) if not is_recording() and holds_data(counts) else 0

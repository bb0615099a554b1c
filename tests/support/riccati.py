"""Stabilizing solutions of real Riccati equations to 80 digits, by the doubling algorithm."""

import decimal

import numpy as np

_exact = np.vectorize(lambda x: decimal.Decimal(float(x)), otypes=[object])


def _inverse(M):
    n = len(M)
    M = np.hstack([M, _exact(np.eye(n))])
    for k in range(n):
        pivot = k + np.argmax(abs(M[k:, k]))
        M[[k, pivot]] = M[[pivot, k]]
        row = M[k] / M[k, k]
        M = M - M[:, k : k + 1] * row
        M[k] = row
    return M[:, n:]


def _doubled(A, B, Q, R, discrete):
    eye, G, H = _exact(np.eye(len(A))), B @ _inverse(R) @ B.T, Q
    if not discrete:  # Cayley's transform gives a discrete equation with the same solution.
        shift = decimal.Decimal("1.37")
        shifted = _inverse(A - shift * eye)
        W = _inverse((A - shift * eye).T + H @ shifted @ G)
        A, G, H = eye + 2 * shift * W.T, 2 * shift * shifted @ G @ W, 2 * shift * W @ H @ shifted
    for _ in range(200):
        W = _inverse(eye + G @ H)
        A, G, H = A @ W @ A, G + A @ W @ G @ A.T, H + A.T @ H @ W @ A
        if abs(A).max() < 1e-40:
            return H
    return H * decimal.Decimal("nan")


def exact_riccati(A, B, Q, R, discrete, A_dot=None):
    """X, or its derivative along `A_dot`. Q and R are positive definite."""
    with decimal.localcontext(prec=100):
        A, B, Q, R = map(_exact, (A, B, Q, R))
        X = _doubled(A, B, Q, R, discrete)
        if A_dot is None:
            return X.astype(float)
        h = decimal.Decimal("1e-30")
        moved = _doubled(A + h * _exact(A_dot), B, Q, R, discrete)
        return X.astype(float), ((moved - X) / h).astype(float)

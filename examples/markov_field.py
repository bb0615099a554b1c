"""A Gaussian Markov random field of 100,000 nodes, seen through noise and fitted by its likelihood.

The field x has the precision Q = a I + c G'G, where G takes differences between neighbours on a
grid, and y = x + noise, of precision t. The covariance of y is dense, and would fill 80 GB. But x
given y has the sparse precision P = Q + t I, and up to a constant

    -2 log p(y) = logdet P - logdet Q - n log t + t y'y - t^2 y' P^-1 y.

The gradient of each `logdet` needs the inverse only on the matrix's own pattern.
"""

import numpy as np
import scipy.sparse as sparse
import torch
from scipy.optimize import minimize
from scipy.sparse.linalg import spsolve

import rules
from rules.linalg import PositiveDefinite, Sparse, factorize, logdet, solve

TRUTH = np.array([0.1, 1.0, 4.0])
"""The values of a, c and t from which the data are drawn."""


def differences(height, width):
    """G, with a row for each pair of neighbours."""
    down, across = (sparse.eye(k - 1, k, 1) - sparse.eye(k - 1, k) for k in (height, width))
    blocks = sparse.kron(down, sparse.eye(width)), sparse.kron(sparse.eye(height), across)
    return sparse.vstack(blocks, "csr")


def observe(G, fields=1):
    """A column for each field. The right-hand side has the covariance Q, so x has Q^-1."""
    (a, c, t), (pairs, n), normal = TRUTH, G.shape, np.random.default_rng(0).standard_normal
    b = a**0.5 * normal((n, fields)) + c**0.5 * G.T @ normal((pairs, fields))
    x = spsolve(a * sparse.eye(n) + c * G.T @ G, b).reshape(n, fields)
    return x + normal((n, fields)) / t**0.5


def loss(parameters, G, y):
    """-2 log p(y) for each observation. The parameters are the logs of a, c and t."""
    xp, L, (n, fields) = rules.namespace(parameters), (G.T @ G).tocoo(), y.shape
    (a, c, t), y = xp.exp(parameters), xp.asarray(y)
    laplacian, identity = xp.asarray(L.data), xp.asarray(1.0 * (L.row == L.col))

    def precision(shift):
        values = shift * identity + c * laplacian
        return factorize(PositiveDefinite(Sparse(values, L.row, L.col, L.shape)))

    Q, P = precision(a), precision(a + t)
    misfit = t * xp.sum(y * (y - t * solve(P, y))) / fields
    return (logdet(P) - logdet(Q) + misfit) / n - xp.log(t)


def step(parameters, G, y):
    parameters = torch.tensor(parameters, requires_grad=True)
    value = loss(parameters, G, y)
    return value.item(), torch.autograd.grad(value, parameters)[0].numpy(force=True)


def fit(G, y):
    return np.exp(minimize(step, np.zeros(3), (G, y), jac=True, method="L-BFGS-B").x)


if __name__ == "__main__":
    G = differences(250, 400)
    for name, true, found in zip("act", TRUTH, fit(G, observe(G))):
        print(f"{name} = {true}, fitted as {found:.3f}")

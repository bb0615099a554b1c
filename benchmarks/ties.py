"""Gradients of losses rebuilt from decompositions, at ties and at low rank, beside the native ones.

    python -m benchmarks.ties [NAME ...] [--seed N] [--count N]

With no arguments it writes its section of docs/accuracy.md. Each loss is Re <W, F(A)>, whose true
gradient is known without a derivative rule: it is W where F rebuilds A, and comes from SciPy's
`expm_frechet`, or from a Sylvester equation, for the other functions. A second table has models
of a kernel, differentiated in its length scale, against the same models without a decomposition.
"""

import argparse
import functools
import itertools
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import scipy.linalg
import torch

from benchmarks import accuracy_report
from rules import linalg

SHIFT = 1e-3
DTYPES = ("float64", "float32", "complex128", "complex64")
SPECTRA = ("low rank", "clusters", "decaying", "exact")
FRAMEWORKS = ("torch", "JAX")


def _jax_eig(A):
    return jax.lax.linalg.eig(A, compute_left_eigenvectors=False, enable_eigvec_derivs=True)


def _library(xp, ours):
    if ours:
        return SimpleNamespace(xp=xp, **{f: getattr(linalg, f) for f in linalg.__all__})
    eig, lu = (torch.linalg.eig, torch.linalg.lu) if xp is torch else (_jax_eig, _jax_lu)
    return SimpleNamespace(**vars(xp.linalg) | {"xp": xp, "eig": eig, "lu": lu})


def _jax_lu(A):
    return jax.vmap(jax.scipy.linalg.lu)(A)


def _adjoint(A):
    return A.conj().swapaxes(-1, -2)


def _through_eigh(m, A, *functions):
    w, V = m.eigh((A + _adjoint(A)) / 2)
    return [(V * f(w)[..., None, :]) @ _adjoint(V) for f in functions]


def _whitening(m, A):
    return _through_eigh(m, A, lambda w: (w + SHIFT) ** -0.5)[0]


def _two_functions(m, A):
    return functools.reduce(m.xp.matmul, _through_eigh(m, A, lambda w: w, m.xp.exp))


def _through_eig(m, A):
    w, V = m.eig(A)
    return (V * m.xp.exp(w)[..., None, :]) @ m.xp.linalg.inv(V)


def _through_svd(m, A):
    U, s, Vh = m.svd(A, full_matrices=False)
    return (U * s[..., None, :]) @ Vh


def _whitening_gradient(A, W):
    root = scipy.linalg.sqrtm(A + SHIFT * np.eye(len(A)))
    inverse = np.linalg.inv(root)
    return -scipy.linalg.solve_sylvester(root, root, inverse @ (W + _adjoint(W)) @ inverse) / 2


def _exp_gradient(A, W):
    return scipy.linalg.expm_frechet(_adjoint(A), W, compute_expm=False)


def _hermitian(gradient):
    return lambda A, W: (gradient(A, W) + _adjoint(gradient(A, W))) / 2


def _product(factors):
    return functools.reduce(lambda A, B: A @ B, factors)


# A name, then F, its true gradient, the shapes, and whether A is positive semidefinite.
SQUARE, ANY = [(3, 3), (8, 8)], [(3, 3), (8, 5), (5, 8)]
LOSSES = {
    "eigh: whitening": (_whitening, _whitening_gradient, SQUARE, True),
    "eigh: exp(A)": (
        lambda m, A: _through_eigh(m, A, m.xp.exp)[0],
        _hermitian(_exp_gradient),
        SQUARE,
        True,
    ),
    "eigh: A exp(A), as two factors": (
        _two_functions,
        _hermitian(lambda A, W: W @ scipy.linalg.expm(A) + _exp_gradient(A, A @ W)),
        SQUARE,
        True,
    ),
    "eig: exp(A)": (_through_eig, _exp_gradient, SQUARE, True),
    "svd: U S Vh": (_through_svd, lambda A, W: W, ANY, False),
    "qr: Q R": (lambda m, A: _product(m.qr(A)), lambda A, W: W, ANY, False),
    "lu: P L U": (lambda m, A: _product(m.lu(A)), lambda A, W: W, ANY, False),
}


def _normal(rng, shape, dtype):
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if "complex" in dtype else 0)


def _spectrum(rng, kind, k):
    if kind == "low rank":
        return rng.uniform(0.3, 2, k) * (np.arange(k) < rng.integers(1, k))
    if kind == "clusters":
        width = rng.choice([0, 10 ** rng.uniform(-16, -3)])
        return rng.choice(rng.uniform(0.3, 2, 2), k) * (1 + width * rng.normal(size=k))
    if kind == "decaying":
        return 10 ** -np.linspace(0, rng.uniform(4, 20), k)
    return rng.choice(rng.integers(0, 3, 2), k).astype(float)


def _problem(rng, kind, shape, hermitian, dtype):
    """A and W. The exact matrices are diagonal, and most of their weights have a pattern."""
    k, W = min(shape), _normal(rng, shape, dtype)
    U, V = [np.linalg.qr(_normal(rng, (size, k), dtype))[0] for size in shape]
    if kind == "exact":
        U, V, one = np.eye(shape[0], k), np.eye(shape[1], k), np.zeros(shape)
        one[rng.integers(shape[0]), rng.integers(shape[1])] = 1
        W = [W, W * (1 - np.eye(*shape)), np.ones(shape), one][rng.integers(4)]
    A = (U * _spectrum(rng, kind, k)) @ _adjoint(U if hermitian else V)
    return ((A + _adjoint(A)) / 2 if hermitian else A).astype(dtype), W.astype(dtype)


def _gradients(framework, ours, F, A, W):
    """Of a whole stack, in the convention of torch."""
    m = _library(torch if framework == "torch" else jnp, ours)

    def loss(A, W):
        return (F(m, A) * W.conj()).real.sum()

    if framework == "JAX":
        return np.asarray(jax.jit(jax.grad(loss))(A, W)).conj()

    def gradient(A, W):
        A = torch.tensor(A, requires_grad=True)
        try:
            return torch.autograd.grad(loss(A, torch.tensor(W)), A)[0].numpy(force=True)
        except RuntimeError:
            if ours:
                raise
            # Rounding can trip torch's own test of the phases, which refuses the whole stack.
            return np.full(A.shape, np.nan)

    return gradient(A, W) if ours else np.stack([gradient(a, w) for a, w in zip(A, W)])


def errors(name, framework, dtype, shape, seed, count):
    """The kind of each problem, then our relative errors and the native ones."""
    F, truth, _, hermitian = LOSSES[name]
    rng = np.random.default_rng([seed, DTYPES.index(dtype), *shape])
    kinds = np.repeat(SPECTRA, count)
    A, W = map(np.stack, zip(*[_problem(rng, kind, shape, hermitian, dtype) for kind in kinds]))
    wide = np.promote_types(dtype, "float64")
    true = np.stack([truth(a, w) for a, w in zip(A.astype(wide), W.astype(wide))])
    size = functools.partial(np.linalg.norm, axis=(-2, -1))
    with np.errstate(invalid="ignore", over="ignore"):
        found = [size(_gradients(framework, ours, F, A, W) - true) for ours in (True, False)]
    return kinds, *[error / size(true) for error in found]


def _matern(xp, r, scale):
    return (1 + r / scale + (r / scale) ** 2 / 3) * xp.exp(-r / scale)


def _periodic(xp, r, scale):
    """The grid covers one period, so the matrix is circulant."""
    return xp.exp(-(xp.sin(np.pi * (1 - 1 / len(r)) * r) ** 2) / scale)


# Functions of the distances between the points of a regular grid.
KERNELS = {
    "RBF": lambda xp, r, scale: xp.exp(-(r**2) / scale),
    "RBF with jitter": lambda xp, r, scale: xp.where(r == 0, 1.001, xp.exp(-(r**2) / scale)),
    "Matérn": _matern,
    "periodic": _periodic,
    "rank 3": lambda xp, r, scale: 1 + xp.cos(r / scale),
}
GRIDS, TASKS = (5, 8, 13, 20, 50), np.array([1, 1.4, 2.1, 0.7, 3])
SCALES_AND_NOISES = np.array([[0.05, 0.3], [0.2, 0.01], [1, 0.3], [0.5, 30]])


def _likelihood(xp, w, V, tasks, Y, noise):
    d = tasks[:, None] * w + noise
    return xp.log(d).sum() + ((Y @ V) ** 2 / d).sum()


def _likelihood_by_svd(m, K, *data):
    U, s, _ = m.svd(K)
    return _likelihood(m.xp, s, U, *data)


def _kronecker_likelihood(m, K, tasks, Y, noise):
    """The data lie on a grid of two dimensions, and each has the kernel."""
    (v, U), (w, V) = m.eigh(K[:5, :5]), m.eigh(K)
    return _likelihood(m.xp, w, V, v, U.T @ Y, noise)


def _filters(m, K, tasks, Y, noise):
    w, V = m.eigh(K)
    return m.xp.sin((Y @ V * noise / (tasks[:, None] * w + noise)) @ V.T).sum()


def _dense_likelihood(K, tasks, Y, noise):
    C = torch.kron(tasks, K) + noise * torch.eye(Y.numel(), dtype=K.dtype)
    return torch.logdet(C) + Y.ravel() @ torch.linalg.solve(C, Y.ravel())


def _dense_filters(K, tasks, Y, noise):
    C = tasks[:, None, None] * K + noise * torch.eye(len(K), dtype=K.dtype)
    return torch.linalg.solve(C, noise * Y).sin().sum()


def _dense_multitask(K, tasks, Y, noise):
    return _dense_likelihood(K, tasks.diag(), Y, noise)


# A name, the model, and the same without a decomposition.
MODELS = {
    "eigh: multi-task likelihood": (
        lambda m, K, *data: _likelihood(m.xp, *m.eigh(K), *data),
        _dense_multitask,
    ),
    "svd: multi-task likelihood": (_likelihood_by_svd, _dense_multitask),
    "eigh: Kronecker likelihood": (
        _kronecker_likelihood,
        lambda K, tasks, *data: _dense_likelihood(K, K[:5, :5].contiguous(), *data),
    ),
    "eigh: a filter for each task": (_filters, _dense_filters),
}


def _slopes(framework, model, kernel, n, dtype, seed, forward=False):
    """Of `model(K, tasks, Y, noise)` in the length scale, for each of SCALES_AND_NOISES."""
    xp, x = torch if framework == "torch" else jnp, np.linspace(0, 1, n)
    given = abs(x[:, None] - x), TASKS, np.random.default_rng(seed).normal(size=(5, n))
    r, tasks, Y, settings = [xp.asarray(M.astype(dtype)) for M in (*given, SCALES_AND_NOISES)]

    def loss(scale, noise):
        return model(KERNELS[kernel](xp, r, scale), tasks, Y, noise)

    if framework == "JAX":
        slope = jax.jit((jax.jacfwd if forward else jax.grad)(loss))
    else:
        slope = (torch.func.jacfwd if forward else torch.func.grad)(loss)
    return np.array([float(slope(*setting)) for setting in settings])


def model_errors(name, framework, dtype, kernel, n, seed, forward=False):
    """Our relative errors and the native ones."""
    (model, dense), xp = MODELS[name], torch if framework == "torch" else jnp
    true = _slopes("torch", dense, kernel, n, "float64", seed)
    models = [functools.partial(model, _library(xp, ours)) for ours in (True, False)]
    return [abs(_slopes(framework, f, kernel, n, dtype, seed, forward) / true - 1) for f in models]


def tally(errors):
    """How many are within 5%, within 25%, not finite, and further off."""
    finite = errors[np.isfinite(errors)]
    right, wrong = np.sum(finite <= 0.05), np.sum(finite > 0.25)
    return np.array([right, len(finite) - right - wrong, len(errors) - len(finite), wrong])


def behind(ours, native):
    """How many are beyond 5%, or NaN, where the native gradient is within 0.5%."""
    return int(np.sum((native <= 0.005) & ~(ours <= 0.05)))


def _row(name, framework, precision, results):
    ours, native = np.concatenate(results, axis=1)
    counts = [" / ".join(map(str, tally(e))) for e in (ours, native)]
    row = f"| {' | '.join([name, framework, precision, *counts, str(behind(ours, native))])} |"
    print(row, flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("names", nargs="*", help="run only the losses that start with these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=25, help="matrices of each kind")
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    rows, model_rows, seed = [], [], options.seed
    names = [name for name in (*LOSSES, *MODELS) if name.startswith(tuple(options.names) or "")]
    for name, framework in itertools.product(names, options.frameworks):
        for precision, dtypes in ("double", DTYPES[::2]), ("single", DTYPES[1::2]):
            if name in LOSSES:
                cases = itertools.product(dtypes, LOSSES[name][2])
                found = [errors(name, framework, *case, seed, options.count)[1:] for case in cases]
                rows.append(_row(name, framework, precision, found))
            else:
                # JAX compiles each grid.
                cases = itertools.product(KERNELS, GRIDS if framework == "torch" else GRIDS[3:4])
                found = [model_errors(name, framework, dtypes[0], *case, seed) for case in cases]
                model_rows.append(_row(name, framework, precision, found))
    if vars(options) == vars(parser.parse_args([])):
        accuracy_report.write_ties(Path(__file__).parents[1] / "docs", rows, model_rows)


if __name__ == "__main__":
    main()

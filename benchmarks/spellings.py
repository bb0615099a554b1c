"""One set of functions, as each library spells it. `programs.py` is written in these."""

from types import SimpleNamespace

import mpmath
import numpy as np
import scipy.special
import torch

import rules
from rules import base, linalg, special

SHARED = "sqrt exp log log1p cos tanh abs hypot maximum where stack sum prod sign copysign sinc"
SHARED += " asin acos acosh atanh atan2 clip"


def _spelling(module, **others):
    return SimpleNamespace(**{name: getattr(module, name) for name in SHARED.split()} | others)


def ours():
    return _spelling(
        base,
        **{
            name: getattr(base, name)
            for name in ["cbrt", "rsqrt", "pow", "max", "std", "var", "sort", "median"]
        },
        **{
            name: getattr(special, name)
            for name in ["entr", "xlogy", "logit", "logsumexp", "gammaln"]
        },
        **{name: getattr(linalg, name) for name in ["norm", "det", "cdist"]},
        divide=base.divide,
        complex=base.complex,
        logabsdet=lambda A: linalg.slogdet(A)[1],
        matrix_norm=lambda A, ord: linalg.matrix_norm(A, ord=ord),
    )


def like_numpy(xp, functions):
    """NumPy, `jax.numpy` or its mirror, with the module of special functions that goes with it."""
    return _spelling(
        xp,
        **{
            name: getattr(xp, name)
            for name in ["cbrt", "pow", "max", "std", "var", "sort", "median", "divide"]
        },
        **{
            name: getattr(functions, name)
            for name in ["entr", "xlogy", "logit", "logsumexp", "gammaln"]
        },
        rsqrt=lambda x: xp.reciprocal(xp.sqrt(x)),
        complex=lambda a, b: a + 1j * b,
        norm=xp.linalg.norm,
        det=xp.linalg.det,
        cdist=lambda a, b: xp.linalg.norm(a[:, None] - b, axis=-1),
        logabsdet=lambda A: xp.linalg.slogdet(A)[1],
        matrix_norm=lambda A, ord: xp.linalg.matrix_norm(A, ord=ord),
    )


def in_numpy():
    spelling = like_numpy(np, scipy.special)
    spelling.logsumexp = rules.wrap(scipy.special.logsumexp)
    return spelling


def in_torch():
    return _spelling(
        torch,
        **{name: getattr(torch.special, name) for name in ["entr", "xlogy", "logit", "gammaln"]},
        **{name: getattr(torch, name) for name in ["rsqrt", "pow", "divide", "complex", "cdist"]},
        cbrt=lambda x: torch.copysign(torch.abs(x) ** (1 / 3), x),
        max=torch.amax,
        std=lambda x: torch.std(x, correction=0),
        var=lambda x: torch.var(x, correction=0),
        sort=lambda x: torch.sort(x)[0],
        median=torch.median,
        logsumexp=lambda x: torch.logsumexp(x, 0),
        norm=torch.linalg.norm,
        det=torch.linalg.det,
        logabsdet=lambda A: torch.linalg.slogdet(A)[1],
        matrix_norm=torch.linalg.matrix_norm,
    )


def _norm(x, p=2):
    return mpmath.norm(list(x), p)


def _var(x):
    return sum((x - sum(x) / len(x)) ** 2) / len(x)


def _det(A):
    return A[0, 0] * A[1, 1] - A[0, 1] * A[1, 0]


def _matrix_norm(A, ord):
    squares, area = sum(A.ravel() ** 2), 2 * abs(_det(A))
    total, gap = mpmath.sqrt(squares + area), mpmath.sqrt(abs(squares - area))
    return total if ord == "nuc" else (total + gap) / 2


def in_mpmath():
    """Arrays hold objects, and matrices are 2×2."""
    functions = "sqrt exp log log1p cos tanh hypot sign asin acos acosh atanh atan2"
    return SimpleNamespace(
        **{name: getattr(mpmath, name) for name in functions.split()},
        **{"abs": abs, "sum": sum, "max": max, "maximum": max, "pow": pow, "norm": _norm},
        **{"stack": np.array, "sort": np.sort, "prod": mpmath.fprod, "var": _var, "det": _det},
        where=lambda flag, a, b: a if flag else b,
        copysign=lambda a, b: abs(a) * (1 if b >= 0 else -1),
        sinc=mpmath.sincpi,
        clip=lambda x, low, high: min(max(x, low), high),
        cbrt=lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
        rsqrt=lambda x: 1 / mpmath.sqrt(x),
        std=lambda x: mpmath.sqrt(_var(x)),
        median=lambda x: np.sort(x)[len(x) // 2],
        entr=lambda x: -x * mpmath.log(x),
        xlogy=lambda x, y: x * mpmath.log(y),
        logit=lambda x: mpmath.log(x / (1 - x)),
        logsumexp=lambda x: mpmath.log(sum(map(mpmath.exp, x))),
        gammaln=mpmath.loggamma,
        divide=lambda a, b: a / b,
        complex=mpmath.mpc,
        cdist=lambda a, b: np.array([[_norm(x - y) for y in b] for x in a]),
        logabsdet=lambda A: mpmath.log(abs(_det(A))),
        matrix_norm=_matrix_norm,
    )

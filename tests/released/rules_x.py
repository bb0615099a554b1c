"""A user's module, named like ours, with what that user stores.

`PYTHONPATH=RELEASE python write.py FOLDER` stores it with a checkout of a release. So this file
uses only what that release has.
"""

import dataclasses
import functools
import importlib
import inspect

import jax.numpy as jnp
import numpy as np
import torch

import adapters.jax
import adapters.torch
import rules
import rules.testing
from rules import linalg

RESULTS = "eig", "eigh", "lu", "polar", "qr", "slogdet", "svd"
IS_FIRST_RELEASE = not hasattr(linalg, "factorize")
PACKAGES = [rules, rules.base, linalg, rules.special, rules.fft, rules.testing]
PACKAGES += [adapters.torch, adapters.jax]
if not IS_FIRST_RELEASE:
    PACKAGES += [rules.authoring, rules.adapting]
A = np.array([[4.0, 1, 0, 0], [0.5, 5, 1, 0], [0, 2, 6, 1], [0, 0, 1.5, 7]])


class Tangent:
    """The user's own, which has the name of one of ours."""


@dataclasses.dataclass
class Point:
    x: float
    label: str


def loss(x: rules.Array) -> rules.Array:
    return rules.base.sum(rules.base.sin(x))


def matvec(matrix, x):
    return linalg.matmul(matrix, x)


def doubled(x):
    return 2 * x


def doubled_rule(x):
    return 2 * x, lambda y_bar: (rules.NoTangent(), 2 * y_bar)


def named():
    """Every public function and class, by its public name."""
    members = {(p.__name__, name): getattr(p, name) for p in PACKAGES for name in p.__all__}
    return {k: v for k, v in members.items() if inspect.isfunction(v) or inspect.isclass(v)}


def singletons():
    """What opens as the very object that the running release has."""
    values = {
        "modes": (rules.rrule, rules.frule, rules.rrule, rules.frule, rules.rrule.register),
        "wrapped": (
            adapters.torch.wrap(torch.linalg.det),
            adapters.jax.wrap(jnp.linalg.det),
            adapters.jax.wrap(np.sin),
        ),
    }
    if not IS_FIRST_RELEASE:
        mirror = importlib.import_module("adapters.jax.numpy")
        values["mirrors"] = mirror.sin, mirror.linalg.det
        values["register"] = (rules.tangent_space.register,)
    return values


def values():
    values = {
        # The very strings that name our modules, so that the memo shares them.
        "strings": [linalg.det.__module__, "crules.core.tangents\nTangent\n", b"rules.core.trees"],
        "module": rules.Tangent.__module__,
        "own": Tangent(),
        "tangents": [rules.NoTangent(), rules.ZeroTangent(), rules.Tangent(weight=2.0)],
        "results": [getattr(linalg, f)(A) for f in RESULTS],
        "configs": [adapters.torch.config, adapters.jax.config],
        "overrides": [adapters.torch.override(only) for only in (["norm"], ["norm", "det"])],
        "error": rules.NoRuleError("none"),
    }
    if not IS_FIRST_RELEASE:
        transforms = rules.grad, rules.value_and_grad, rules.jacobian, rules.hessian
        values["transforms"] = [t(f) for t in transforms for f in (loss, linalg.norm)]
    return values


def with_slots():
    """What needs protocol 2."""
    value = 1.0, {"a": None}, rules.Tangent(z=1j), Point(1.0, "a"), object()
    return {
        "missing": rules.not_implemented("no"),
        "projection": rules.ProjectTo(value),
        "thunk": rules.Thunk(functools.partial(rules.base.sqrt, 4.0)),
    }


def structures(array=np.array):
    """Each structure, and its factorization both ways round."""
    if IS_FIRST_RELEASE:
        return {}
    M, d, U = array(A), array(np.diag(A).copy()), array(A[:, 1:3] / 4)
    lower, upper = array(np.diag(A, -1).copy()), array(np.diag(A, 1).copy())
    D, T = linalg.Diagonal(d), linalg.Tridiagonal(lower, d, upper)
    S = linalg.Sparse(array(A[A != 0]), *map(array, np.nonzero(A)), (4, 4))
    operator = linalg.Operator(matvec, M, (4, 4), preconditioner=T)
    plain = {
        "diagonal": D,
        "tridiagonal": T,
        "banded": linalg.Banded(array(A[:3] + np.array([[0], [5], [0]])), 1, 1),
        "triangular": linalg.Triangular(M),
        "sparse": S,
        "operator": operator,
        "Kronecker": linalg.Kronecker(M[:2, :2], linalg.Diagonal(d[:2])),
        "Hermitian": linalg.Hermitian(M),
        "Hermitian sparse": linalg.Hermitian(S),
        "definite": linalg.PositiveDefinite(M),
        "definite sparse": linalg.PositiveDefinite(S),
        "definite operator": linalg.PositiveDefinite(linalg.Operator(matvec, M + M.T, (4, 4))),
        "definite update": linalg.PositiveDefinite(linalg.LowRankUpdate(D, U)),
        "update of a diagonal": linalg.LowRankUpdate(D, U),
        "update of an array": linalg.LowRankUpdate(M, U, U * U),
        "update of a band": linalg.LowRankUpdate(T, U, U * U),
    }
    factorized = {f"{k}, factorized": linalg.factorize(v) for k, v in {**plain, "array": M}.items()}
    transposed = {f"{k}, transposed": F.mT for k, F in factorized.items()}
    return plain | factorized | transposed | {"eigenvectors": linalg.eigh(D).eigenvectors}


def uses(name, S):
    """What a structure gives. The release's own answers are stored with it."""
    b = np.arange(1.0, 5)
    answers = [linalg.to_dense(S), linalg.solve(S, b)]
    answers.append(rules.grad(lambda S, b: loss(linalg.solve(S, b)), (0, 1))(S, b))
    if "operator" not in name and name != "eigenvectors":
        answers += rules.value_and_grad(linalg.logdet)(S)
    return answers


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(A))
        self.activation, self.det = rules.base.tanh, adapters.torch.wrap(torch.linalg.det)
        self.structures = [*structures(torch.tensor).values()]
        self.block = adapters.torch.override([torch.linalg.norm])

    def forward(self, x):
        for S in self.structures:
            x = x + linalg.solve(S, x) / 8
        with self.block:
            return torch.linalg.norm(self.activation(self.weight @ x / 500)) * self.det(self.weight)


def checkpoint():
    """For `weights_only=True`."""
    values = {"loss": linalg.norm, "step": rules.Tangent(weight=torch.ones(2))}
    values["result"] = linalg.qr(torch.eye(2))
    if not IS_FIRST_RELEASE:
        values["factors"] = linalg.factorize(torch.tensor(A))
    return values

"""Differentiating a rule again, through each framework's adapter."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rules.authoring import Array, widened
from rules.backends import backend_of
from rules.core.frameworks.configs import config_for
from rules.core.primitives.wrapping import wrap
from rules.core.tracing.gradients import jacobian
from rules.core.values.sparse_tensors import is_sparse_tensor
from rules.core.values.trees import atoms
from rules.testing.problems import Problem, host, is_array, shaped_like
from rules.testing.references import Reference
from rules.testing.verdicts import Judge

Loss = Callable[[Array], Array]


def _in_torch(loss: Loss, z: Array, modes: Sequence[str]) -> dict[str, Array]:
    torch = sys.modules["torch"]
    hessians = {}
    if "rrule" in modes:
        hessians["reverse over reverse"] = torch.autograd.functional.hessian(loss, z)
    if "frule" in modes:
        hessians["forward over forward"] = torch.func.jacfwd(torch.func.jacfwd(loss))(z)
    if len(modes) == 2:
        hessians["forward over reverse"] = torch.func.hessian(loss)(z)
    return hessians


def _in_jax(loss: Loss, z: Array, modes: Sequence[str]) -> dict[str, Array]:
    jax = sys.modules["jax"]
    ways = [{"rrule": ("reverse", jax.jacrev), "frule": ("forward", jax.jacfwd)}[m] for m in modes]
    pairs = list(zip(ways, reversed(ways)))
    return jax.jit(lambda z: {f"{a} over {b}": f(g(loss))(z) for (a, f), (b, g) in pairs})(z)


def _in_numpy(loss: Loss, z: Array, modes: Sequence[str]) -> dict[str, Array]:
    def by_frule(f: Loss) -> Loss:
        push = config_for("check_rule", [z]).jvp
        axes = np.eye(2, dtype=z.dtype)
        return lambda z: np.stack([push(lambda zs: [f(*zs)], [z], [axis])[1][0] for axis in axes])

    ways = [{"rrule": ("reverse", jacobian), "frule": ("forward", by_frule)}[m] for m in modes]
    return {f"{a} over {b}": f(g(loss))(z) for a, f in ways for b, g in ways}


HESSIANS = {"numpy": _in_numpy, "torch": _in_torch, "jax": _in_jax}


def check_second_order(
    problem: Problem, reference: Reference, judge: Judge, modes: Sequence[str]
) -> None:
    __tracebackhide__ = True
    arrays = [x for x in problem.leaves if is_array(x)]
    if not (arrays and reference.values):
        return
    if any(map(is_sparse_tensor, atoms(problem.args))):
        if "rrule" not in modes:
            raise ValueError("check_frule: torch's forward mode takes no sparse tensor at order=2")
        modes = ["rrule"]
    backend, f = backend_of(*arrays), wrap(problem.table.function)
    real = backend.real_dtype(arrays[0].dtype)
    vectors = zip(problem.leaves, reference.directions, reference.other_directions)
    planes = [(x, shaped_like(u, x), shaped_like(v, x)) for x, u, v in vectors]

    def loss(z: Array) -> Any:
        moved = [x + z[0] * u + z[1] * v if is_array(x) else x for x, u, v in planes]
        ys = [widened(y) for y in problem.observed(f(*problem.arguments(moved), **problem.kwargs))]
        weights = [shaped_like(w, y) for w, y in zip(reference.weights, ys)]
        return reference.loss(ys, weights) + 0 * z.sum()

    z = backend.xp.zeros(2, dtype=real, device=backend.device(*arrays))
    for how, hessian in HESSIANS[problem.library](loss, z, modes).items():
        judge.compare(
            f"the second derivative, {how}, "
            + ("along the tangents" if problem.chosen else "in a random plane"),
            host(hessian),
            reference.hessian.value,
            scale=max(abs(t.value).max(initial=0) for t in reference.tangents),
            noise=judge.rounding(reference.level),
            doubt=reference.hessian.error,
        )

"""What users store. `python stored.py FOLDER`, run on a release, writes that release's files."""

import inspect
import pickle
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import torch

import adapters.jax
import adapters.torch
import rules
import rules.testing
from rules import linalg

FACTORIZATIONS = "eig", "eigh", "lu", "polar", "qr", "slogdet", "svd"
PACKAGES = rules, rules.base, linalg, rules.special, rules.fft, rules.testing, adapters.torch


def named():
    """Every public function and class, by its public name."""
    members = {(p.__name__, name): getattr(p, name) for p in PACKAGES for name in p.__all__}
    return {k: v for k, v in members.items() if inspect.isfunction(v) or inspect.isclass(v)}


def values():
    A = np.diag([1.0, 2.0])
    return {
        "torch key": adapters.torch.wrap(torch.linalg.det),
        "JAX key": adapters.jax.wrap(jnp.linalg.det),
        "ufunc key": adapters.jax.wrap(np.sin),
        "tangents": [rules.NoTangent(), rules.ZeroTangent(), rules.Tangent(weight=2.0)],
        "missing": rules.not_implemented("no"),
        "projection": rules.ProjectTo((1.0, {"a": None}, rules.Tangent(z=1j))),
        "results": [getattr(linalg, f)(A) for f in FACTORIZATIONS],
    }


def checkpoint():
    return {"loss": linalg.norm, "step": rules.Tangent(weight=torch.ones(2)), "f": rules.base.tanh}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    (folder / "objects.pickle").write_bytes(pickle.dumps((named(), values())))
    torch.save(checkpoint(), folder / "checkpoint.pt")

import autograd.numpy as anp
import jax.numpy as jnp
import torch

from benchmarks.workloads.table import normal, vector, workload
from rules import base


def pair(scale):
    return [normal(4e6 * scale), normal(4e6 * scale, seed=1)]


for name, numpy_name, inputs in [
    ("sin", "sin", vector),
    ("tanh", "tanh", vector),
    ("expm1", "expm1", vector),
    ("atan", "arctan", vector),
    ("asinh", "arcsinh", vector),
    ("sinc", "sinc", vector),
    ("atan2", "arctan2", pair),
    ("logaddexp", "logaddexp", pair),
]:
    natives = getattr(torch, name), getattr(jnp, name), getattr(anp, numpy_name)
    targets = (0.85 if name == "tanh" else 0.8, 0.8)
    workload(f"{name}, 4M", inputs, getattr(base, name), *natives, targets)

"""Every JAX rule, in both modes, lowered for CUDA. Lowering needs no GPU."""

import re

import jax
import jax.extend
import jax.numpy as jnp
import pytest
from jax._src.interpreters import mlir

from rules.linalg import Diagonal, eigsh
from tests.support.devices import IN_JAX
from tests.support.flat import Flat
from tests.support.samples import DTYPES, SAMPLES, name_of


def lowered(f, *xs):
    def both_modes(*xs):
        ys, vjp = jax.vjp(f, *xs)
        return ys, vjp(ys), jax.jvp(f, xs, xs)[1]

    return jax.jit(both_modes).trace(*xs).lower(lowering_platforms=("cuda",)).as_text()


def on_free_arrays(call):
    def f(*xs):
        moved = dict(zip(call.free, xs))
        ys = call.call([moved.get(i, x) for i, x in enumerate(call.points)])
        return [y for y in ys if jnp.issubdtype(y.dtype, jnp.inexact)]

    return f


def faults(text):
    """What a GPU cannot run, would compute in TF32, or would leave to the host."""
    targets = re.findall(r"custom_call @(\w+)", text)
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    found = {
        "lapack": any("lapack" in target for target in targets),
        "tf32": any("HIGHEST" not in line and "f32" in line for line in products),
        "callback": any("callback" in target for target in targets),
    }
    return {name for name in found if found[name]}


@pytest.fixture(autouse=True)
def _any_backend(monkeypatch):
    # A callback asks for a live backend, though lowering does not use it.
    monkeypatch.setattr(
        mlir.ModuleContext, "get_backend", lambda *_, **__: jax.extend.backend.get_backend("cpu")
    )


def test_faults_are_noticed():
    def on_host(A):
        return A * jax.pure_callback(abs, A, jax.lax.stop_gradient(A))

    A = jnp.eye(3, dtype="float32")
    assert faults(lowered(lambda A: A @ A, A)) == {"tf32"}
    assert faults(lowered(on_host, A)) == {"callback"}
    on_cpu = jax.jit(jnp.linalg.qr).trace(A).lower(lowering_platforms=("cpu",))
    assert faults(on_cpu.as_text()) == {"lapack"}


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("f", SAMPLES, ids=name_of)
def test_lowering_for_cuda(f):
    """Every row in single precision, complex if it may be, and the first row real as well."""
    found = set()
    for i, row in enumerate(SAMPLES[f]):
        for kind in row.kinds[-1] if i else row.kinds:
            call = Flat(row, DTYPES[kind][1])
            found |= faults(lowered(on_free_arrays(call), *[call.points[i] for i in call.free]))
    if f is eigsh:  # Its sample is too small to be iterated on.
        found |= faults(lowered(lambda d: eigsh(Diagonal(d), 2)[0], jnp.ones(300, "float32")))
    calls_back = any(f.__name__ in names for names in IN_JAX.values())
    assert found == ({"callback"} if calls_back else set())

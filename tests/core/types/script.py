"""A user's script, for a type checker. Each `type: ignore` marks a mistake that it must find."""

from typing import Any, assert_type

import jax
import numpy as np
import torch

import adapters.jax
import adapters.torch
import rules
from rules import base, fft, linalg, special
from rules.linalg import norm


def results(t: torch.Tensor, weight: torch.nn.Parameter, j: jax.Array) -> None:
    assert_type(norm(t), torch.Tensor)
    assert_type(norm(weight, 1, axis=0), torch.Tensor)
    assert_type(norm(j, keepdims=True), jax.Array)
    assert_type(special.erf(fft.irfft(base.exp(j), n=4)), jax.Array)
    assert_type(base.stack([t, t], axis=1), torch.Tensor)
    assert_type(linalg.einsum("ij,jk", t, weight), torch.Tensor)


def mixed_operands(t: torch.Tensor, j: jax.Array, x: np.ndarray) -> None:
    assert_type(base.add(x, t), torch.Tensor)
    assert_type(base.add(t, x), torch.Tensor)
    assert_type(base.pow(2.0, j), jax.Array)
    assert_type(base.where(x > 0, 0.0, t), torch.Tensor)
    assert_type(linalg.solve(linalg.Diagonal(t), t), torch.Tensor)


def what_need_not_be_a_tensor(t: torch.Tensor, x: np.ndarray, unknown: Any) -> None:
    size: float = norm(x) + norm(2.0) + norm(unknown) + norm(x=x)
    base.concat([t, x]).sum()
    linalg.inv(linalg.Diagonal(t)).anything()
    linalg.factorize(t).anything()
    linalg.lu(t).L.sum()
    linalg.eigh(t).eigenvalues.sum()
    rules.fixed_point(lambda z, p: z, {"z": size}, t)["z"]


def mistakes(t: torch.Tensor) -> None:
    norm(t, axes=0)  # type: ignore
    norm(t).no_such_method()  # type: ignore
    linalg.solve(t)  # type: ignore
    linalg.solve(t, t, assume_a=1)  # type: ignore
    linalg.eigh(t).no_such_field()  # type: ignore


def cube(x: torch.Tensor, *, scale: float = 1.0) -> torch.Tensor:
    return x


@rules.primitive
def halves(x: torch.Tensor, axis: int = 0) -> list[torch.Tensor]:
    return [x, x]


@rules.primitive(host=True)
def on_host(x: torch.Tensor) -> torch.Tensor:
    return x


@rules.primitive
class Layer:
    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return x

    @rules.primitive
    def method(self, x: torch.Tensor) -> torch.Tensor:
        return x


@rules.rrule.register(halves)
def halves_rrule(x: torch.Tensor, axis: int) -> tuple[list[torch.Tensor], Any]:
    return halves(x, axis), None


@linalg.det.register
def det_of_layer(A: Layer) -> float:
    return 1.0


def signatures(t: torch.Tensor) -> None:
    assert_type(rules.wrap(cube)(t, scale=2.0), torch.Tensor)
    assert_type(adapters.torch.wrap(cube)(t), torch.Tensor)
    assert_type(adapters.jax.wrap(norm)(t), torch.Tensor)
    assert_type(halves(t, axis=1), list[torch.Tensor])
    assert_type(on_host(t), torch.Tensor)
    assert_type(Layer()(t), torch.Tensor)
    assert_type(Layer().method(t), torch.Tensor)
    assert_type(halves_rrule(t, 0)[0], list[torch.Tensor])
    assert_type(det_of_layer(Layer()), float)
    assert_type(rules.rrule(norm, t, axis=0), tuple[Any, Any])
    rules.wrap(cube)(t, 2.0)  # type: ignore
    halves(t, axis="rows")  # type: ignore
    on_host()  # type: ignore
    rules.frule(norm)  # type: ignore

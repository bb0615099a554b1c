"""What a framework's own kernel lacks or gets wrong, and a backend makes up for."""

import jax
import numpy as np
import pytest
import torch

from rules.backends.jax.matrix_functions import schur_on_host
from rules.base import maximum
from rules.linalg import eigh, expm, inv, lu, solve, sqrtm
from rules.special import i0e
from tests.support.libraries import host, to
from tests.support.samples.table import STACK

A = STACK.real


@pytest.mark.parametrize("jacobian", [torch.func.jacrev, torch.func.jacfwd])
@pytest.mark.parametrize(
    "f", [expm, inv, i0e, lambda x: maximum(x, x.mT / 2)], ids=["expm", "inv", "i0e", "maximum"]
)
def test_vmap_of_a_jacobian_in_torch(f, jacobian):
    x = to("torch", np.concatenate([A, A[:1] / 2]))
    want = torch.stack([jacobian(f)(member) for member in x])
    torch.testing.assert_close(torch.func.vmap(jacobian(f))(x), want)


@pytest.mark.parametrize("count", [1, 2])
def test_nested_vmap_over_matrices_and_then_right_hand_sides(count):
    M, B = to("torch", A[:, ::-1]), to("torch", A[:count])
    got = torch.func.vmap(lambda M: torch.func.vmap(lambda B: solve(M, B))(B))(M)
    torch.testing.assert_close(got, torch.linalg.solve(M[:, None], B[None]))


def test_lu_takes_a_stack(library):
    P, L, U = map(host, lu(to(library, A[:, ::-1, :2])))
    np.testing.assert_allclose(P @ L @ U, A[:, ::-1, :2])


def test_jax_finds_a_schur_form_on_the_host_where_xla_has_none():
    T, Q = jax.jit(schur_on_host)(STACK)
    np.testing.assert_allclose(Q @ np.triu(T) @ Q.conj().mT, STACK)
    traced = jax.jit(sqrtm).trace(A)
    # The choice is made when the program is lowered, so the CPU pays for no callback.
    assert "callback" in str(traced.jaxpr)
    assert "callback" not in traced.lower().as_text()


def test_broadened_gaps_do_not_overflow():
    H = torch.tensor([[0, 0], [0, 1e25]], requires_grad=True)
    V = eigh(H, broadening=1e-6).eigenvectors
    (V[0, 1] * V[1, 1]).backward()
    assert H.grad[0, 1].item() == pytest.approx(0.5e-25, rel=1e-5, abs=0)

"""Value plus gradient through `fixed_point`, beside what people write by hand.

The JAX row needs `pip install optimistix`.
"""

import jax
import jax.numpy as jnp
import numpy as np
import torch

import rules
from benchmarks.timing import interleaved

N, TOL = 256, 1e-5
rng = np.random.default_rng(0)
WEIGHTS, INPUTS = (rng.normal(size=(N, N)).astype(np.float32) * s for s in (0.9 / N**0.5, 0.5))


def iterated(f, x, tol):
    """The usual loop, which stops at a step that is small beside the largest entry."""
    while True:
        x, before = f(x), x
        with torch.no_grad():
            if (x - before).abs().max() <= tol * x.abs().max():
                return x


def layer(z, p):
    return rules.namespace(z).tanh(z @ p[0] + p[1])


def unrolled(f, x0, p, tol):
    return iterated(lambda x: f(x, p), x0, tol)


def by_hand(f, x0, p, tol):
    with torch.no_grad():
        x = unrolled(f, x0, p, tol)
    y, again = f(x, p), f(x := x.clone().requires_grad_(), [t.detach() for t in p])

    def pull(u):
        return torch.autograd.grad(again, x, u, retain_graph=True)[0]

    y.register_hook(lambda v: iterated(lambda u: pull(u) + v, v, tol))
    return y


def ours(f, x0, p, tol):
    return rules.fixed_point(f, x0, p, tol=tol)


def riccati(P, p):
    A, B, Q = p
    K = torch.linalg.solve(1 + B.T @ P @ B, B.T @ P @ A)
    return Q + A.T @ P @ (A - B @ K)


def _in_torch(f, x0, p, tol, rivals):
    p = [torch.tensor(x, requires_grad=True) for x in p]

    def step(solve):
        return lambda: torch.autograd.grad(solve(f, x0, p, tol).square().sum(), p)

    for got, want in zip(step(ours)(), step(rivals[0])()):
        assert (got - want).norm() <= 300 * tol * want.norm()
    return min(interleaved(step(rival), step(ours), 2)[2] for rival in rivals)


def _in_jax():
    import optimistix

    def theirs(f, x0, p, tol):
        solver = optimistix.FixedPointIteration(rtol=tol, atol=tol)
        return optimistix.fixed_point(
            f, solver, x0, p, max_steps=1000, adjoint=optimistix.ImplicitAdjoint(_gmres(tol))
        ).value

    def step(solve):
        both = jax.jit(
            jax.value_and_grad(lambda p: jnp.square(solve(layer, 0 * p[1], p, TOL)).sum())
        )
        p = jnp.asarray(WEIGHTS), jnp.asarray(INPUTS)
        return lambda: jax.block_until_ready(both(p))[1]

    for got, want in zip(step(ours)(), step(theirs)()):
        assert np.linalg.norm(got - want) <= 300 * TOL * np.linalg.norm(want)
    return interleaved(step(theirs), step(ours), 2)[2]


def _gmres(tol):
    """Its default would form the Jacobian, of 65,536² entries."""
    import lineax

    return lineax.GMRES(rtol=10 * tol, atol=10 * tol)


def rows():
    lqr = np.array([[1, 0.1], [0, 1]]), np.array([[0.005], [0.1]]), np.eye(2)
    deq = _in_torch(layer, torch.zeros(N, N), (WEIGHTS, INPUTS), TOL, [unrolled, by_hand])
    control = _in_torch(riccati, torch.eye(2, dtype=torch.float64), lqr, 1e-10, [unrolled])
    rivals = "the faster of unrolling and a hand-written implicit backward"
    yield f"| equilibrium layer, 256×256, eager torch | {rivals} | {deq:.2f} |"
    yield f"| 2×2 LQR, eager torch | unrolling | {control:.2f} |"
    yield f"| equilibrium layer, jitted JAX | optimistix, with GMRES | {_in_jax():.2f} |"


if __name__ == "__main__":
    for row in rows():
        print(row, flush=True)

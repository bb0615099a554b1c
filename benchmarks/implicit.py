"""Value plus gradient through `fixed_point`, beside what people write by hand.

Each side gets the loosest tolerance at which its gradient is within `ERROR` of the true one, since
the sides mean different things by a tolerance. The JAX row needs `pip install optimistix`.
"""

import jax
import jax.numpy as jnp
import numpy as np
import torch

import rules
from benchmarks import host, newton
from benchmarks.timing import interleaved

N, ERROR = 256, {np.float32: 1e-4, np.float64: 1e-9}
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


def _loosest(step, true):
    """`step(tol)` returns a function that gives the gradients."""
    for tol in 10 ** -np.arange(1, 13, 0.5):
        run = step(float(tol))
        errors = [
            np.linalg.norm(np.asarray(a) - b) / np.linalg.norm(b) for a, b in zip(run(), true)
        ]
        if max(errors) <= ERROR[np.asarray(run()[0]).dtype.type]:
            return run
    raise SystemExit("the gradients differ")


def _true(f, x0, p):
    p = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in p]
    bars = torch.autograd.grad(unrolled(f, x0.double(), p, 1e-14).square().sum(), p)
    return [bar.numpy() for bar in bars]


def _in_torch(f, x0, p, rivals):
    true = _true(f, x0, p)
    p = [torch.tensor(x, requires_grad=True) for x in p]

    def step(solve):
        def with_tolerance(tol):
            return lambda: torch.autograd.grad(solve(f, x0, p, tol).square().sum(), p)

        return _loosest(with_tolerance, true)

    return min(interleaved(step(rival), step(ours), 2)[2] for rival in rivals)


def _in_jax():
    import optimistix

    def theirs(f, x0, p, tol):
        solver = optimistix.FixedPointIteration(rtol=tol, atol=tol)
        return optimistix.fixed_point(
            f, solver, x0, p, max_steps=1000, adjoint=optimistix.ImplicitAdjoint(_gmres(tol))
        ).value

    p = jnp.asarray(WEIGHTS), jnp.asarray(INPUTS)
    true = _true(layer, torch.zeros(N, N), (WEIGHTS, INPUTS))

    def step(solve):
        def with_tolerance(tol):
            both = jax.jit(
                jax.value_and_grad(lambda p: (solve(layer, 0 * p[1], p, tol) ** 2).sum())
            )
            return lambda: jax.block_until_ready(both(p))[1]

        return _loosest(with_tolerance, true)

    return interleaved(step(theirs), step(ours), 2)[2]


def _gmres(tol):
    """Its default would form the Jacobian, of 65,536² entries."""
    import lineax

    return lineax.GMRES(rtol=tol, atol=tol)


def rows():
    ours, theirs = host.solve_steps()
    yield f"| {host.SOLVE} | {host.FUNCTION} | {interleaved(theirs, ours, 4)[2]:.2f} |"
    lqr = np.array([[1, 0.1], [0, 1]]), np.array([[0.005], [0.1]]), np.eye(2)
    deq = _in_torch(layer, torch.zeros(N, N), (WEIGHTS, INPUTS), [unrolled, by_hand])
    control = _in_torch(riccati, torch.eye(2, dtype=torch.float64), lqr, [unrolled])
    rivals = "the faster of unrolling and a hand-written implicit backward"
    yield f"| equilibrium layer, 256×256, eager torch | {rivals} | {deq:.2f} |"
    yield f"| 2×2 LQR, eager torch | unrolling | {control:.2f} |"
    yield f"| equilibrium layer, jitted JAX | optimistix, with GMRES | {_in_jax():.2f} |"
    yield from newton.rows()


if __name__ == "__main__":
    for row in rows():
        print(row, flush=True)

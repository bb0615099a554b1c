"""An LQR controller for a pendulum on a cart, tuned through the Riccati equation.

The motor is weaker than its model says, and lags behind its command. So the weights that express
what we want give a poor controller. Gradient descent finds the weights whose controller, designed
on the model, does best on the real cart. The loss is written once, for torch and JAX.
"""

import jax
import numpy as np
import scipy.optimize
import torch

from rules import namespace
from rules.linalg import expm, solve, solve_discrete_are, solve_discrete_lyapunov

jax.config.update("jax_enable_x64", True)

STEP, LAG, STRENGTH = 0.02, 0.06, 0.7
# The state is the cart's position and speed, the pendulum's angle and its rate, and the force.
MOTION = np.array([[0, 1, 0, 0, 0], [0, 0, -1, 0, 1], [0, 0, 0, 1, 0], [0, 0, 21.6, 0, -2]])
WANTED = np.array([1.0, 0.1, 10.0, 0.1])
EFFORT = 0.1


def sampled(rates):
    """A and B of x' = rates [x, u], for a command u that is held during each step."""
    both = expm(STEP * np.vstack([rates, np.zeros(rates.shape[1])]))
    return both[:-1, :-1], both[:-1, -1:]


MODEL = sampled(MOTION)
CART = sampled(np.block([[MOTION, np.zeros((4, 1))], [np.zeros(4), -1 / LAG, STRENGTH / LAG]]))


def loss(log_weights):
    """The cost on the real cart, summed over time and over a unit error in each measured state."""
    xp = namespace(log_weights)
    A, B, real_A, real_B, measured, wanted = map(xp.asarray, (*MODEL, *CART, np.eye(4, 5), WANTED))
    X = solve_discrete_are(A, B, xp.exp(log_weights) * measured[:, :4], EFFORT)
    K = solve(EFFORT + B.mT @ X @ B, B.mT @ X @ A) @ measured
    moments = solve_discrete_lyapunov(real_A - real_B @ K, measured.mT @ measured)
    return STEP * (moments * (measured.mT * wanted @ measured + EFFORT * K.mT @ K)).sum()


def in_torch(log_weights):
    x = torch.tensor(log_weights, requires_grad=True)
    cost = loss(x)
    cost.backward()
    return cost.item(), x.grad.numpy(force=True)


def tune(cost_and_gradient):
    """The bounds keep to controllers that stabilize the real cart, where the sum converges."""
    start = np.log(WANTED)
    bounds = np.stack([start - 3, start + 3], axis=-1)
    return scipy.optimize.minimize(cost_and_gradient, start, jac=True, bounds=bounds, tol=1e-7)


@np.printoptions(precision=3, suppress=True)
def main():
    print(f"{'untuned':9}weights {WANTED!s:32}cost {loss(np.log(WANTED)):.4f}")
    for label, f in ("torch", in_torch), ("JAX", jax.jit(jax.value_and_grad(loss))):
        best = tune(f)
        print(f"{label:9}weights {np.exp(best.x)!s:32}cost {best.fun:.4f}")


if __name__ == "__main__":
    main()

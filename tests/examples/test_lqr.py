import numpy as np
import scipy.linalg

from examples import lqr


def simulated_cost(weights):
    A, B = lqr.MODEL
    X = scipy.linalg.solve_discrete_are(A, B, np.diag(weights), lqr.EFFORT)
    K = np.linalg.solve(lqr.EFFORT + B.T @ X @ B, B.T @ X @ A)
    x, cost = np.eye(5, 4), 0
    for _ in range(3000):
        u = -K @ x[:4]
        cost += (lqr.WANTED @ x[:4] ** 2).sum() + lqr.EFFORT * (u**2).sum()
        x = lqr.CART[0] @ x + lqr.CART[1] @ u
    return lqr.STEP * cost


def test_both_frameworks_find_weights_that_do_better_in_a_simulation(capsys):
    lqr.main()
    lines = capsys.readouterr().out.splitlines()
    untuned, in_torch, in_jax = costs = [float(line.split()[-1]) for line in lines]
    weights = [np.array(line.split("[")[1].split("]")[0].split(), float) for line in lines]
    np.testing.assert_allclose(costs, [*map(simulated_cost, weights)], rtol=1e-4)
    assert in_torch == in_jax < 0.95 * untuned

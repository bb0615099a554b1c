"""A censored regression with Student's t errors, which learns their degrees of freedom.

The instrument reads only between two limits, and reports the limit for anything beyond. Such a
reading counts with the probability of the whole tail, so the likelihood needs the slope of
`logcdf` in the degrees of freedom. One loss serves NumPy, torch and JAX.
"""

import jax
import numpy as np
import torch
from scipy.optimize import minimize

import rules
from rules import stats

jax.config.update("jax_enable_x64", True)

LIMITS = -1.0, 3.0
TRUTH = 1.0, 1.5, 0.5, 3.0  # the intercept, the slope, the scale and the degrees of freedom


def data(count):
    rng, (intercept, slope, scale, df) = np.random.default_rng(0), TRUTH
    x = rng.standard_normal(count)
    return x, np.clip(intercept + slope * x + scale * rng.standard_t(df, count), *LIMITS)


def loss(parameters, x, y):
    """The mean negative log likelihood. The last two parameters are logarithms."""
    xp = rules.namespace(parameters)
    mean = parameters[0] + parameters[1] * x
    scale, df = xp.exp(parameters[2]), xp.exp(parameters[3])
    # The errors are symmetric, so the upper tail is the lower tail of their negatives.
    error = xp.where(y == LIMITS[1], mean - y, y - mean)
    errors = stats.t(df, scale=scale)
    is_censored = (y == LIMITS[0]) | (y == LIMITS[1])
    return -xp.mean(xp.where(is_censored, errors.logcdf(error), errors.logpdf(error)))


in_numpy = rules.value_and_grad(loss)


def in_torch(parameters, x, y):
    parameters = torch.tensor(parameters, requires_grad=True)
    value = loss(parameters, torch.tensor(x), torch.tensor(y))
    return value.item(), torch.autograd.grad(value, parameters)[0].numpy(force=True)


in_jax = jax.jit(jax.value_and_grad(loss))


def fit(step, x, y):
    """The parameters of greatest likelihood, from a start of nearly normal errors."""
    start = np.array([0, 0, 0, np.log(30)])
    found = minimize(step, start, (x, y), method="L-BFGS-B", jac=True).x
    return np.concatenate([found[:2], np.exp(found[2:])])


if __name__ == "__main__":
    x, y = data(2000)
    print(f"{np.isin(y, LIMITS).mean():.0%} of the readings are censored")
    row = "{:14} intercept {:.3f}, slope {:.3f}, scale {:.3f}, degrees of freedom {:.3f}"
    print(row.format("truth", *TRUTH))
    for name, step in ("NumPy", in_numpy), ("torch", in_torch), ("JAX", in_jax):
        print(row.format(name, *fit(step, x, y)))
    print(
        "{:14} intercept {:.3f}, slope {:.3f}".format("least squares", *np.polyfit(x, y, 1)[::-1])
    )

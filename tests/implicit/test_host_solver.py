"""`host_solver=`, which is given NumPy copies under every transform."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import torch
from numpy.testing import assert_allclose

import rules
from rules import fixed_point, root
from tests.support.libraries import host, to

A = np.array([1.0, 8.0, 27.0])
SLOPE, CURVATURE = A ** (-2 / 3) / 3, -2 / 9 * A ** (-5 / 3)


def brent(x0, a):
    assert type(x0) is np.ndarray and x0.shape == np.shape(a) == ()
    return scipy.optimize.brentq(lambda x: x**3 - float(a), 0, 5)


def cubic(x, a):
    return x**3 - a


def cube_root(a, solver=brent):
    return root(cubic, 1.0, a, host_solver=solver)


def backward(f):
    return lambda a: torch.autograd.grad(f(a.requires_grad_()), a)[0]


def each(f):
    return lambda As: [float(f(a)) for a in As]


F = torch.func
ROUTES = {
    "numpy grad": (each(rules.grad(cube_root)), SLOPE),
    "numpy second": (each(rules.grad(rules.grad(cube_root))), CURVATURE),
    "torch backward": (each(backward(cube_root)), SLOPE),
    "torch grad": (each(F.grad(cube_root)), SLOPE),
    "torch vmap": (F.vmap(F.grad(cube_root)), SLOPE),
    "torch jacfwd": (lambda a: F.jacfwd(F.vmap(cube_root))(a).diagonal(), SLOPE),
    "torch second": (F.vmap(F.hessian(cube_root)), CURVATURE),
    "torch compile": (each(backward(torch.compile(cube_root, backend="aot_eager"))), SLOPE),
    "jax grad": (each(jax.grad(cube_root)), SLOPE),
    "jax vmap": (jax.jit(jax.vmap(jax.grad(cube_root))), SLOPE),
    "jax scan": (jax.grad(lambda a: jax.lax.map(cube_root, a).sum()), SLOPE),
    "jax forward": (jax.jit(jax.vmap(jax.jacfwd(cube_root))), SLOPE),
    "jax second": (jax.jit(jax.vmap(jax.hessian(cube_root))), CURVATURE),
}


@pytest.mark.sweep(one_in=3, on_jax=10)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("route", ROUTES)
def test_brentq_under_every_transform(route, dtype):
    f, expected = ROUTES[route]
    result = f(to(route.split()[0], A.astype(dtype)))
    assert isinstance(result, list) or host(result).dtype == dtype
    assert_allclose(result, expected, rtol=1e-5 if dtype == "float32" else 1e-10)


GRADS = {"numpy": rules.grad, "torch": F.grad, "jax": lambda f: jax.jit(jax.grad(f))}


@pytest.mark.parametrize(
    "library", ["numpy", "torch", pytest.param("jax", marks=pytest.mark.sweep(one_in=4))]
)
def test_containers_are_copies_that_the_solver_may_change(library):
    offset, counts = np.array(1.0), to(library, np.array([2, 4]))

    def f(x, p):
        return {"u": x["u"] / 2 + p["a"] * p["counts"], "v": x["u"].sum() + float(p["offset"])}

    def solver(x0, p):
        assert all(type(x) is np.ndarray for x in (*x0.values(), p["a"], p["counts"]))
        assert p["name"] == "linear"
        p["a"] *= 2 * p["counts"]
        p["offset"] += p["a"].sum()
        return {"v": float(p["offset"]), "u": p["a"]}

    def v(a):
        params = {"a": a, "counts": counts, "offset": offset, "name": "linear"}
        return fixed_point(f, {"u": 0 * a, "v": 0.0}, params, host_solver=solver)["v"]

    assert_allclose(GRADS[library](v)(a := to(library, np.ones(2))), [4, 8])
    assert offset == 1 and host(a).tolist() == [1, 1]


def test_fsolve_may_give_a_vector_for_a_scalar():
    found = cube_root(torch.tensor(8.0).double(), lambda x0, a: scipy.optimize.fsolve(cubic, x0, a))
    assert found.shape == () and found.item() == pytest.approx(2)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize(
    ("solver", "error", "message"),
    [
        (lambda x0, a: 2.1, RuntimeError, "root: the value did not converge: the solver's answer"),
        (lambda x0, a: brent(x0, -a), ValueError, "different signs"),
        (lambda x0, a: np.ones(2), ValueError, r"root: host_solver returned shape \(2,\)"),
        (lambda x0, a: 2 + 1j, ValueError, "root: host_solver returned .* complex"),
        (lambda x0, a: None, TypeError, "root: expected a result with the structure of x0"),
        ("brentq", TypeError, "must be functions"),
    ],
)
def test_errors_reach_the_caller(library, solver, error, message):
    with pytest.raises(error, match=message):
        GRADS[library](lambda a: cube_root(a, solver))(to(library, np.array(8.0)))


def test_errors_reach_the_caller_of_compiled_code():
    f = jax.jit(lambda a: cube_root(a, lambda x0, a: brent(x0, a) if a < 0 else 2.0))
    assert f(8.0) == 2
    for a, message in (9.0, "did not converge"), (-1.0, "different signs"):
        with pytest.raises(RuntimeError, match=message):
            f(jnp.asarray(a)).block_until_ready()


@pytest.mark.parametrize("solve", [root, fixed_point])
def test_two_solvers_are_refused(solve):
    with pytest.raises(TypeError, match="solver or host_solver, not both"):
        solve(cubic, 1.0, 8.0, solver=brent, host_solver=brent)

import itertools

import jax
import pytest

from tests.support.jax_cases import close, cube, over, times

MODES = {"f": jax.jacfwd, "r": jax.jacrev}
SCALAR_MODES = {"f": lambda f: lambda x: jax.jvp(f, (x,), (1.0,))[1], "r": jax.grad}


@over("user", "sin", "norm", "singular_det")
def test_hessian(case):
    close(jax.jit(jax.hessian(case.f))(case.x), case.hessian)


@over("norm_at_zero")
def test_a_hessian_at_a_kink_is_nan(case):
    assert jax.numpy.isnan(jax.jit(jax.hessian(case.f))(case.x)).all()


@pytest.mark.parametrize("modes", ["ff", "rf", "rr"])
@over("user", "norm")
def test_other_second_derivatives(case, modes):
    outer, inner = (MODES[m] for m in modes)
    close(jax.jit(outer(inner(case.f)))(case.x), case.hessian)


@pytest.mark.parametrize("modes", ["".join(m) for m in itertools.product("fr", repeat=3)])
def test_eager_third_derivative(modes):
    f = cube
    for m in modes:
        f = SCALAR_MODES[m](f)
    close(f(2.0), 6.0)


@pytest.mark.parametrize("outer", SCALAR_MODES.values())
@pytest.mark.parametrize("inner", SCALAR_MODES.values())
def test_nested_perturbations_are_kept_apart(outer, inner):
    close(outer(lambda a: a * inner(lambda b: times(a, b))(5.0))(2.0), 4.0)

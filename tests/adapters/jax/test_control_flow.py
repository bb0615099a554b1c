import jax
import numpy as np
import pytest

from rules.linalg import slogdet
from tests.support.jax_cases import always_run, branched, close, cube, over, scanned, times


def looped(f):
    return lambda x: jax.lax.while_loop(lambda s: s[0] < 1, lambda s: (s[0] + 1, f(x)), (0, 0.0))[1]


@pytest.mark.parametrize("inside", [scanned, branched])
@over("user", "norm_at_zero")
def test_gradient(case, inside):
    close(jax.grad(inside(case.f))(case.x), case.gradient)


@pytest.mark.parametrize("inside", [scanned, branched])
@over("user", "norm", "singular_det")
def test_hessian(case, inside):
    close(jax.jit(jax.hessian(inside(case.f)))(case.x), case.hessian)


@pytest.mark.parametrize("outer", [jax.grad, jax.jacfwd])
def test_scan_keeps_the_rule_for_the_value_at_second_order(outer):
    def ninth(x):
        return jax.lax.scan(lambda x, _: (cube(x), None), x, length=2)[0]

    close(jax.jit(outer(jax.grad(ninth)))(1.1), 72 * 1.1**7)
    close(jax.jit(outer(lambda x: jax.value_and_grad(ninth)(x)[0]))(1.1), 9 * 1.1**8)


def test_scan_whose_carry_moves_only_after_a_step():
    def f(x):
        return jax.lax.scan(lambda c, _: (times(c, x), None), 1.0, length=3)[0]

    close(jax.grad(f)(2.0), 12.0)


@over("user", "norm_at_zero")
def test_while_loop_in_forward_mode(case):
    close(jax.jit(jax.jacfwd(looped(case.f)))(case.x), case.gradient)


def test_cond_on_a_batched_predicate():
    f = jax.vmap(lambda x: jax.lax.cond(x > 0, cube, lambda x: times(x, x), x))
    close(jax.jit(jax.grad(lambda x: f(x).sum()))(np.array([-1.0, 2.0])), [-2, 12])


def test_an_unused_output_in_a_loop_costs_no_second_factorization():
    f = jax.jit(jax.grad(scanned(lambda A: slogdet(A).logabsdet)))
    assert list(always_run(f.trace(np.eye(4)).jaxpr.jaxpr)).count("lu") == 1

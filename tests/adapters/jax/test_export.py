"""`jax.export`, which takes whatever computes nothing on the host."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose

import rules
from rules.authoring import require
from rules.linalg import (
    Diagonal,
    Kronecker,
    Operator,
    PositiveDefinite,
    Sparse,
    eigh,
    eigsh,
    matmul,
    solve,
    to_dense,
)
from tests.support.devices import IN_JAX
from tests.support.flat import Flat
from tests.support.samples import DTYPES, SAMPLES, name_of

V, PLACES = np.array([1.0, 2, 4]), np.arange(3)


def exported(f, *args):
    return jax.export.export(jax.jit(f))(*args)


@pytest.mark.sweep(one_in=20)
@pytest.mark.parametrize("f", SAMPLES, ids=name_of)
def test_every_function_is_exported_unless_it_computes_on_the_host(f):
    row = SAMPLES[f][0]
    call = Flat(row, DTYPES[row.kinds[-1]][1])

    def value(*xs):
        moved = dict(zip(call.free, xs))
        ys = call.call([moved.get(i, x) for i, x in enumerate(call.points)])
        return [y for y in ys if jnp.issubdtype(y.dtype, jnp.inexact)]

    def with_vjp(*xs):
        ys, vjp = jax.vjp(value, *xs)
        return ys, vjp(ys)

    xs = [call.points[i] for i in call.free]
    if f.__name__ in IN_JAX["host"]:
        with pytest.raises(NotImplementedError, match="computes on the host"):
            exported(with_vjp, *xs)
    else:
        assert "callback" not in "".join(targets(exported(with_vjp, *xs)))


def targets(program):
    return [part.partition("(")[0] for part in program.mlir_module().split("custom_call @")[1:]]


def scaling(v):
    return Operator(lambda v, x: v * x, v, (3, 3))


PROGRAMS = {
    "fixed_point": (
        lambda v: rules.fixed_point(lambda x, v: x / 2 + v, 0 * v, v),
        2 * V,
        2 + 0 * V,
    ),
    "root": (lambda v: rules.root(lambda x, v: x * x - v, 1.0, v), V**0.5, 0.5 / V**0.5),
    "eigsh": (lambda v: eigsh(Diagonal(v), 1)[0], 4, [0, 0, 1]),
    "Operator": (lambda v: solve(scaling(v), jnp.ones(3)), 1 / V, -1 / V**2),
    "BCOO": (lambda v: matmul(BCOO((v, np.c_[PLACES, PLACES]), shape=(3, 3)), v), V**2, 2 * V),
}

LOAD = """
import sys, jax, numpy as np
jax.config.update("jax_enable_x64", True)
program = jax.export.deserialize(bytearray(sys.stdin.buffer.read()))
v = np.array([1.0, 2, 4])
print(*program.call(v), *jax.grad(lambda v: program.call(v).sum())(v))
assert "rules" not in sys.modules
"""


def in_a_fresh_process(code, data):
    done = subprocess.run([sys.executable, "-c", code], input=data, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return [*map(float, done.stdout.split())]


@pytest.mark.sweep(one_in=5)
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_saved_program_and_its_gradient_need_only_jax(name):
    pytest.importorskip("flatbuffers")
    f, value, gradient = PROGRAMS[name]
    found = in_a_fresh_process(LOAD, exported(f, V).serialize(vjp_order=1))
    assert_allclose(found, np.r_[value, gradient], rtol=1e-9, atol=1e-12)


def checked(x):
    return require(x > 0, ArithmeticError("{0} is not positive"), x, result=x)


def pattern(v):
    return Sparse(v, PLACES + 9 * (v[0] < 0), PLACES, (3, 3))


WIDE = np.linspace(1, 2, 300)
FAILURES = {
    "require": (jax.vmap(checked), V, -V, "-1.0 is not positive"),
    "fixed_point": (
        lambda v: rules.fixed_point(lambda x, v: x * x - v / 64, 0 * v, v, max_iterations=99),
        *(V, -99 * V, "did not converge"),
    ),
    "root": (PROGRAMS["root"][0], V, -V, "did not converge"),
    "Operator": (
        lambda v: solve(scaling(v), jnp.ones(3)),
        *(V, V - 1, "did not converge"),
    ),
    "eigsh": (
        lambda v: eigsh(Diagonal(v), 1, maxiter=8)[0],
        *(np.r_[np.ones(299), 2], WIDE, "no convergence"),
    ),
    "Sparse product": (lambda v: matmul(pattern(v), v), V, -V, "out of range"),
    "Sparse transposed": (lambda v: matmul(pattern(v).mT, v), V, -V, "out of range"),
    "Sparse made dense": (lambda v: to_dense(pattern(v)), V, -V, "out of range"),
}


@pytest.mark.sweep(one_in=8)
@pytest.mark.parametrize("name", FAILURES)
def test_a_failed_check_raises_under_jit_and_is_nan_once_exported(name):
    f, good, bad, message = FAILURES[name]
    f = jax.jit(f)  # One trace serves both.
    program = jax.export.export(f)(good)
    assert_allclose(program.call(good), f(good), equal_nan=False)
    assert np.isnan(program.call(bad)).any()
    with pytest.raises(RuntimeError, match=message):
        f(bad).block_until_ready()


def test_a_failed_check_spoils_the_exported_gradient():
    program = exported(jax.grad(jax.checkpoint(checked)), 1.0)
    assert program.call(1.0) == 1 and np.isnan(program.call(-1.0))


def test_a_check_that_would_be_silent_is_refused():
    def f(x):
        require(x > 0, ValueError("not positive"))
        return x

    assert jax.jit(jax.vmap(jax.grad(f)))(V).tolist() == [1, 1, 1]
    with pytest.raises(NotImplementedError, match="'not positive'.* `result=`"):
        exported(f, 1.0)


def test_a_host_primitive_is_refused_by_name():
    @rules.primitive(host=True)
    def twice(x):
        return 2 * x

    with pytest.raises(NotImplementedError, match="twice, which computes on the host"):
        exported(twice, V)


def test_structures_and_named_results_are_saved():
    pytest.importorskip("flatbuffers")

    def f(A, S):
        return eigh(to_dense(A)), S.mT

    A = PositiveDefinite(Kronecker(Diagonal(V), np.eye(1)))
    data = exported(f, A, Sparse(V, PLACES, PLACES, (np.int64(3), 4))).serialize()
    load = """
import sys, jax, numpy as np, adapters.jax
from rules.linalg import *
jax.config.update("jax_enable_x64", True)
program, v, i = jax.export.deserialize(bytearray(sys.stdin.buffer.read())), np.ones(3), np.arange(3)
A = PositiveDefinite(Kronecker(Diagonal(5 * v), np.eye(1)))
pairs, S = program.call(A, Sparse(v, i, i, (3, 4)))
print(*pairs.eigenvalues, *S.shape)
"""
    assert in_a_fresh_process(load, data) == [5, 5, 5, 4, 3]
    with pytest.raises(TypeError, match="Operator holds a function"):
        exported(lambda A: A.params, scaling(V)).serialize()

"""`adapters.jax.numpy`, `scipy` and `nn` against the modules that they mirror."""

import copy
import inspect
import pickle
import pkgutil
import subprocess
import sys
import warnings

import jax
import jax.numpy as native
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rules
from adapters.jax import nn
from adapters.jax import numpy as jnp
from adapters.jax import scipy as jsp
from tests.translations.test_libraries import TRANSLATED, Case

A = np.array([[4.0, 1, 0], [1, 5, 2], [0, 2, 7]])
V, ZERO = np.array([1.0, -2, 0.5]), np.zeros(3)


def test_importing_is_lazy_and_patches_nothing():
    program = """
import sys, jax.numpy
before = dict(vars(jax.numpy))
import adapters.jax.scipy.special
from adapters.jax import nn, numpy
assert not {"rules.translations.jax_overrides", "jax.scipy.stats"} & set(sys.modules)
from adapters.jax.scipy.linalg import expm
from adapters.jax.scipy.sparse.linalg import cg
assert numpy.sqrt is not jax.numpy.sqrt and expm is not jax.scipy.linalg.expm
assert cg is jax.scipy.sparse.linalg.cg and vars(jax.numpy) == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("name", ["numpy", "numpy.linalg", "scipy", "scipy.special", "nn"])
def test_names(name):
    ours, theirs = {}, {}
    exec(f"from adapters.jax.{name} import *", ours)
    exec(f"from jax.{name} import *", theirs)
    assert ours.keys() == theirs.keys()
    assert dir(sys.modules[f"adapters.jax.{name}"]) == dir(sys.modules[f"jax.{name}"])


def test_what_is_missing_is_missing():
    with pytest.raises(AttributeError, match="nothing"):
        _ = jnp.nothing
    with pytest.raises(ModuleNotFoundError):
        import adapters.jax.scipy.nothing  # noqa: F401


def test_what_gains_nothing_is_jaxs_own():
    for name in "float32", "ndarray", "pi", "zeros", "add", "matmul", "where", "argmax", "sum":
        assert getattr(jnp, name) is getattr(native, name)
    assert jnp.fft.fft is native.fft.fft and nn.relu is jax.nn.relu


def test_a_function_passes_for_jaxs():
    for f in jnp.multiply, jnp.linalg.norm, jsp.special.logsumexp, nn.softplus:
        assert pickle.loads(pickle.dumps(f)) is f is copy.deepcopy(f)
    assert inspect.signature(jnp.linalg.norm) == inspect.signature(native.linalg.norm)
    assert jnp.std.__doc__ == native.std.__doc__
    assert jnp.multiply.reduce(V) == -1 and jnp.multiply.nin == 2
    assert not rules.rrule(jnp.linalg.norm, ZERO)[1](1.0)[1].any()


@pytest.mark.parametrize("transform", [jax.grad, jax.jacfwd])
def test_the_rule_is_used(transform):
    for norm in jnp.linalg.norm, jax.jit(lambda x: jnp.linalg.norm(x=x, axis=0)), jnp.std:
        assert not jax.vmap(transform(norm))(np.zeros((2, 3))).any()


def test_the_rule_lasts_to_second_order_in_a_scan():
    def f(x):
        return jax.lax.scan(lambda c, _: (c * jnp.linalg.norm(x - x[0]), None), 1.0, length=2)[0]

    # All entries move alike, so the differences stay at their kink. JAX's own rule gives NaN.
    assert jax.grad(lambda t: jax.grad(lambda t: f(ZERO + t))(t))(0.0) == 0


def test_the_rule_is_used_in_a_hessian():
    for norm in jnp.linalg.norm, jax.jit(lambda x: jnp.linalg.norm(x=x, axis=0)), jnp.std:
        assert not jax.vmap(jax.hessian(lambda x, f=norm: f(x - x)))(np.zeros((2, 3))).any()


UNUSUAL = {
    "an option with no rule": lambda m, x: m.var(x, mean=x[0, 0]),
    "a traced correction": lambda m, x: m.std(x, correction=x[0, 1]),
    "an array of axes": lambda m, x: m.var(x, np.array([0, 1])),
    "a threshold that moves": lambda m, x: m.linalg.pinv(x, rtol=x[0, 0] / 1e4)[0, 0],
    "no coefficients": lambda m, x: m.polyval(x[0, :0], x[0, 0]),
    "a short spelling": lambda m, x: m.linalg.norm(x, "f"),
    "8 bits": lambda m, x: m.sin(x[0, 0].astype(m.float8_e4m3fn)).astype(float),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_what_jax_accepts_is_accepted(name):
    gradient = jax.jit(jax.grad(UNUSUAL[name], 1), static_argnums=0)
    assert_allclose(gradient(jnp, A), gradient(native, A), atol=1e-15)


def test_symbolic_shapes():
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), float)
    exported = jax.export.export(jax.jit(jax.grad(jnp.std)))(shape)
    assert_allclose(exported.call(V), (V - V.mean()) / (3 * V.std()))


def test_numpy_doubles_in_single_precision():
    with jax.enable_x64(False), warnings.catch_warnings(action="error"):
        assert jax.grad(lambda c: jnp.prod(V, initial=c))(2.0) == -1


@pytest.mark.parametrize("run", [lambda f: f, jax.jit, jax.jacrev])
def test_errors_are_jaxs(run):
    for call in (lambda m, x: m.linalg.inv(x), lambda m, x: m.sin([x]), lambda m, x: m.std(x, 3)):
        errors = []
        for module in jnp, native:
            with pytest.raises((TypeError, ValueError, IndexError)) as error:
                run(lambda x: call(module, x))(V)  # noqa: B023
            errors.append((error.type, str(error.value)))
        assert errors[0] == errors[1]


def test_values_stay_jaxs_where_our_kernel_differs():
    x = native.full(2, -np.inf)
    assert np.isnan(jax.jvp(nn.softmax, (x,), (x,))[0]).all()


def test_results_keep_their_types():
    def f(x):
        factor, lower = jsp.linalg.cho_factor(x * A, lower=True)
        assert lower is True and type(jnp.linalg.eigh(x * A)) is type(native.linalg.eigh(A))
        for name in "exp", "linalg.norm":
            ours, theirs = (pkgutil.resolve_name(f"{m}jax.numpy:{name}") for m in ("adapters.", ""))
            assert jax.typeof(ours(x)) == jax.typeof(theirs(x))
        return factor[0, 0]

    assert jax.grad(f)(1.0) == jax.jit(jax.grad(f))(1.0) == jax.grad(jax.jit(f))(1.0) == 1
    assert isinstance(jnp.exp(1), jax.Array) and isinstance(jnp.linalg.inv(A), jax.Array)


def test_a_numpy_argument_is_read_at_the_call():
    def f(x):
        mask = np.array([True, True, False])
        y = nn.logsumexp(x, where=mask)
        mask[:] = True
        return y

    assert_allclose(jax.grad(jax.jit(f))(ZERO), [0.5, 0.5, 0])


def test_linear_arguments_transpose():
    def matvec(x):
        return jnp.linalg.solve(A, jnp.divide(jnp.multiply(3.0, x), 2.0))

    assert_allclose(jax.linear_transpose(matvec, V)(V)[0], 1.5 * np.linalg.solve(A, V))

    def loss(scale, module):
        def product(x):
            return module.multiply(module.exp(scale), module.dot(A, x))

        return jsp.sparse.linalg.cg(product, V, tol=1e-12)[0].sum()

    assert_allclose(jax.grad(loss)(0.5, jnp), -loss(0.5, native))


def test_a_custom_jvp_may_be_written_in_the_mirror():
    f = jax.custom_jvp(lambda x: jnp.sin(x))
    f.defjvps(lambda x_dot, y, x: jnp.multiply(jnp.cos(x), x_dot))
    assert_allclose([jax.grad(f)(1.0), jax.grad(jax.grad(f))(1.0)], [np.cos(1), -np.sin(1)])


def test_a_users_rule_is_used_and_its_errors_are_not_swallowed(monkeypatch):
    def double(x):
        return 2 * x

    monkeypatch.setattr(native, "double_it", double, raising=False)
    assert jnp.double_it is double

    @rules.rrule.register(double)
    def _(x: rules.Array):
        if x.ndim:
            raise ValueError("a fault in the rule")
        return 2 * x, lambda y_bar: (rules.NoTangent(), 7 * y_bar)

    try:
        assert jax.grad(jnp.double_it)(1.0) == 7
        with pytest.raises(ValueError, match="a fault in the rule"):
            jax.jacrev(jnp.double_it)(V)
    finally:
        for key in jnp.double_it, rules.wrap(double), double:
            del rules.core.dispatch.tables.TABLES[key]


def mirrored(name):
    return pkgutil.resolve_name("adapters.{}:{}".format(*name.rsplit(".", 1)))


MIRRORED = [
    n
    for n in TRANSLATED
    if n.startswith(("jax.n", "jax.s")) and mirrored(n) is not TRANSLATED[n][0]
]
NO_NATIVE_GRADIENT = [
    "jax.numpy.linalg.eig",
    "jax.scipy.linalg.sqrtm",
    "jax.scipy.linalg.polar",
    "jax.scipy.linalg.solve_sylvester",
    "jax.scipy.special.betainc",
]
SAME = [(d, d) for d in ("float32", "bfloat16", "complex64", float)]
MIXED = [("float32", "int32"), ("int32", "float32"), ("float16", float), ("float32", "complex128")]


@pytest.mark.sweep(one_in=6)
@pytest.mark.parametrize("name", [n for n in MIRRORED if n not in NO_NATIVE_GRADIENT])
def test_whatever_jax_differentiates_keeps_its_types(name):
    def types(f, case):
        def pulled(*xs):
            y, pull = jax.vjp(case.bind(f), *xs)
            zeros = jax.tree.map(jax.custom_derivatives.zero_from_primal, y)
            return y, [x.astype(complex) for x in pull(zeros) if x.dtype != jax.dtypes.float0]

        traced, shapes = jax.make_jaxpr(pulled, return_shape=True)(*case.operands())
        return traced.out_avals[: len(jax.tree.leaves(shapes[0]))], jax.tree.structure(shapes)

    (f, calls), compared = TRANSLATED[name], 0
    for number, call in enumerate(calls):
        for dtypes in SAME + MIXED:
            if (case := Case(name, call, dtypes)).is_void():
                continue
            with warnings.catch_warnings(action="ignore"), case.named(number):
                try:
                    expected = types(f, case)
                except Exception:  # JAX refuses the case, with an error of any class.
                    continue
                assert types(mirrored(name), case) == expected
                compared += 1
    assert compared

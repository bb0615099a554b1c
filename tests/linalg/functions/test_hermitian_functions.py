import itertools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import scipy.linalg
import torch

import rules
from rules import base, masked, special
from rules.linalg import trace
from rules.linalg.functions.hermitian_functions import expmh, funmh, logmh, powmh, sqrtmh
from rules.testing import check_rule
from tests.support.libraries import gradient, hessian, host, to
from tests.support.samples.table import values

E, G = (M + M.T for M in (values(5, 5).real, values(5, 5, seed=1).real))


@rules.primitive
def cancelling(x):
    return rules.namespace(x).exp(x) - 1


@rules.rrule.register(cancelling)
def _(x: rules.Array):
    return cancelling(x), lambda y_bar: (rules.NoTangent(), y_bar * base.exp(x))


@rules.primitive
def phase(x):
    return rules.namespace(x).exp(1j * x)


@rules.frule.register(phase)
def _(dots, x: rules.Array):
    return phase(x), 1j * dots[1] * base.exp(1j * x)


def differences(f, w, order):
    """All the divided differences of that order, with equal points moved 1e-30 apart."""
    table = np.zeros((len(w),) * (order + 1))
    with mpmath.workdps(100):
        for index in itertools.combinations_with_replacement(range(len(w)), order + 1):
            xs = [float(w[i]) + k * mpmath.mpf(1e-30) for k, i in enumerate(index)]
            value = sum(f(x) / mpmath.fprod(x - y for y in xs if y != x) for x in xs)
            table[tuple(zip(*itertools.permutations(index)))] = float(value)
    return table


def error(got, want):
    return np.abs(host(got) - want).max() / np.abs(want).max()


# The function, its exact form, a centre, the unit of the gaps about it, and two more eigenvalues.
SPECTRA = {
    "sqrt": (sqrtmh, mpmath.sqrt, 1e-6, 1e-6, [1.04e-6, 3e-6]),
    "log": (logmh, mpmath.log, 1, 1, [1.04, 3]),
    "exp": (expmh, mpmath.exp, 0, 1, [0.08, -2]),
    "inverse": (lambda A: powmh(A, -1), lambda x: 1 / x, 1, 1, [-1, 3]),
    "step between nodes": (lambda A: funmh(A, base.tanh), mpmath.tanh, 1, 1, [900, -900]),
    "kink": (lambda A: funmh(A, base.abs), abs, 2e-15, 2e-15, [-1e-15, -2e-15]),
    "a user's": (lambda A: funmh(A, cancelling), mpmath.expm1, 0, 1, [1e-9, 2e-3]),
}


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize(
    ("dtype", "first", "second"), [("float64", 1e-13, 1e-10), ("float32", 2e-6, 3e-5)]
)
def test_two_orders_at_every_gap(name, dtype, first, second):
    f, exact, centre, unit, others = SPECTRA[name]
    gaps = unit * np.array([0, 1e-15, 1e-13, 1e-10, 1e-7, *np.logspace(-5, 0, 11)])
    w = np.array([[centre, centre + gap, centre + 0.3 * gap, *others] for gap in gaps], dtype)
    A = torch.diag_embed(to("torch", w)).requires_grad_()
    (A_bar,) = torch.autograd.grad((f(A) * to("torch", E, dtype)).sum(), A, create_graph=True)
    (curved,) = torch.autograd.grad((A_bar * to("torch", G, dtype)).sum(), A)
    for i in range(len(gaps)):
        half = np.einsum("ikj,ik,kj->ij", differences(exact, w[i], 2), E, G)
        assert error(A_bar[i], differences(exact, w[i], 1) * E) < first
        assert error(curved[i], half + half.T) < second


@pytest.mark.parametrize("route", ["numpy", "autograd", "jit"])
def test_close_eigenvalues_in_a_rotated_basis(route):
    Q = np.linalg.qr(values(5, 5))[0]
    A = (Q * [1, 1, 1 + 1e-13, 1 + 1e-8, 2]) @ Q.conj().T
    want = scipy.linalg.expm_frechet(A, E)[1]
    assert error(gradient(route, expmh, A, y_bar=E), want) < 1e-13


def test_the_exponent_at_repeated_eigenvalues():
    check_rule(powmh, np.diag([2.0, 2, 3]), np.array([0.3, -1.2]), libraries=["torch"], order=2)
    want = 2 * 2**0.3 * np.log(2)
    assert gradient("numpy", powmh, 2 * np.eye(2), 0.3, wrt=1) == pytest.approx(want)


def test_a_complex_function_of_a_real_matrix():
    assert error(funmh(E, phase), scipy.linalg.expm(1j * E)) < 1e-13
    check_rule(funmh, np.diag([1.0, 1, 2]), phase, libraries=["torch"], order=2)


def test_a_semidefinite_matrix_has_a_root(library):
    root = sqrtmh(to(library, np.diag([-1e-17, 4.0])))
    assert host(root).tolist() == [[0, 0], [0, 2]]


@pytest.mark.parametrize(("f", "w"), [(logmh, [0.0, 1]), (sqrtmh, [-1.0, 1]), (logmh, [-1.0, -1])])
def test_no_finite_gradient_where_there_is_none(f, w):
    y_bar = np.stack([np.ones((2, 2)), np.zeros((2, 2))])
    live, idle = gradient("numpy", f, np.stack([np.diag(w)] * 2), y_bar=y_bar)
    assert not np.isfinite(live[0, 0])
    assert not idle.any()


def test_a_third_derivative_raises():
    def f(t):
        return expmh(t * torch.eye(2)).sum()

    with pytest.raises(NotImplementedError, match="third derivative"):
        torch.func.grad(torch.func.grad(torch.func.grad(f)))(torch.tensor(1.0))


def test_bad_input():
    with pytest.raises(ValueError, match="logmh: expected a square"):
        logmh(np.ones((2, 3)))
    with pytest.raises(TypeError, match="funmh: f must be a function"):
        funmh(E, 2.0)
    with pytest.raises(TypeError, match="funmh: f must return a torch array"):
        funmh(to("torch", E), lambda w: np.exp(w.numpy()))
    with pytest.raises(ValueError, match="funmh: f must be elementwise"):
        funmh(E, base.sum)
    with pytest.raises(ValueError, match="powmh: p of shape"):
        powmh(np.ones((2, 1, 1)), np.ones(3))


def test_compiled_at_the_identity():
    A = torch.eye(3, requires_grad=True)
    torch.compile(lambda A: sqrtmh(A).sum(), fullgraph=True, backend="aot_eager")(A).backward()
    assert error(A.grad, np.full((3, 3), 0.5)) < 1e-6


Q = np.linalg.qr(values(3, 3))[0]
W = values(3, 3, seed=2)
TIED = (Q * [1.0, 1, 2]) @ Q.conj().T


@pytest.mark.parametrize("route", ["numpy", "torch", "autograd", "jit"])
def test_a_lambda_of_the_library_s_own_functions(route):
    exp = {"numpy": np.exp, "jit": jnp.exp}.get(route, torch.exp)
    want = -2 * scipy.linalg.expm_frechet(-2 * TIED, (W + W.conj().T) / 2)[1]
    assert error(gradient(route, funmh, TIED, lambda w: 1 / exp(2 * w), y_bar=W), want) < 1e-13


def test_a_primitive_with_one_rule_on_numpy():
    want = scipy.linalg.expm_frechet(E, G)[1]
    assert error(gradient("numpy", funmh, E, cancelling, y_bar=G), want) < 1e-12
    want = (-1j * scipy.linalg.expm_frechet(-1j * E, G)[1]).real
    assert error(gradient("numpy", funmh, E, phase, y_bar=G), want) < 1e-12


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_parameter_has_mixed_derivatives_at_repeated_eigenvalues(framework):
    def curvature(library, f):
        A, D, C = (to(library, M) for M in (TIED, W + W.conj().T, W))
        return hessian(library, lambda v: (f(A + v[0] * D, v[1]) * C).sum().real, [0, 0.7])

    got = curvature(framework, lambda A, beta: funmh(A, lambda w: base.exp(-beta * w)))
    want = curvature("torch", lambda A, beta: torch.matrix_exp(-beta * A))
    assert error(got, want) < 1e-11


def test_a_parameter_that_switches_a_term_off():
    A, D = to("torch", np.diag([1.0, 1, 4])), to("torch", E[:3, :3])

    def loss(v):
        return funmh(A + v[0] * D, lambda w: w + v[1] * torch.sin(5 * w)).sum()

    want = (differences(lambda x: mpmath.sin(5 * x), [1, 1, 4], 1) * E[:3, :3]).sum()
    assert hessian("torch", loss, np.zeros(2))[0, 1] == pytest.approx(want, rel=1e-12)


@pytest.mark.parametrize("transform", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_parameter_for_each_member(transform, batch):
    A, beta = to("torch", TIED).expand(*batch, 3, 3), to("torch", [0.5, 1, 2])
    got, want = (
        transform(lambda beta, f=f: f(A, beta).real)(beta)
        for f in (
            lambda A, beta: funmh(A, lambda w: torch.exp(-beta[:, None] * w)),
            lambda A, beta: torch.matrix_exp(-beta[:, None, None] * A),
        )
    )
    assert error(got, host(want)) < 1e-12


def test_the_weights_of_a_module():
    nn = torch.nn
    layers = nn.Unflatten(-1, (-1, 1)), nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1), nn.Flatten(-2)
    net, A = nn.Sequential(*layers).double(), to("torch", np.diag([1.0, 1, 2])).requires_grad_()
    got = torch.autograd.grad(funmh(A, net).trace(), [A, *net.parameters()])
    want = torch.autograd.grad(net(A.diagonal()).sum(), [A, *net.parameters()])
    assert max(error(a, host(b)) for a, b in zip(got, want)) < 1e-13


def test_what_f_reads_may_change_after_the_call():
    def loss(t):
        total = 0
        for k in (1.0, 2.0):
            total = total + funmh(t * torch.eye(2), lambda w: torch.exp(k * w)).sum()  # noqa: B023
        return total

    assert hessian("torch", loss, 0.0) == pytest.approx(2 * (1 + 4))


@pytest.mark.parametrize("w", [[1.0, 2, 3], [1.0, 1, 1]])
@pytest.mark.parametrize(
    "f",
    [
        special.softmax,
        lambda w: w.cumsum(-1),
        lambda w: w / w.sum(),
        lambda w: w - w.max(),
        lambda w: w / w.sum().detach(),
        lambda w: w * torch.ones(3),
        lambda w: w.flip(-1),
        lambda w: w.detach().exp(),
    ],
)
def test_a_function_that_mixes_or_detaches_is_refused(f, w):
    with pytest.raises(ValueError, match=r"funmh: f (must be elementwise|varies)"):
        gradient("autograd", funmh, np.diag(w), f)


def test_a_step_is_not_taken_for_a_detached_function():
    got = gradient("autograd", funmh, np.diag([-1.0, 3]), lambda w: w > 0)
    assert error(got, np.array([[0, 0.25], [0.25, 0]])) < 1e-15


def test_a_missing_derivative_raises_only_when_it_is_asked_for():
    @jax.custom_jvp
    def sin(x):
        return jnp.sin(x)

    sin.defjvp(lambda x, t: (sin(*x), t[0] * jax.pure_callback(np.cos, x[0], *x)))

    def loss(t, beta):
        return funmh(t * jnp.eye(2), lambda w: beta * sin(w)).sum()

    got = jax.jit(jax.grad(loss, (0, 1)))(1.0, 3.0)
    assert error(got, np.array([6 * np.cos(1), 2 * np.sin(1)])) < 1e-14
    for first in (0, 1):
        with pytest.raises(NotImplementedError, match="no second derivative"):
            jax.eval_shape(jax.grad(jax.grad(loss, first)), 1.0, 3.0)


def test_a_mixed_third_derivative_raises():
    def f(t, beta):
        return funmh(t * torch.eye(2), lambda w: torch.exp(beta * w)).sum()

    grad, one = torch.func.grad, torch.tensor(1.0)
    with pytest.raises(NotImplementedError, match="third derivative"):
        grad(grad(grad(f)), argnums=1)(one, one)


def pure_state(library, t, dtype):
    """The projector on cos(t) a + sin(t) b, with a and b."""
    M = values(4, 4)
    a, b = np.linalg.qr(M if "complex" in dtype else M.real)[0].T[:2]
    psi = base.cos(t) * to(library, a, dtype) + base.sin(t) * to(library, b, dtype)
    return psi[..., :, None] * base.conj(psi)[..., None, :], a, b


@pytest.mark.parametrize(
    ("route", "dtype"),
    [("autograd", d) for d in ("float32", "float64", "complex64", "complex128")]
    + [("jit", "complex64")],
)
@masked()
def test_the_fidelity_of_a_pure_state(route, dtype):
    library, info = "jax" if route == "jit" else "torch", np.finfo(dtype)

    def fidelity(t):
        rho, a, _ = pure_state(library, t, dtype)
        root, sigma = sqrtmh(rho), to(library, np.eye(4) / 8 + np.outer(a, a.conj()) / 2, dtype)
        return trace(sqrtmh(root @ sigma @ root)).real ** 2

    t = np.linspace(0, 3, 40, dtype=info.dtype)[:, None]
    assert error(gradient(route, fidelity, t), -np.sin(2 * t) / 2) < 100 * info.eps


@pytest.mark.parametrize(
    ("f", "at_two"),
    [
        (sqrtmh, 2**0.5),
        (lambda A: powmh(A, 0.3), 2**0.3),
        (lambda A: funmh(A, special.entr), -2 * np.log(2)),
        (lambda A: funmh(A, torch.special.entr), -2 * np.log(2)),
        (lambda A: funmh(A, lambda w: w**0.5), 2**0.5),
    ],
)
@masked()
def test_two_orders_at_constant_rank_in_both_modes(f, at_two):
    def rho(t):
        return pure_state("torch", t, "complex128")[0]

    t, forward, reverse = to("torch", 0.4), torch.func.jacfwd, torch.func.jacrev
    for d in (forward, reverse, torch.func.hessian):
        want = at_two * host(d(lambda t: rho(t).real)(t))
        assert error(d(lambda t: f(2 * rho(t)).real)(t), want) < 1e-13


@pytest.mark.parametrize("f", [sqrtmh, lambda A: powmh(A, 0.3), lambda A: funmh(A, torch.sqrt)])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_a_tangent_that_raises_the_rank_gives_nan_in_its_own_matrix(f, dtype):
    rho = pure_state("numpy", np.array(0.4), dtype)[0]
    A = to("torch", np.stack([rho, np.diag([0, 1, 2, 3]), np.eye(4)]), dtype)
    Y_dot = host(torch.func.jvp(f, (A,), (A[2].expand_as(A),))[1])
    assert np.isnan(Y_dot[:2]).all() and np.isfinite(Y_dot[2]).all() and Y_dot.dtype == dtype


@pytest.mark.parametrize("f", [powmh, lambda A, p: funmh(A, lambda w: base.pow(w, p))])
@pytest.mark.parametrize("p", [0.5, 1.5])
@masked()
def test_the_exponent_at_constant_rank(f, p):
    def scaled(v):
        return f(v[0] * to("torch", np.diag([0.0, 0, 1])), v[1]).sum()

    v = np.array([2, p])
    assert error(hessian("torch", scaled, v), hessian("torch", lambda v: v[0] ** v[1], v)) < 1e-13


def test_a_small_eigenvalue_that_is_not_noise_stays():
    got = gradient("numpy", sqrtmh, np.diag([1e-20, 1]))
    np.testing.assert_allclose(got, [[5e9, 1 / (1 + 1e-10)], [1 / (1 + 1e-10), 0.5]], rtol=1e-14)
    graded = np.array([[1, 5e-11], [5e-11, 1e-20]])
    assert np.trace(logmh(graded)) == pytest.approx(np.log(0.75e-20), rel=1e-14)


def test_the_logarithm_of_a_singular_matrix_is_not_finite():
    rho = pure_state("numpy", np.linspace(0, 3, 40)[:, None], "float64")[0]
    assert not np.isfinite(logmh(rho + np.eye(4) * 1e-18)).all(axis=(1, 2)).any()


def test_a_numpy_matrix_joins_the_library_of_what_f_reads():
    got = gradient("jit", lambda beta: funmh(E, lambda w: jnp.exp(beta * w)).trace(), np.array(0.0))
    assert got == pytest.approx(np.trace(E))


@pytest.mark.parametrize("f", [torch.nn.SiLU(inplace=True), lambda w: w.cos() ** 2 + w.sin() ** 2])
def test_a_function_that_works_in_place_or_is_flat_is_not_refused(f):
    w = np.linspace(-3, 3, 40)
    got = gradient("autograd", funmh, np.diag(w), f, y_bar=np.eye(40))
    np.testing.assert_allclose(
        np.diag(got), gradient("autograd", lambda w: f(1 * w), w), atol=1e-14
    )

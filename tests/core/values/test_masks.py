"""Zero times infinity: NaN, unless the zero is known to be a mask."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import rules
from adapters.jax import numpy as mirror
from adapters.torch import override
from rules import NoTangent, base, linalg, masked
from rules.authoring import Over, rescale, scale, shrink
from rules.core.dispatch.tables import table_of
from rules.core.values import masks
from tests.support.flat import Flat, is_data
from tests.support.libraries import gradient, host, to
from tests.support.samples import SAMPLES, name_of

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in sqrt")

X = np.array([-1.0, 0, 4])
TRANSFORMS = {
    "torch backward": lambda f: torch.autograd.functional.jacobian(f, to("torch", X)),
    "torch func": lambda f: torch.func.grad(f)(to("torch", X)),
    "jax eager": lambda f: jax.grad(f)(jnp.asarray(X)),
    "jax jit": lambda f: jax.jit(jax.grad(f))(X),
    "jax grad of jit": lambda f: jax.grad(jax.jit(f))(X),
}


def own_root(kind):
    f = rules.primitive(lambda x: rules.namespace(x).sqrt(x), host=kind == "host")
    products = {
        "scale": lambda t, y: scale(t, 0.5 / y),
        "shrink": lambda t, y: shrink(t, 2 * y),
        "rescale": lambda t, y: rescale(t, None, y, 0.5),
    }
    if kind in products:
        rules.rrule.register(f)(lambda x: (f(x), lambda t: (NoTangent(), products[kind](t, f(x)))))
    elif kind == "by rrule":
        rules.rrule.register(f)(lambda x: rules.rrule(base.sqrt, x))
    elif kind == "reads x":
        rules.scalar_rule(f, lambda y, x: 0.5 * x**-0.5)
    else:
        rules.scalar_rule(f, lambda y, x: Over(2 * y))
    return f


KINDS = ["reads x", "reads y", "host", "scale", "shrink", "rescale", "by rrule"]
ROOTS = {"built in": base.sqrt} | {kind: own_root(kind) for kind in KINDS}


def positive_part(root):
    return lambda x: base.where(x > 0, root(x), 0).sum()


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("kind", ROOTS)
def test_a_framework_takes_a_zero_for_a_mask_at_nan_or_when_told(transform, kind):
    f, run = positive_part(ROOTS[kind]), TRANSFORMS[transform]
    np.testing.assert_array_equal(host(run(f)), [0, np.nan, 0.25])
    np.testing.assert_array_equal(host(run(masked()(f))), [0, 0, 0.25])
    np.testing.assert_array_equal(host(run(f)), [0, np.nan, 0.25])


@pytest.mark.parametrize("kind", ROOTS)
def test_the_tracer_tells_masks_from_slopes_that_vanish(kind):
    root, x = ROOTS[kind], np.array([0.0, 0, 4])
    with np.errstate(all="ignore"):
        both = rules.grad(lambda x: (root(x)[1:] ** 2).sum())(x)
        np.testing.assert_array_equal(both, [0, np.nan, 1])
        np.testing.assert_array_equal(rules.grad(positive_part(root))(X), [0, 0, 0.25])
        assert rules.grad(masked()(lambda x: root(x) ** 2))(np.float64(0)) == 0


@pytest.mark.parametrize(
    "mask",
    [
        lambda y: y[1],
        lambda y: (y * np.array([0, 1])).sum(),
        lambda y: np.maximum(y, 1).sum(),
        lambda y: np.sort(y)[-1],
        lambda y: np.where(np.array([False, True]), np.linalg.norm(y[:, None], axis=1), 0).sum(),
    ],
)
def test_the_tracer_sees_masks_at_second_order_too(mask):
    x = np.array([0.0, 4])
    np.testing.assert_allclose(rules.grad(lambda x: mask(np.sqrt(x)))(x), [0, 0.25])
    np.testing.assert_allclose(rules.hessian(lambda x: mask(np.sqrt(x)))(x), np.diag([0, -1 / 32]))


def test_a_users_function_is_not_taken_for_a_product_by_its_name():
    @rules.primitive
    def multiply(x):
        return x * x

    rules.scalar_rule(multiply, lambda y, x: 2 * x)
    assert np.isnan(rules.grad(lambda x: multiply(np.sqrt(x)))(np.float64(0)))


def test_the_rows_of_a_jacobian_are_masks():
    found = rules.jacobian(np.sqrt)(np.array([0.0, 4]))
    np.testing.assert_array_equal(found, np.diag([np.inf, 0.25]))


def test_a_kink_does_not_pass_for_a_mask():
    points = np.zeros((1, 2))
    for f in linalg.norm, lambda u: linalg.cdist(u[None], points)[0, 0]:
        assert np.isnan(rules.grad(lambda x, f=f: f(np.sqrt(x)) ** 2)(np.zeros(2))).all()


def test_debug_passes_a_mask_and_names_a_slope_that_vanishes():
    with rules.debug():
        assert rules.grad(lambda x: np.sqrt(x)[1])(np.array([0.0, 4])).tolist() == [0, 0.25]
        with pytest.raises(FloatingPointError, match="sqrt"):
            rules.grad(lambda x: np.sqrt(x) ** 2)(0.0)


def test_a_direct_call_is_a_linear_map(library):
    x, zeros = to(library, [0.0, 0]), to(library, [0.0, 0])
    assert not rules.rrule(base.sqrt, x)[1](zeros)[1].any()
    assert not rules.frule((NoTangent(), zeros), base.sqrt, x)[1].any()


def test_the_forward_call_decides():
    x = to("torch", X).requires_grad_()
    plain = positive_part(base.sqrt)(x)
    with masked():
        declared = positive_part(base.sqrt)(x)
        assert torch.autograd.grad(plain, x)[0][1].isnan()
    (slope,) = torch.autograd.grad(declared, x, create_graph=True)
    assert slope.tolist() == [0, 0, 0.25]
    assert torch.autograd.grad(slope.sum(), x)[0].tolist() == [0, 0, -1 / 32]


def test_another_thread_is_not_masked():
    found = []
    run = TRANSFORMS["torch backward"]
    with masked():
        thread = threading.Thread(target=lambda: found.append(run(positive_part(base.sqrt))))
        thread.start()
        thread.join()
    assert found[0][1].isnan()


@pytest.mark.parametrize("compiler", ["jax", "jax mirror", "torch"])
def test_compiled_functions_are_kept_apart(compiler):
    if compiler == "torch":
        f = torch.compile(positive_part(base.sqrt), fullgraph=True, backend="aot_eager")
        slope = lambda: TRANSFORMS["torch backward"](f)[1]  # noqa: E731
    else:
        f = jax.jit(jax.grad(positive_part(base.sqrt if compiler == "jax" else mirror.sqrt)))
        slope = lambda: f(X)[1]  # noqa: E731
    for _ in range(2):
        assert np.isnan(host(slope()))
        with masked():
            assert slope() == 0


def test_a_block_inside_a_function_that_torch_compiles():
    def f(x):
        with masked():
            y = positive_part(base.sqrt)(x[:2])
        return y + positive_part(base.sqrt)(x[2:] - 4)

    compiled = torch.compile(f, fullgraph=True, backend="aot_eager")
    np.testing.assert_array_equal(host(TRANSFORMS["torch backward"](compiled)), [0, 0, np.nan])


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("root", [base.sqrt, torch.sqrt], ids=["by name", "override"])
def test_a_checkpoint_is_recomputed_as_it_was_masked(reentrant, root):
    x = to("torch", X).requires_grad_()
    with override(), masked():
        y = torch.utils.checkpoint.checkpoint(positive_part(root), x, use_reentrant=reentrant)
    y.backward()
    assert x.grad.tolist() == [0, 0, 0.25]


MATRICES = {
    "logdet": (lambda A: base.exp(linalg.logdet(A)), [[0.0, 0], [0, 2]]),
    "sqrtmh": (lambda A: linalg.trace(linalg.sqrtmh(A) @ linalg.sqrtmh(A)), [[0.0, 0], [0, 2]]),
    "powmh": (lambda A: linalg.trace(linalg.powmh(A @ A @ A, 1 / 3)), [[0.0, 0], [0, 2]]),
    "sqrtm": (lambda A: linalg.trace(linalg.sqrtm(A) @ linalg.sqrtm(A)), [[0.0, 0], [0, 0]]),
    "lu": (lambda A: linalg.matmul(*linalg.lu(A)[1:])[1, 0], [[0.0, 0], [0, 0]]),
    "qr": (lambda A: linalg.matmul(*linalg.qr(A))[1, 0], [[0.0, 0], [0, 0]]),
    "prod": (lambda A: base.cbrt(base.prod(A[0, 0] + 0 * A[:1, np.array([0, 0, 0])])), [[0.0, 0]]),
    "diagonal": (lambda A: base.exp(linalg.logdet(linalg.Diagonal(A[0]))), [[0.0, 2]]),
    "tridiagonal": (
        lambda A: base.exp(linalg.slogdet(linalg.Tridiagonal(A[1, 1:], A[0], A[1, 1:]))[1]),
        [[0.0, 2, 1], [0, 0, 0]],
    ),
    "low rank": (
        lambda A: base.exp(linalg.logdet(linalg.LowRankUpdate(linalg.Diagonal(A[0]), A[1:].mT))),
        [[0.0, 2, 1], [0, 1, 0]],
    ),
}
"""Each has a slope that is not 0, which a rule would lose by taking a zero for a mask."""


@pytest.mark.parametrize("name", MATRICES)
def test_a_slope_that_vanishes_in_linear_algebra(library, name):
    f, A = MATRICES[name]
    with np.errstate(all="ignore"):
        found = (jax.jit if library == "jax" else lambda g: g)(rules.grad(f))(to(library, A))
    assert not np.isfinite(host(found)).all()


@pytest.mark.parametrize("name", ["logdet", "sqrtmh", "lu", "qr"])
def test_the_tracer_sees_a_masked_matrix(name):
    def f(A):
        y = getattr(linalg, name)(A)
        return sum(part[1].sum() for part in (y if isinstance(y, tuple) else [y]))

    found = rules.grad(f)(np.array([np.zeros((2, 2)), [[2, 1], [1, 2]]]))
    assert not found[0].any() and np.isfinite(found).all()


POINTS = [0.0, 1, -1, 2, -2, 90, 180, -1 / np.e, 1e3, -1e3, 1e300, 1e-300]
UNARY = [
    f
    for f, (row, *_) in SAMPLES.items()
    if table_of(f).has_scalar_rule
    or table_of(f).is_elementwise
    or f in (base.tan, base.cot, base.tanh)
]


@pytest.mark.parametrize("f", UNARY, ids=name_of)
def test_every_infinite_slope_is_loud_in_both_modes(f):
    row = SAMPLES[f][0]
    arguments = row.arguments("float64")
    for points in [POINTS] + [[*POINTS, 1j, -1j]] * ("c" in row.kinds):
        for i, given in enumerate(arguments):
            if not (isinstance(given, np.ndarray) and given.dtype.kind == "f"):
                continue
            args = [a.flat[0] if isinstance(a, np.ndarray) else a for a in arguments]
            args[i] = x = np.array(points)
            y, pullback = rules.rrule(f, *args, **row.kwargs)
            slopes = pullback(np.ones_like(y))[1 + i]
            if not isinstance(slopes, np.ndarray):
                continue
            infinite = ~np.isfinite(slopes) & ~np.isnan(y)
            backward = gradient("autograd", f, *args, wrt=i, y_bar=0.0, **row.kwargs)
            others = [to("torch", a) if isinstance(a, np.generic) else a for a in args]

            def g(x, i=i, others=others):
                return f(*others[:i], x, *others[i + 1 :], **row.kwargs)

            forward = host(torch.func.jvp(g, (to("torch", x),), (to("torch", 0 * x),))[1])
            for found in backward, forward:
                assert x[infinite & ~np.isnan(found)].tolist() == []
                assert x[np.isnan(y) & (found != 0)].tolist() == []


SELECTIONS = "max min median maximum minimum clip"
"""Which entries these read depends on the values."""


@pytest.mark.parametrize("f", [f for f in SAMPLES if not table_of(f).is_user_code], ids=name_of)
def test_no_pullback_hides_a_live_entry_from_the_tracer(f, monkeypatch):
    """It finds masks by NaN cotangents, which must get as far at zeros as at any other point."""
    monkeypatch.setattr(masks.LOCAL, "finding_masks", True)
    call = Flat(SAMPLES[f][0], "float64" if "f" in SAMPLES[f][0].kinds else "complex128")

    def reached(factor):
        points = [factor * x if is_data(x) else x for x in call.points]

        def loss(*moved):
            given = dict(zip(call.free, moved))
            ys = call.call([given.get(i, x) for i, x in enumerate(points)])
            return sum(np.sum(np.real(y * np.nan)) for y in ys if y.dtype.kind in "fc")

        with np.errstate(all="ignore"):
            bars = rules.grad(loss, tuple(range(len(call.free))))(*[points[i] for i in call.free])
        return np.concatenate([np.ravel(bar) != 0 for bar in bars])

    assert f.__name__ in SELECTIONS.split() or (reached(0) >= reached(1)).all()

"""`debug()`, and JAX's own checks."""

import threading

import jax
import numpy as np
import pytest
import torch

import rules
from adapters.torch import wrap
from rules import base, linalg
from tests.support.flat import Flat
from tests.support.libraries import gradient, host, to
from tests.support.samples import SAMPLES, name_of

ZERO, TIED, EYE = np.array([0.0, 1, 2]), np.array([1.0, 2, 2]), np.eye(2)
SINGULAR, CUT = np.diag([0.0, 1]), np.array([-2 + 0j])


def test_another_thread_is_not_watched():
    results = []
    with rules.debug():
        thread = threading.Thread(target=lambda: results.append(rules.rrule(base.log, -1.0)[0]))
        thread.start()
        thread.join()
    assert np.isnan(results[0])


def test_a_derivative_that_is_taken_later_is_watched():
    with rules.debug(strict=True):
        _, pull = torch.func.vjp(base.sqrt, torch.zeros(()))
    with pytest.raises(FloatingPointError, match="sqrt: the pullback .* infinite"):
        pull(torch.ones(()))


def test_compiled_code_is_watched_inside_the_block_alone():
    def through_torch(x, f=torch.compile(lambda x: base.log(x), backend="aot_eager")):  # noqa: B008
        return f(torch.tensor(x, requires_grad=True)).item()

    for run in through_torch, jax.jit(lambda x: jax.value_and_grad(base.log)(x)[0]):
        assert np.isnan(run(-1.0))
        with rules.debug(), pytest.raises(RuntimeError, match="log: the rrule"):
            float(run(-1.0))
        assert np.isnan(run(-1.0))


@pytest.mark.parametrize("route", ["numpy", "autograd"])
@pytest.mark.parametrize(
    ("f", "name"), [(linalg.logmh, "logmh"), (wrap(np.log), "np.log"), (base.log, "log")]
)
def test_the_error_names_the_function_that_was_called(f, name, route):
    with rules.debug(), pytest.raises(FloatingPointError, match=f"^{name}: "):
        gradient(route, f, -EYE)


CONVENTIONS = [
    *[(f, ZERO) for f in (base.abs, base.sign, base.sqrt, base.floor, base.ceil, base.trunc)],
    *[(f, TIED) for f in (base.max, base.median, base.sort)],
    *[(f, ZERO, 0.0) for f in (base.maximum, base.minimum, base.clip, base.hypot, base.atan2)],
    *[(f, TIED, 2.0) for f in (base.fmod, base.remainder, base.floor_divide)],
    *[(f, CUT) for f in (base.log, base.sqrt, base.asin, base.acosh, base.angle)],
    *[(f, 0 * ZERO) for f in (base.std, linalg.norm, linalg.normalize)],
    *[(f, EYE) for f in (linalg.eigvalsh, linalg.eigvals, linalg.svdvals)],
    (base.min, -TIED),
    (base.round, ZERO + 0.5),
    (base.atan, 1j * CUT),
    (linalg.norm, ZERO, 1),
    (linalg.norm, TIED, np.inf),
    (linalg.cdist, EYE, EYE),
    (linalg.pdist, np.array([[1.0, 2], [1, 3]]), 1),
    (linalg.pinv, SINGULAR),
    (linalg.sqrtmh, SINGULAR),
    (linalg.lstsq, SINGULAR, np.ones(2)),
]


@pytest.mark.parametrize("route", ["numpy", "torch"])
@pytest.mark.parametrize("call", CONVENTIONS, ids=lambda call: call[0].__name__)
def test_strict_refuses_a_convention(call, route):
    with rules.debug():
        gradient(route, *call)
    with rules.debug(strict=True), pytest.raises(FloatingPointError, match=f"^{call[0].__name__}:"):
        gradient(route, *call)


@pytest.mark.parametrize(
    ("transform", "library"),
    [(torch.func.hessian, "torch"), (torch.func.jacfwd, "torch"), (jax.hessian, "jax")],
)
@pytest.mark.parametrize("f", [linalg.norm, lambda x: base.sqrt(x[0])])
def test_strict_sees_a_convention_inside_a_smooth_function(f, transform, library):
    errors = FloatingPointError, jax.errors.JaxRuntimeError
    with rules.debug(strict=True), pytest.raises(errors, match="(norm|sqrt): the"):
        host(transform(lambda x: base.exp(-(f(x) ** 2)))(to(library, np.zeros(2))))


def test_strict_ignores_a_derivative_that_is_not_asked_for():
    with rules.debug(strict=True):
        assert gradient("autograd", base.pow, np.array(-2.0), np.array(2.0)) == -4


def value_and_pullback(call, inputs):
    def f(*free):
        given = dict(zip(call.free, free))
        ys = call.call([given.get(i, x) for i, x in enumerate(inputs)])
        return (
            sum(abs(y).sum() for y in ys if rules.backends.kind(y) in "fc") + 0 * free[0].sum().real
        )

    return f, [inputs[i] for i in call.free]


@pytest.mark.parametrize("f", SAMPLES, ids=name_of)
def test_strict_passes_ordinary_input(f):
    row = SAMPLES[f][0]
    call = Flat(row, "float64" if "f" in row.kinds else "complex128")
    loss, free = value_and_pullback(call, [to("torch", x) for x in call.points])
    with rules.debug(strict=True):
        bars = torch.autograd.grad(
            loss(*[x.requires_grad_() for x in free]), free, allow_unused=True
        )
    assert all(bar is None or bar.isfinite().all() for bar in bars)

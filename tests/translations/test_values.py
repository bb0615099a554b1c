"""A translation's value is the library's own, and its rules are those of that value."""

import builtins
import cmath
import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.fft
import scipy.special
import torch

import rules
from rules import NoTangent
from rules.core.dispatch.tables import lookup
from rules.core.values.trees import map_leaves
from rules.testing import check_rule
from rules.translations.numpy_like import FFT, FUNCTIONS
from rules.translations.scipy_like import SPECIAL
from tests.support.libraries import host, to
from tests.support.samples import SAMPLES
from tests.support.samples.table import CUBE, ROW, X

X, ROW, CUBE = X.real, ROW.real, CUBE.real
INDICES = np.array([[2, 0, 2], [1, 1, 0]])

CALLS = {
    "angle": [(X + 1j, True)],
    "round": [(X,), (X, 1), (40 * X, -1)],
    **{name: [(X,)] for name in ("fabs", "rint", "unstack")},
    "nan_to_num": [(X, True, 1.0)],
    "polyval": [(ROW, X)],
    "clip": [(X, -0.5, ROW + 3), (X, None, 0.1)],
    "full": [((2, 3), ROW)],
    "full_like": [(X, 1.5)],
    **{name: [(X,), (CUBE, (0, -1), None, None, True)] for name in ("sum", "prod", "mean")},
    **{name: [(X,), (X, 1, None, None, 1, True)] for name in ("var", "std")},
    **{name: [(X,), (X, 0, None, True)] for name in ("max", "min")},
    **{name: [(X,), (X, 0)] for name in ("median", "cumsum", "cumprod", "flip")},
    "diff": [(X,), (CUBE, 2, 1)],
    "sort": [(X,), (X, None)],
    "partition": [(X, 1)],
    "reshape": [(X, (3, -1))],
    "ravel": [(X,)],
    "squeeze": [(X[None, :, None],), (X[None], 0)],
    "expand_dims": [(X, 1), (X, (0, -1))],
    "transpose": [(CUBE,), (CUBE, (1, 2, 0))],
    "swapaxes": [(CUBE, 0, -1)],
    "moveaxis": [(CUBE, 0, -1)],
    "broadcast_to": [(ROW, (2, 3))],
    "concatenate": [([X, 2 * X],), ((X, ROW), None)],
    "stack": [([X, 2 * X], 1)],
    "roll": [(X, 1), (X, (1, 2), (0, 1))],
    "repeat": [(X, 2), (X, 2, 0)],
    "tile": [(X, 2), (ROW, (2, 2))],
    "tril": [(X,), (X, 1)],
    "triu": [(X, -1)],
    "take": [(X, INDICES), (X, INDICES, 1)],
    "take_along_axis": [(X, INDICES, 1)],
}


def calls(name, translation):
    """A translation that is just one of our functions borrows its first sample."""
    if translation in SAMPLES:
        row = SAMPLES[translation][0]
        return [(row.arguments("float64" if "f" in row.kinds else "complex128"), row.kwargs)]
    return [(args, {}) for args in CALLS[name]]


def check(f, args, kwargs, library):
    """The checker compares the rule's primal and derivatives with `f` itself."""
    args = map_leaves(lambda x: to(library, x), args, lambda x: isinstance(x, np.ndarray))
    check_rule(f, *args, kwargs=kwargs)


NUMPY_LIKE = {names.split()[0]: translation for names, translation in FUNCTIONS.items()}


@pytest.mark.parametrize("name", [*NUMPY_LIKE, "clip", "full"])
def test_numpy(name):
    for args, kwargs in calls(name, NUMPY_LIKE.get(name)):
        check(getattr(np, name), args, kwargs, "numpy")


@pytest.mark.parametrize("name", CALLS)
def test_jax_values(name):
    """The translations are NumPy's, whose derivatives are checked above."""
    f = getattr(jnp, name)
    for args in CALLS[name]:
        args = map_leaves(jnp.asarray, args, lambda x: isinstance(x, np.ndarray))
        y, expected = rules.rrule(f, *args)[0], f(*args)
        if name == "unstack":
            y, expected = y[-1], expected[-1]
        assert isinstance(y, jax.Array) and y.dtype == expected.dtype
        if name == "partition":
            y, expected = y[:, 1], expected[:, 1]
        np.testing.assert_allclose(y, expected, rtol=1e-13)


@pytest.mark.parametrize("name", [*SPECIAL, "erfcx", "log_expit", "softplus", "exprel", "sindg"])
def test_scipy_special(name):
    f = getattr(scipy.special, name)
    translation = lookup(f).body
    for args, kwargs in (
        calls(name, translation) if translation in SAMPLES else [((X,), {}), ((X, 1), {})]
    ):
        check(f, args, kwargs, "numpy")


@pytest.mark.parametrize("module", [np.fft, scipy.fft], ids=["numpy", "scipy"])
@pytest.mark.parametrize("name", FFT)
def test_fft(module, name):
    f = getattr(module, name)
    check_rule(f, CUBE)
    if "shift" not in name:
        check_rule(f, CUBE, *(((4, 3), (0, 2)) if name[-1] in "2n" else (5, 1)), "ortho")


@pytest.mark.parametrize("name", ["sigmoid", "log_sigmoid", "softplus", "softmax", "log_softmax"])
def test_jax_nn(name):
    check(getattr(jax.nn, name), (X,), {}, "jax")


def test_python_functions():
    modules = {math: 0.4, cmath: -0.4 + 0.2j, operator: 0.4, builtins: 0.4}
    functions = [(f, x) for m, x in modules.items() for f in vars(m).values() if callable(f)]
    tables = [(f, x, lookup(f)) for f, x in functions if getattr(lookup(f), "body", None)]
    assert len(tables) > 50
    for f, x, table in tables:
        special = {operator.getitem: (X, (1, ...)), sum: ([1.0, 2.0],), math.ldexp: (0.4, 3)}
        special[operator.matmul] = (X, ROW)
        args = (1.4 if f is math.acosh else x, 3.0)[: table.parameters.required]
        check_rule(f, *special.get(f, args))
    check_rule(math.log, 3.0, 1.7)


def test_each_library_keeps_its_own_correction():
    x = np.array([1.0, 2.0, 6.0])
    for f, library, count in ((np.var, "numpy", 3), (jnp.var, "jax", 3), (torch.var, "torch", 2)):
        y, pullback = rules.rrule(f, to(library, x))
        assert host(y) == pytest.approx(14 / count)
        np.testing.assert_allclose(host(pullback(1.0)[1]), 2 * (x - 3) / count)
    assert rules.rrule(np.var, x, ddof=1)[0] == pytest.approx(7)
    assert rules.rrule(torch.sum, torch.tensor(X), dim=1, keepdim=True)[0].shape == (2, 1)


@pytest.mark.parametrize(
    ("f", "args", "kwargs"),
    [
        (np.sin, (X, X.copy()), {}),
        (np.sin, (X,), {"where": X > 0}),
        (np.var, (X,), {"mean": 1.0}),
        (np.sum, (X,), {"out": np.zeros(())}),
        (np.pad, (X, 1), {"mode": "empty"}),
        (np.reshape, (X, (6,)), {"order": "A"}),
        (scipy.special.expit, (X,), {"where": X > 0}),
        (jnp.prod, (jnp.ones(2),), {"promote_integers": False}),
        (torch.sin, (torch.ones(2),), {"out": torch.ones(2)}),
        (torch.var, (torch.ones(2),), {"out": torch.ones(())}),
    ],
    ids=lambda v: getattr(v, "__name__", ""),
)
def test_an_option_that_is_not_covered_raises(f, args, kwargs):
    with pytest.raises((rules.NoRuleError, NotImplementedError), match=f"{f.__name__}.*no rule"):
        rules.rrule(f, *args, **kwargs)


def test_comparisons_and_the_like_are_not_differentiable(library):
    module, x = {"numpy": np, "torch": torch, "jax": jnp}[library], to(library, X)
    for name, count in {"less": 2, "equal": 2, "argmax": 1, "argsort": 1, "ones_like": 1}.items():
        f, args = getattr(module, name), (x, -x)[:count]
        y, pullback = rules.rrule(f, *args)
        np.testing.assert_array_equal(host(y), host(f(*args)))
        assert all(isinstance(bar, NoTangent | rules.ZeroTangent) for bar in pullback(y))
        assert rules.frule((NoTangent(), *args), f, *args)[1] == NoTangent()

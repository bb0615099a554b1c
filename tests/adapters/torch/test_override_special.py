"""Under `override`, no function of `torch.special` silently detaches its result."""

import inspect

import numpy as np
import pytest
import torch
from mpmath import mp
from numpy.testing import assert_allclose

from adapters.torch import override
from rules.translations.torch_detached import DETACHED

FUNCTIONS = {
    "airy_ai": mp.airyai,
    "bessel_j0": mp.j0,
    "bessel_j1": mp.j1,
    "bessel_y0": lambda x: mp.bessely(0, x),
    "bessel_y1": lambda x: mp.bessely(1, x),
    "modified_bessel_i0": lambda x: mp.besseli(0, x),
    "modified_bessel_i1": lambda x: mp.besseli(1, x),
    "modified_bessel_k0": lambda x: mp.besselk(0, x),
    "modified_bessel_k1": lambda x: mp.besselk(1, x),
    "scaled_modified_bessel_k0": lambda x: mp.besselk(0, x) * mp.exp(x),
    "scaled_modified_bessel_k1": lambda x: mp.besselk(1, x) * mp.exp(x),
    "spherical_bessel_j0": mp.sinc,
}
POLYNOMIALS = [name for name in DETACHED if "polynomial" in name]


def with_two_derivatives(f, x):
    x = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    with override():
        y = f(x)
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    assert torch.equal(y, f(x))
    return slope.numpy(force=True), torch.autograd.grad(slope.sum(), x)[0].numpy(force=True)


def test_every_function_that_torch_detaches_is_translated():
    x, detached = torch.full((2,), 0.75, requires_grad=True), set()
    others = {"polygamma": (1, x), "multigammaln": (x, 1)}
    others |= dict.fromkeys(["softmax", "log_softmax", "logsumexp"], (x, 0))
    others |= dict.fromkeys(["gammainc", "gammaincc", "xlogy", "xlog1py", "zeta"], (x, x))
    for name, f in inspect.getmembers(torch.special, inspect.isbuiltin):
        args = (x, 2) if "polynomial" in name else others.get(name, (x,))
        if not name.startswith("_") and not f(*args).requires_grad:
            detached.add(name)
    assert detached <= {*DETACHED} == {*FUNCTIONS, *POLYNOMIALS}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function(name):
    x = [0.7, 6.0] + [0.0, -3.0] * ("_y" not in name and "_k" not in name)
    want = [[float(mp.diff(FUNCTIONS[name], z, n)) for z in x] for n in (1, 2)]
    assert_allclose(with_two_derivatives(getattr(torch.special, name), x), want, 1e-12, 1e-16)


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_a_polynomial(name):
    """The truth is the polynomial through torch's own values."""
    f, x = getattr(torch.special, name), [-1.0, -0.3, 0.0, 1e-7, 0.5, 1.0, 1.2]
    degrees = torch.tensor([-1, 0, 1, 2, 3.7, 10])
    got = with_two_derivatives(lambda x: f(x, degrees[:, None]), [x] * len(degrees))
    for i, n in enumerate(degrees.tolist()):
        p = np.polynomial.Chebyshev.interpolate(
            lambda x, n=n: f(torch.tensor(x), n).numpy(force=True), max(int(n), 0), [-1, 1.2]
        )
        for m in 1, 2:
            want = p.deriv(m)(np.array(x))
            assert_allclose(got[m - 1][i], want, 0, 1e-11 * abs(want).max())


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("keyword", ["input", "x"])
def test_keywords_and_transforms(keyword):
    def f(x):
        j0 = torch.special.bessel_j0(**{keyword: x})
        return j0 + torch.special.legendre_polynomial_p(x=x, n=2)

    with override():
        curvatures = torch.func.vmap(torch.func.hessian(f))(torch.zeros(2))
    assert curvatures.tolist() == [2.5, 2.5] and curvatures.dtype is torch.float32


def test_compiled():
    def f(x):
        return torch.special.bessel_j1(x) + torch.special.chebyshev_polynomial_t(x, 3)

    x = torch.zeros(2, requires_grad=True)
    with override():
        y = torch.compile(f, backend="aot_eager", fullgraph=True)(x)
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [-2.5, -2.5]

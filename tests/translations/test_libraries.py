"""Each translation for Python, NumPy, SciPy and JAX beside its library, over dtypes and options.

Where the library gives a result, ours gives the same or raises. On real arrays of single or
double precision it may raise only for a call that is marked `Refused`.
"""

import contextlib
import itertools
import pkgutil
import re
import warnings
from collections import defaultdict

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rules
from adapters.jax import wrap
from rules.core.dispatch.tables import is_ours, lookup
from tests.support.calls import CALLS, Operand, Refused, operand
from tests.support.numpy_calls import NUMPY_CALLS

# The dtype of the first operand, and that of the others. A type stands for a Python number.
SAME = "float64 float32 float16 complex128 complex64 int64 int32 int8 uint8 bool"
DTYPES = [(dtype, dtype) for dtype in (*SAME.split(), float, int, complex)] + [
    ("float32", "float64"),
    ("float64", "float16"),
    ("float32", "complex64"),
    ("int32", "float32"),
    ("float32", "int8"),
    ("bool", "float32"),
    ("float32", float),
    ("float32", complex),
    ("int8", float),
    ("float16", int),
    (float, "float32"),
    (int, float),
]
TRACED = [(dtype, dtype) for dtype in ("bfloat16", "complex64", "int64", "bool")]
TRACED += [("float32", "float64"), ("float16", float)]
"""JAX is slow to compile, so in these only the shapes and dtypes of a first call are compared."""

REFUSALS = (NotImplementedError, TypeError, ValueError, IndexError)
WIDEN_SINGLES = """det logm norm solve_continuous_are solve_discrete_are solve_discrete_lyapunov
polygamma multigammaln lambertw wofz yn kn spherical_jn spherical_yn spherical_in spherical_kn"""
"""SciPy's functions that may return double precision for single."""
WIDEN_FOR_NUMBERS = "polyval dot inner vdot outer block einsum clip"
"""NumPy's functions that make a double-precision array of a Python number."""
NO_ANSWER = {
    # Tied or singular.
    "bool": ("eig", "eigh", "eigsh", "svd", "logm", "solve_discrete_lyapunov"),
    "uint8": ("softmax", "log_softmax"),  # SciPy's x - max(x) wraps around.
}
BY_DIFFERENCES = "betainc cho_factor cholesky eigh eigvalsh pinv polar solve"
"""JAX's gradient is missing, or is not that of its value if it reads a triangle or truncates."""
DYNAMIC = ("argwhere", "nonzero")


def collect():
    names, calls = {}, defaultdict(dict)
    for module, table in [*CALLS.items(), *NUMPY_CALLS]:
        for name, listed in ((name, v) for group, v in table.items() for name in group.split()):
            f = getattr(pkgutil.resolve_name(module), name, None)
            if f and lookup(f):
                names.setdefault(f, f"{module}.{name}")
                calls[f].update({id(call): call for call in listed})
    return {name: (f, list(calls[f].values())) for f, name in names.items()}


TRANSLATED = collect()


def test_every_translation_has_a_call():
    called = {f for f, _ in TRANSLATED.values()}
    prefixes = ("math.", "cmath.", "operator.", "builtins.", "np.", "scipy.", "jnp.", "jax.")
    names = [lookup(f).name for f in rules.registered() if not is_ours(f) and f not in called]
    assert [name for name in names if name.startswith(prefixes)] == []


class Case:
    """One call of one function, with operands of given dtypes."""

    def __init__(self, name, call, dtypes):
        self.library, *_, self.name = name.split(".")
        self.call, self.dtypes = call, dtypes
        self.args, self.kwargs = (call[:-1], call[-1]) if type(call[-1]) is dict else (call[:], {})
        self.places = [x for x in jax.tree.leaves(self.args) if type(x) is Operand]

    def operands(self):
        return [x.of(self.dtypes[i > 0]) for i, x in enumerate(self.places)]

    def bind(self, f):
        """`f` as a function of the operands alone."""

        def bound(*operands):
            given = iter(operands)
            args = jax.tree.map(lambda x: next(given) if type(x) is Operand else x, self.args)
            return f(*args, **self.kwargs)

        return bound

    def is_void(self):
        if len(self.places) < 2 and self.dtypes[0] != self.dtypes[1]:
            return True
        if self.name in NO_ANSWER.get(self.dtypes[0], ()):
            return True
        numbers = [x for i, x in enumerate(self.places) if isinstance(self.dtypes[i > 0], type)]
        return any(not x.entries.size for x in numbers)

    def has_own_precision(self):
        """Where the conventions say that we choose the precision otherwise than the library."""
        dtypes, name = set(self.dtypes), self.name
        if dtypes & {"int8", "uint8", "bool"} or (self.library == "jax" and "int32" in dtypes):
            return True
        numbers = dtypes & {float, int, complex}
        if self.library == "scipy":
            return (
                numbers
                or "float16" in dtypes
                or name in WIDEN_SINGLES.split()
                or (name.startswith("xlog") and len(dtypes) > 1)
            )
        return self.library == "numpy" and (
            name == "polyval"
            or (numbers and name in WIDEN_FOR_NUMBERS.split())
            or (name == "ldexp" and int in dtypes)
            or (name[:5] == "irfft" and "float16" in dtypes)
        )

    def structure(self, y):
        if isinstance(y, tuple | list):
            return isinstance(y, list), getattr(y, "_fields", None), [*map(self.structure, y)]
        dtype = np.dtype(getattr(y, "dtype", type(y)))
        if self.has_own_precision() and jnp.issubdtype(dtype, jnp.inexact):
            return np.shape(y), "complex" if dtype.kind == "c" else "real"
        if "bool" in self.dtypes and dtype.kind in "biu":
            return np.shape(y), "whole"
        return np.shape(y), dtype.name

    def specified(self, y):
        """Less what the library leaves open: phases, an unused triangle, and some orders."""
        if self.name in ("eig", "eigh", "eigsh", "svd") and isinstance(y, tuple):
            return [part if i == (self.name == "svd") else abs(part) for i, part in enumerate(y)]
        if self.name in ("einsum_path", "min_scalar_type"):
            return [*str(y).encode()]
        if self.name == "cho_factor":
            return y[0] * (np.tri(3, dtype=bool) if y[1] else np.tri(3, dtype=bool).T)
        if self.name == "partition":
            _, kth, axis = (*self.args, -1)[:3]
            return y.take(kth, axis), y.sum(axis)
        return y

    def results(self, f, ours, operands):
        """Ours and the library's, of one structure. None if either raises, and may."""
        try:
            with warnings.catch_warnings(action="always", record=True) as theirs:
                expected = self.bind(f)(*operands())
        except Exception:
            return None
        try:
            with warnings.catch_warnings():
                for warning in theirs:  # Ours may give the library's own warnings.
                    warnings.filterwarnings("ignore", re.escape(str(warning.message)))
                y = self.bind(ours)(*operands())
        except REFUSALS:
            if type(self.call) is Refused or not set(self.dtypes) <= {"float32", "float64"}:
                return None
            raise
        assert self.structure(y) == self.structure(expected)
        return self.specified(y), self.specified(expected)

    def loss(self, f, operands):
        parts = jax.tree.leaves(self.specified(self.bind(f)(*operands)))
        ys = [z for z in parts if jnp.issubdtype(jnp.result_type(z), jnp.inexact)]
        return sum(jnp.multiply(y, operand(*y.shape).of(y.dtype.name)).real.sum() for y in ys) + 0.0

    def gradient(self, f, operands):
        return jax.grad(self.loss, 1)(f, operands)

    def slopes(self, f, operands):
        """Ours along one direction, and that of JAX's values, by differences of fourth order."""
        moves, h = [x * operand(*x.shape, seed=5).of("float64") for x in operands], 2e-4
        ts = h * jnp.array([-2, -1, 1, 2])
        ys = jax.vmap(lambda t: self.loss(f, [x + t * d for x, d in zip(operands, moves)]))(ts)
        ours = sum(map(jnp.vdot, self.gradient(wrap(f), operands), moves))
        return ours, ys @ jnp.array([1, -8, 8, -1]) / (12 * h)

    def gradients(self, f, operands):
        """Ours and JAX's, if it has one."""
        if self.name in BY_DIFFERENCES.split():
            return self.slopes(f, operands)
        try:
            expected = self.gradient(f, operands)
        except NotImplementedError:
            return None
        return self.gradient(wrap(f), operands), expected

    @contextlib.contextmanager
    def named(self, number):
        try:
            yield
        except Exception as error:
            error.add_note(f"in call {number} of {self.name}, with operands of {self.dtypes}")
            raise


def coarsest(*trees):
    dtypes = [getattr(x, "dtype", float) for x in jax.tree.leaves(trees)]
    return max(float(jnp.finfo(d).eps) for d in [*dtypes, float] if jnp.issubdtype(d, jnp.inexact))


def assert_close(found, expected, eps):
    tolerance = eps * (4 if eps > 1e-4 else 100)
    for a, b in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        if np.asarray(b).dtype.kind in "biu":
            np.testing.assert_array_equal(a, b)
        else:
            with np.errstate(over="ignore"):  # SciPy's result may be wider than ours.
                a, b = np.asarray(a, complex), np.asarray(b, np.asarray(a).dtype).astype(complex)
            size = np.max(abs(b), where=np.isfinite(b), initial=0.1)
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * size)


def primal(f):
    return lambda *args, **kwargs: rules.rrule(f, *args, **kwargs)[0]


@pytest.mark.parametrize("name", [name for name in TRANSLATED if not name.startswith("jax")])
def test_python_numpy_and_scipy(name):
    (f, calls), compared = TRANSLATED[name], 0
    for (number, call), dtypes in itertools.product(enumerate(calls), DTYPES):
        case = Case(name, call, dtypes)
        with case.named(number):
            if not case.is_void() and (results := case.results(f, primal(f), case.operands)):
                in_single = case.library == "scipy" and dtypes[0] in ("int8", "uint8", "bool")
                eps = coarsest(case.operands(), results, np.float32(0) if in_single else 0.0)
                assert_close(*results, eps)
                compared += 1
    assert compared


@pytest.mark.sweep(one_in=4)
@pytest.mark.parametrize("name", [name for name in TRANSLATED if name.startswith("jax")])
def test_jax(name):
    """Values, gradients and types. A function's calls are compiled together, to save time."""
    f, calls = TRANSLATED[name]
    cases = [(i, Case(name, call, ("float64",) * 2)) for i, call in enumerate(calls)]
    has_gradient = lookup(f).body is not None
    ours = wrap(f) if has_gradient else primal(f)

    def run(operands):
        found = []
        for (number, case), given in zip(cases, operands):
            with case.named(number):
                results = case.results(f, ours, given.copy)
                gradients = case.gradients(f, given) if results and has_gradient else None
                found.append((results, gradients))
        return found

    compiled = run if name.endswith(DYNAMIC) else jax.jit(run)
    found = compiled([case.operands() for _, case in cases])
    assert any(results for results, _ in found)
    for (number, case), (results, gradients) in zip(cases, found):
        with case.named(number):
            if results:
                assert_close(*results, coarsest(results))
            if gradients and all(np.isfinite(x).all() for x in jax.tree.leaves(gradients[1])):
                assert_close(*gradients, max(coarsest(results), 1e-12))
    for dtypes in TRACED if has_gradient else ():
        case = Case(name, calls[0], dtypes)
        with case.named(0):
            if not case.is_void():
                jax.eval_shape(lambda xs, c=case: c.results(f, ours, xs.copy), case.operands())


@pytest.mark.parametrize("dtype", ["float16", "int8", "uint8", "bool"])
@pytest.mark.parametrize("f", [jnp.take, jnp.take_along_axis])
def test_what_jax_reads_out_of_range(f, dtype):
    x, indices = jnp.zeros(3, dtype), np.array([-4, -3, 2, 3])
    np.testing.assert_array_equal(wrap(f)(x, indices, 0), f(x, indices, 0), strict=True)


@pytest.mark.parametrize("f", [jnp.take, jnp.take_along_axis])
def test_the_nan_that_jax_reads_out_of_range_stays_out_of_the_gradient(f):
    x = jnp.array([1.0, 2.0, 3.0])
    x_bar = jax.grad(lambda x: (wrap(f)(x, jnp.array([1, 3, -4]), 0) ** 2).sum())(x)
    assert x_bar.tolist() == [0, 4, 0]
    with jax.debug_nans(True):
        assert wrap(f)(x, jnp.array([1]), 0) == 2


def test_jnp_full_gives_a_python_number_its_cotangent():
    y, pullback = rules.rrule(jnp.full, (3,), 2.0)
    assert isinstance(y, jax.Array) and pullback(jnp.ones(3))[2] == 3

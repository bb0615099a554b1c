"""Native kernels and rules take over from the host's, and any method may decline."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import rules
from rules import Array, JaxArray, NoTangent, Numeric, TorchArray

X = np.array([0.5, 2.0])
Native = JaxArray | TorchArray


def scaled_cube(host=True, default=("rrule", "frule"), native=(), declines=()):
    """`a * x**3` with the methods that are named, and the set of those that have run."""
    ran = set()

    def methods(tag, hint):
        def serves(name):
            if tag == "native" and name in declines:
                return False
            ran.add(f"{tag} {name}")
            return True

        def kernel(x: hint, a: hint):
            assert tag != "native" or isinstance(a, Native)
            return a * x**3 if serves("kernel") else NotImplemented

        def rrule(x: hint, a: hint):
            if not serves("rrule"):
                return NotImplemented
            return f(x, a), lambda y_bar: (NoTangent(), 3 * a * x * x * y_bar, x**3 * y_bar)

        def frule(dots, x: hint, a: hint):
            if not serves("frule"):
                return NotImplemented
            return f(x, a), 3 * a * x * x * dots[1] + x**3 * dots[2]

        return {"kernel": kernel, "rrule": rrule, "frule": frule}

    defaults, natives = methods("default", Numeric), methods("native", Native)
    f = rules.primitive(defaults["kernel"], host=host)
    for written, names in (defaults, default), (natives, native):
        for name in names:
            (f.register if name == "kernel" else getattr(rules, name).register(f))(written[name])
    return f, ran


def slopes(f, library):
    """The value and the slope by both modes, and the second derivative by one on the other."""
    if library == "jax":
        x, grad, jvp = jnp.asarray(X), jax.grad, jax.jvp
    else:
        x, grad, jvp = torch.tensor(X), torch.func.grad, torch.func.jvp

    def g(x):
        return f(x, x[0] * 0 + 2)

    slope = grad(lambda x: g(x).sum())
    return [g(x), slope(x), jvp(g, (x,), (x * 0 + 1,))[1], jvp(slope, (x,), (x * 0 + 1,))[1]]


EXPECTED = [2 * X**3, 6 * X**2, 6 * X**2, 12 * X]
ALL = ("kernel", "rrule", "frule")
CASES = [
    # The default rules, the native methods, those that decline, and what runs besides kernels.
    (ALL[1:], ALL, (), {"native rrule", "native frule"}),
    (ALL[1:], ALL, ALL, {"default rrule", "default frule"}),
    (ALL[1:], ALL, ALL[1:], {"default rrule", "default frule"}),
    (ALL[1:], ["kernel"], ALL, {"default rrule", "default frule"}),
    (ALL[1:], ["rrule"], (), {"native rrule", "default frule"}),
    (ALL[1:], ["frule"], (), {"default rrule", "native frule"}),
    (["rrule"], ALL[:2], (), {"native rrule"}),
    (["rrule"], ALL, ALL, {"default rrule"}),
    (["frule"], ALL, ALL, {"default frule"}),
    ((), ALL, ["frule"], {"native rrule"}),
    ((), ["kernel"], (), set()),
]


@pytest.mark.sweep(one_in=8)
@pytest.mark.parametrize("library", ["jax", "torch"])
@pytest.mark.parametrize("host", [True, False])
@pytest.mark.parametrize(
    "default, native, declines, expected", CASES, ids=lambda x: "+".join(sorted(x))
)
def test_the_most_specific_method_that_serves_runs(
    library, host, default, native, declines, expected
):
    if not (host or default) and declines:
        native = ALL[1:]  # Otherwise the framework would differentiate the kernel.
    f, ran = scaled_cube(host, default, native, declines)
    np.testing.assert_allclose([np.asarray(y) for y in slopes(f, library)], EXPECTED, rtol=1e-6)
    if native == ["frule"]:
        ran.discard("default frule")  # It may differentiate the default rrule's value.
    assert {name for name in ran if "kernel" not in name} == expected
    if "kernel" in native and "kernel" not in declines and "default" not in str(expected):
        assert "default kernel" not in ran


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize("a", [2.0, 2, np.float64(2), np.array([2.0, 2.0])], ids=repr)
def test_numbers_and_numpy_arrays_become_the_librarys(a):
    f, ran = scaled_cube(native=ALL)
    program = jax.jit(jax.vmap(jax.value_and_grad(lambda x: f(x, a=a).sum())))
    assert "callback" not in program.lower(X[None]).as_text()
    np.testing.assert_allclose(program(X[None])[1], [6 * X**2])
    x = torch.tensor(X, requires_grad=True)
    np.testing.assert_allclose(torch.autograd.grad(f(x, a).sum(), x)[0], 6 * X**2)
    assert ran == {"native kernel", "native rrule"}


def test_a_number_in_a_container_is_converted():
    f = rules.primitive(lambda xs: xs[0] * xs[1] ** xs[2], host=True)

    @f.register
    def _(xs: tuple[JaxArray, JaxArray, int]):
        return xs[0] * xs[1].real ** xs[2]

    program = jax.jit(lambda x: f((x, 2.0, 3)))
    assert program(1.0) == 8 and "callback" not in program.lower(1.0).as_text()


def test_after_a_decline_the_hosts_pullback_runs_once_for_all_arguments():
    f, runs = scaled_cube(default=(), native=ALL, declines=ALL)[0], []

    @rules.rrule.register(f)
    def _(x: Array, a: Array):
        def pullback(y_bar):
            runs.append(y_bar)
            return NoTangent(), 3 * a * x * x * y_bar, x**3 * y_bar

        return f(x, a), pullback

    x, a = (torch.tensor(v, requires_grad=True) for v in (2.0, 1.0))
    assert torch.autograd.grad(f(x, a), (x, a)) == (12, 8)
    assert torch.func.grad(f, (0, 1))(x.detach(), a.detach()) == (12, 8)
    assert jax.grad(f, (0, 1))(2.0, 1.0) == jax.grad(jax.jit(f), (0, 1))(2.0, 1.0) == (12, 8)
    assert len(runs) == 4


@pytest.mark.parametrize("host", [True, False])
def test_methods_may_build_a_dict_in_different_orders(host):
    def like(x):
        return {"a": x, "b": rules.Like(1, float)}

    options = {"host": True, "result_like": like} if host else {}
    f = rules.primitive(lambda x: {"a": 2 * x, "b": 3 * x[None]}, **options)

    @rules.rrule.register(f)
    def _(x: Array if host else Native):
        return {"a": 2 * x, "b": 3 * x[None]}, lambda v: (NoTangent(), 2 * v["a"] + 3 * v["b"])

    @f.register
    def _(x: Native):
        return {"b": 3 * x[None], "a": 2 * x}

    def g(x):
        return f(x)["a"] ** 2

    one = torch.tensor(1.0)
    assert jax.value_and_grad(jax.jit(g))(1.0) == jax.jvp(g, [1.0], [1.0]) == (4, 8)
    assert torch.func.jvp(g, (one,), (one,)) == (4, 8) and torch.func.grad(g)(one) == 8


def test_a_native_kernel_is_differentiated_by_the_hosts_rule():
    f, _ = scaled_cube()

    @f.register
    def _(x: TorchArray, a):
        return torch.from_numpy(a * x.detach().numpy() ** 3)

    x = torch.tensor(X, requires_grad=True)
    np.testing.assert_allclose(torch.autograd.grad(f(x, 2.0).sum(), x)[0], 6 * X**2)


def test_an_opaque_pullback_leaves_forward_mode_to_the_host():
    def opaque(x: JaxArray, a):
        def pullback(y_bar):
            return NoTangent(), jax.pure_callback(np.multiply, x, 3 * a * x * x, y_bar), NoTangent()

        return a * x**3, pullback

    f, g = scaled_cube()[0], scaled_cube(default=())[0]
    rules.rrule.register(f)(opaque)
    rules.rrule.register(g)(opaque)
    np.testing.assert_allclose(jax.jvp(lambda x: f(x, 2.0), [X], [X])[1], 6 * X**3)
    with pytest.raises(rules.NoRuleError, match="no frule"):
        jax.jvp(lambda x: g(x, 2.0), [X], [X])


def test_an_opaque_pullback_in_torch_is_not_transposed_to_zero():
    f, _ = scaled_cube(default=["rrule"])

    @rules.rrule.register(f)
    def _(x: TorchArray, a):
        return a * x**3, lambda y_bar: (NoTangent(), 3 * a * x * x * y_bar.detach(), NoTangent())

    with pytest.raises(rules.NoRuleError, match="no frule"):
        torch.func.jvp(lambda x: f(x, 2.0), (torch.tensor(X),), (torch.tensor(X),))


@pytest.mark.parametrize("host", [True, False])
def test_no_rule_is_left(host):
    f, _ = scaled_cube(host, (), ALL, ALL)
    for library in "jax", "torch":
        with pytest.raises(rules.NoRuleError, match="returned NotImplemented"):
            slopes(f, library)


def test_registering_after_use_and_on_one_library():
    f, ran = scaled_cube()
    x = torch.tensor(X, requires_grad=True)
    compiled = torch.compile(lambda x: f(x, 2.0).sum(), backend="aot_eager", fullgraph=True)
    compiled(x).backward()

    @rules.rrule.register(f)
    def _(x: TorchArray, a: Numeric):
        ran.add("torch")
        return a * x**3, lambda y_bar: (NoTangent(), 3 * a * x * x * y_bar, NoTangent())

    np.testing.assert_allclose(jax.grad(f)(2.0, 2.0), 24)
    np.testing.assert_allclose(rules.rrule(f, X, 2.0)[1](X)[1], 6 * X**3)
    assert "torch" not in ran and "kernel(TorchArray, Numeric)" in rules.registered()[f]["rrule"]
    for g in lambda x: f(x, 2.0).sum(), compiled:
        ran.clear()
        np.testing.assert_allclose(torch.autograd.grad(g(x), x)[0], 6 * X**2)
        assert "torch" in ran and "default rrule" not in ran


def test_a_rule_for_a_built_in_composite_may_decline():
    f = rules.authoring.composite(lambda x: x * x)

    @rules.rrule.register(f)
    def _(x: Array):
        return NotImplemented

    assert rules.rrule(f, np.array(3.0))[1](1.0)[1] == 6 == jax.grad(f)(3.0)


@pytest.mark.parametrize("serves", [True, False])
def test_a_sparse_tensor_reaches_either_rule_in_its_own_form(serves):
    f = rules.primitive(lambda A, x: A @ x, host=True, result_like=lambda A, x: x)

    @rules.rrule.register(f)
    def _(A, x: Array):
        assert not serves and A.format == "coo"
        return A @ x, lambda y_bar: (NoTangent(), NoTangent(), A.T @ y_bar)

    @rules.rrule.register(f)
    def _(A: TorchArray, x: TorchArray):
        if not serves:
            return NotImplemented
        return A @ x, lambda y_bar: (NoTangent(), NoTangent(), A.T @ y_bar)

    A, x = torch.tensor([[1.0, 2], [0, 3]]).to_sparse(), torch.ones(2, requires_grad=True)
    assert torch.autograd.grad(f(A, x).sum(), x)[0].tolist() == [1, 5]


@pytest.mark.parametrize("native", [["kernel"], ALL])
def test_opting_out_on_one_library(native):
    f, ran = scaled_cube(native=native)
    x = torch.tensor(X, requires_grad=True)
    rules.opt_out(f, JaxArray)
    np.testing.assert_allclose(slopes(f, "jax"), EXPECTED, rtol=1e-6)
    assert ran == {"native kernel"} and not rules.has_rrule(f, jnp.ones(2), 2.0)
    assert rules.has_rrule(f, x, 2.0) and rules.has_frule(f, X, 2.0)
    assert rules.has_rrule(f, 2.0, jnp.ones(2))
    rules.opt_out(f, TorchArray)
    np.testing.assert_allclose(torch.autograd.grad(f(x, 2.0).sum(), x)[0], 6 * X**2)
    assert ran == {"native kernel"}

    @rules.rrule.register(f)
    def _(x: TorchArray, a: float):
        return a * x**3, lambda y_bar: (NoTangent(), -y_bar, NoTangent())

    assert torch.autograd.grad(f(x, 2.0).sum(), x)[0].tolist() == [-1, -1]


@pytest.mark.parametrize("hint", [Native, Array])
def test_opting_out_leaves_the_host_without_a_derivative(hint):
    f, _ = scaled_cube()
    rules.opt_out(f, hint)
    x = torch.tensor(X, requires_grad=True)
    assert jax.jit(f)(2.0, 2.0) == 16 and f(x, 2.0).tolist() == [0.25, 16]
    with pytest.raises(ValueError, match="no derivative but by its rules"):
        jax.grad(f)(2.0, 2.0)
    with pytest.raises(rules.NoRuleError, match="cannot differentiate its kernel"):
        (f(x, 2.0) + x).sum().backward()
    for transform in torch.func.jacfwd, torch.func.jacrev:
        with pytest.raises(NotImplementedError):
            transform(f)(x.detach(), 2.0)

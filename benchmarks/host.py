"""Value plus gradient of host rules: our time over that of wrappers written by hand.

`python -m benchmarks.host [torch] [jit] [native] [solve]` prints the rows of those groups, or all.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax.experimental.buffer_callback import buffer_callback

import rules
from benchmarks.timing import interleaved
from examples.coefficient_field import factorize, operators, temperature, truth

SIZE = 100
SOLVE = f"sparse solve on a {SIZE}×{SIZE} grid, as a host rule"
FUNCTION = "a hand-written `autograd.Function`"


def sin_adjoint(x, y_bar):
    return (y_bar * np.cos(x),)


def five(a, b, c, U, V):
    return a * b + c, a[:, None] * U * V


def five_adjoint(a, b, c, U, V, d_bar, W_bar):
    scaled = a[:, None] * W_bar
    return d_bar * b + (W_bar * U * V).sum(1), d_bar * a, d_bar, scaled * V, scaled * U


def five_like(a, b, c, U, V):
    return a, U


_random = np.random.default_rng(0).random
KERNELS = {
    "a NumPy `sin` of 100 entries": (np.sin, sin_adjoint, None, [_random(SIZE)]),
    "five arrays and two results": (
        *(five, five_adjoint, five_like),
        [*_random((3, SIZE)), *_random((2, SIZE, 4))],
    ),
}


def as_host_rule(kernel, adjoint, like):
    @rules.primitive(host=True, result_like=like)
    def f(*xs):
        return kernel(*xs)

    @rules.rrule.register(f)
    def _(*xs):
        def pullback(y_bar):
            return rules.NoTangent(), *adjoint(*xs, *(y_bar if like else [y_bar]))

        return kernel(*xs), pullback

    return f


def as_function(kernel, adjoint, like):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *xs):
            ctx.save_for_backward(*xs)
            y = kernel(*[x.detach().numpy() for x in xs])
            return tuple(map(torch.from_numpy, y)) if like else torch.from_numpy(y)

        @staticmethod
        def backward(ctx, *y_bars):
            bars = adjoint(*[x.detach().numpy() for x in (*ctx.saved_tensors, *y_bars)])
            return tuple(map(torch.from_numpy, bars))

    return Function.apply


def as_custom_vjp(kernel, adjoint, like):
    def callback(f, results, *xs):
        def fill(context, outs, *buffers):
            ys = f(*map(np.asarray, buffers))
            for out, y in zip(outs, ys if type(ys) is tuple else [ys]):
                np.asarray(out)[...] = y

        return buffer_callback(fill, results)(*xs)

    @jax.custom_vjp
    def f(*xs):
        return callback(kernel, like(*xs), *xs) if like else callback(kernel, xs, *xs)[0]

    f.defvjp(
        lambda *xs: (f(*xs), xs),
        lambda xs, y_bar: callback(adjoint, xs, *xs, *(y_bar if like else [y_bar])),
    )
    return f


def _loss(y):
    return y[0].sum() + y[1].sum() if type(y) is tuple else y.sum()


def torch_step(f, arrays):
    xs = [torch.tensor(x, requires_grad=True) for x in arrays]
    return lambda: torch.autograd.grad(_loss(f(*xs)), xs)


def jit_step(f, arrays):
    xs = [*map(jnp.asarray, arrays)]
    both = jax.jit(jax.value_and_grad(lambda xs: _loss(f(*xs))))
    return lambda: jax.block_until_ready(both(xs))[1]


def _row(program, against, ours, theirs, seconds=1.0):
    for a, b in zip(ours(), theirs(), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5)
    mine, other, ratio = interleaved(ours, theirs, seconds)
    return f"| {program} | {against} | {ratio:.2f} | {mine * 1e6:.0f} | {other * 1e6:.0f} |"


def _kernel_rows(where, against, step, by_hand):
    for name, (*parts, arrays) in KERNELS.items():
        ours, theirs = (step(wrapped(*parts), arrays) for wrapped in (as_host_rule, by_hand))
        yield _row(f"{name}, {where}", against, ours, theirs)


def torch_rows():
    return _kernel_rows("eager torch", FUNCTION, torch_step, as_function)


def jit_rows():
    against = "`custom_vjp` round `buffer_callback`"
    return _kernel_rows("under `jit`", against, jit_step, as_custom_vjp)


def native_rows():
    @rules.primitive(host=True)
    def ours(x):
        return np.sin(x)

    @rules.rrule.register(ours)
    def _(x):
        return np.sin(x), lambda y_bar: (rules.NoTangent(), y_bar * np.cos(x))

    @ours.register
    def _(x: rules.JaxArray):
        return jnp.sin(x)

    @rules.rrule.register(ours)
    def _(x: rules.JaxArray):
        return jnp.sin(x), lambda y_bar: (rules.NoTangent(), y_bar * jnp.cos(x))

    theirs = jax.custom_vjp(lambda x: jnp.sin(x))
    theirs.defvjp(lambda x: (jnp.sin(x), x), lambda x, y_bar: (y_bar * jnp.cos(x),))
    x = _random(SIZE)
    text = jax.jit(jax.value_and_grad(lambda x: ours(x).sum())).lower(x).as_text()
    program = f"a registered `JaxArray` rule, with {'a' if 'callback' in text else 'no'} callback"
    yield _row(program, "a hand-written `custom_vjp`", jit_step(ours, [x]), jit_step(theirs, [x]))


class ByHand(torch.autograd.Function):
    @staticmethod
    def forward(ctx, k, f):
        ctx.factors = factorize(k.numpy(force=True))
        u = torch.from_numpy(ctx.factors.solve(f.numpy(force=True)))
        ctx.save_for_backward(u)
        return u

    @staticmethod
    def backward(ctx, u_bar):
        (G, M), u = operators(SIZE), ctx.saved_tensors[0].numpy(force=True)
        v = ctx.factors.solve(u_bar.numpy(), "T")
        k_bar = -(M.T @ ((G @ v) * (G @ u)).sum(1)).reshape(SIZE, SIZE)
        return torch.from_numpy(k_bar), torch.from_numpy(v)


def solve_steps():
    """Ours, and the one written by hand."""
    k = torch.tensor(np.exp(truth(SIZE)), requires_grad=True)
    f = torch.ones(SIZE * SIZE, 1, dtype=k.dtype)

    def step(solve):
        return lambda: torch.autograd.grad((solve(k, f) ** 2).sum(), k)

    return step(temperature), step(ByHand.apply)


def solve_rows():
    yield _row(SOLVE, FUNCTION, *solve_steps(), seconds=4)


GROUPS = {"torch": torch_rows, "jit": jit_rows, "native": native_rows, "solve": solve_rows}

if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    print("| Program | Against | Ratio | Ours, µs | Theirs, µs |\n|---|---|---|---|---|")
    for group in sys.argv[1:] or GROUPS:
        print(*GROUPS[group](), sep="\n")

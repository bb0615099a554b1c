"""A sparse solve as a host rule, beside an `autograd.Function` that keeps its factors."""

import numpy as np
import torch

from benchmarks.timing import interleaved
from examples.coefficient_field import factorize, operators, temperature, truth

SIZE = 100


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


def rows():
    k = torch.tensor(np.exp(truth(SIZE)), requires_grad=True)
    f = torch.ones(SIZE * SIZE, 1, dtype=k.dtype)

    def step(solve):
        return lambda: torch.autograd.grad((solve(k, f) ** 2).sum(), k)[0]

    theirs, ours = step(ByHand.apply), step(temperature)
    np.testing.assert_allclose(ours(), theirs())
    ratio = interleaved(theirs, ours, seconds=4)[-1]
    program = f"sparse solve on a {SIZE}×{SIZE} grid, as a host rule"
    return [f"| {program} | a hand-written `autograd.Function` | {ratio:.2f} |"]


if __name__ == "__main__":
    print(*rows(), sep="\n")

"""What `override()` costs a program of small tensors."""

import functools

import torch

from adapters.torch import override
from benchmarks.timing import interleaved

SIZE, STEPS = 32, 30


def scalings(C, blur):
    K = (-C / blur).exp()
    a = v = torch.full((SIZE,), 1 / SIZE)
    for _ in range(STEPS):
        u = a / (K @ v)
        v = a / (K.T @ u)
    return u[:, None] * K * v


def potentials(C, blur):
    log_a, g = torch.full((SIZE,), 1 / SIZE).log(), torch.zeros(SIZE)
    for _ in range(STEPS):
        f = -blur * torch.logsumexp((g - C) / blur + log_a, 1)
        g = -blur * torch.logsumexp((f[:, None] - C) / blur + log_a[:, None], 0)
    return ((f[:, None] + g - C) / blur).exp()


def _step(plan, blur, x, y):
    C = ((x[:, None] - y) ** 2).sum(-1)
    return torch.autograd.grad((plan(C, blur) * C).sum(), x)


def table():
    x, y = torch.rand(2, SIZE, 2, generator=torch.Generator().manual_seed(0))
    lines = [
        f"| {STEPS} Sinkhorn steps, {SIZE}×{SIZE} | Blur | Under `override()` / native |",
        "|---|---|---|",
    ]
    for plan, blur in (scalings, 0.05), (potentials, 0.05), (potentials, 0.002), (potentials, 1e-4):
        native = functools.partial(_step, plan, blur, x.clone().requires_grad_(), y)
        ratio = interleaved(override()(native), native)[2]
        lines.append(f"| {plan.__name__} | {blur} | {ratio:.1f} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())

"""What `f` reads may change before the backward pass. The gradient is the call's, or raises."""

import numpy as np
import pytest
import torch

import rules


class Step(torch.nn.Module):
    def __init__(self, read):
        super().__init__()
        self.read, self.array, self.number = read, np.full((1, 1), 0.1), 0.1
        self.register_buffer("buffer", torch.tensor(self.array))
        self.frozen = torch.nn.Parameter(torch.tensor(self.array), requires_grad=False)
        self.attribute, self.mask = torch.tensor(self.array), torch.tensor([True])

    def forward(self, x, a):
        return self.read(self, x) + a

    def change(self):
        for x in self.buffer, self.frozen.data, self.attribute, self.array:
            x[...] = 0.5
        self.mask[...], self.number = False, 0.5


READS = {
    "buffer": lambda m, x: m.buffer[0] * x,
    "frozen": lambda m, x: torch.nn.functional.linear(x, m.frozen),
    "attribute": lambda m, x: x @ m.attribute.T,
    "mask": lambda m, x: torch.where(m.mask, 0.1 * x, 0.5 * x),
    "numpy": lambda m, x: torch.from_numpy(m.array) @ x,
    "number": lambda m, x: m.number * x,
    "in place": lambda m, x: (1 * x).mul_(m.buffer[0]),
    "primitive": lambda m, x: rules.linalg.solve(m.buffer, x) / 100,
    "primitive of a view": lambda m, x: rules.linalg.solve(m.buffer.T, x) / 100,
}


@pytest.mark.parametrize("way", ["backward", "create_graph", "func.vjp"])
@pytest.mark.parametrize("start", [1.0, 0.0])
@pytest.mark.parametrize("read", READS)
def test_state_that_changes_after_the_call(read, start, way):
    step, a = Step(READS[read]), torch.full((1,), start, dtype=torch.float64, requires_grad=True)

    def loss(a):
        if start:
            x = rules.fixed_point(step, 0 * a.detach(), a)
        else:
            x = rules.root(lambda x, a: step(x, a) - x, 0 * a.detach(), a)
        return x.sum()

    y, pull = torch.func.vjp(loss, a) if way == "func.vjp" else (loss(a), None)
    step.change()
    try:
        again = way == "create_graph"
        (got,) = pull(torch.ones_like(y)) if pull else torch.autograd.grad(y, a, create_graph=again)
    except RuntimeError as error:
        assert "changed" in str(error) or "modified" in str(error)
        assert way != "backward" or "primitive" in read
    else:
        assert got.item() == pytest.approx(1 / 0.9)

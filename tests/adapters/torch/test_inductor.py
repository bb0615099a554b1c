"""Every real sample under inductor, against eager mode."""

import numpy as np
import pytest
import torch

from rules import fixed_point, root
from rules.core.values.trees import atoms, flatten, rebuild
from rules.linalg import det, eigsh, estimate_logdet, expm_multiply, norm
from tests.support.samples import SAMPLES

ROWS = [
    row
    for f, rows in SAMPLES.items()
    for row in rows[:2]
    if f not in (fixed_point, root, eigsh, estimate_logdet, expm_multiply)
]
ROWS = [row for row in ROWS if "f" in row.kinds]
GROUPS = [ROWS[i : i + 12] for i in range(0, len(ROWS), 12)]


def is_data(x):
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"


def bound(row):
    """A function of the row's floating arrays, and those arrays."""
    points = []
    skeleton = flatten(row.arguments("float64"), points, is_data)

    @torch.compiler.allow_in_graph
    def f(*xs):
        ys = atoms(row.f(*rebuild(skeleton, xs), **row.kwargs))
        return [y for y in ys if isinstance(y, torch.Tensor) and y.requires_grad]

    return f, [torch.tensor(x, requires_grad=True) for x in points]


@pytest.mark.sweep(one_in=len(GROUPS))
@pytest.mark.timeout(900)
@pytest.mark.parametrize("rows", GROUPS, ids=lambda rows: rows[0].f.__name__)
def test_agrees_with_eager(rows):
    functions, inputs = zip(*map(bound, rows))

    def losses(inputs):
        outputs = [f(*xs) for f, xs in zip(functions, inputs)]
        return [sum((y * y + y.abs()).real.sum() for y in ys) + torch.zeros(()) for ys in outputs]

    def results(f):
        values = f(inputs)
        bars = iter(torch.autograd.grad(sum(values), atoms(inputs), materialize_grads=True))
        named = zip(rows, values, inputs)
        return {
            (i, r.f.__name__): (y, [next(bars) for _ in xs]) for i, (r, y, xs) in enumerate(named)
        }

    torch.compiler.reset()
    compiled = torch.compile(losses, fullgraph=True, options={"compile_threads": 1})
    torch.testing.assert_close(results(compiled), results(losses), equal_nan=True)


@pytest.mark.parametrize(
    "f", [lambda z: norm(z, axis=-1), lambda z: det(z).abs()], ids=["norm", "det"]
)
def test_a_branch_on_complex_tensors(f):
    z = torch.tensor([[3, 4j], [0, 0]], requires_grad=True)
    torch.compiler.reset()
    compiled = torch.compile(f, fullgraph=True, options={"compile_threads": 1})
    torch.testing.assert_close(*[torch.autograd.grad(g(z).sum(), z) for g in (compiled, f)])

"""NVIDIA Warp's time over ours on the CPU, for the rotations of 3×3 matrices and their gradient.

python -m benchmarks.warp_polar      (with `.[bench]` installed)
"""

import numpy as np
import torch
import warp as wp

from benchmarks.timing import interleaved
from rules.linalg import polar


@wp.kernel
def _rotations(A: wp.array(dtype=wp.mat33), Q: wp.array(dtype=wp.mat33)):
    U, _s, V = wp.svd3(A[wp.tid()])
    Q[wp.tid()] = U * wp.transpose(V)


def main(count=100_000):
    # Warp's U and V are rotations, so its product is the polar factor only if det A > 0.
    A, Q_bar = np.random.default_rng(0).normal(size=(2, count, 3, 3)).astype("float32")
    A = A / 8 + np.eye(3, dtype="float32")
    x, y_bar = (wp.array(M, wp.mat33, device="cpu", requires_grad=M is A) for M in (A, Q_bar))
    y = wp.zeros_like(x)
    tracked, weights = torch.tensor(A, requires_grad=True), torch.tensor(Q_bar)

    def theirs():
        x.grad.zero_()
        with wp.Tape() as tape:
            wp.launch(_rotations, count, [x], [y], device="cpu")
        tape.backward(grads={y: y_bar})
        return x.grad.numpy()

    def ours():
        return torch.autograd.grad(polar(tracked).U, tracked, weights)[0].numpy()

    assert np.median(np.abs(theirs() - ours())) < 1e-3, "the gradients differ"
    slow, fast, ratio = interleaved(theirs, ours)
    print(f"Warp {slow * 1e3:.1f} ms, ours {fast * 1e3:.1f} ms: {ratio:.1f}")


if __name__ == "__main__":
    main()

"""Resident memory over many eager training steps through each adapter. It must stay flat."""

import argparse
import gc
import resource

import jax
import numpy as np
import torch

from rules.base import tanh
from rules.linalg import det, norm

START = np.eye(4, dtype=np.float32) + 0.1


def in_torch():
    gc.disable()
    A = torch.tensor(START, requires_grad=True)
    while True:
        (norm(tanh(A)) + det(A)).backward()
        A.data -= 1e-6 * A.grad
        A.grad = None
        yield


def in_jax():
    gc.enable()
    A = jax.numpy.asarray(START)
    while True:
        A = A - 1e-6 * jax.grad(norm)(A)  # Eager JAX takes milliseconds for each rule.
        yield


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    steps = parser.parse_args().steps
    for training in in_torch, in_jax:
        peaks = []
        for step, _ in zip(range(1, steps + 1), training()):
            if step % (steps // 10) == 0:
                peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
                print(f"{training.__name__:9}{step:8} steps {peaks[-1]:8.1f} MB", flush=True)
        if peaks[-1] > peaks[0] + 5:
            raise SystemExit(f"{training.__name__}: memory grew")


if __name__ == "__main__":
    main()

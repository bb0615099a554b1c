"""torch's own sample inputs, for every spelling of a function that has a translation."""

import functools
import random
import re

import torch
from torch.testing._internal.common_methods_invocations import op_db

from rules.core.dispatch.tables import TABLES, load_translations
from rules.core.values.trees import atoms, map_leaves
from rules.translations.torch_overrides import canonical

load_translations()
TRANSLATED = {
    t.name: t
    for f, t in TABLES.items()
    if f is t.function and t.body and t.name.startswith(("torch.", "Tensor."))
}

# Functions that have no OpInfo of their own, and the one whose samples fit.
_BORROWED = {
    "torch.pdist": "nn.functional.pdist",
    "torch.nn.functional.softmax": "softmax",
    "torch.nn.functional.log_softmax": "log_softmax",
    "Tensor.__rpow__": "__rpow__",
    "Tensor.__rtruediv__": "__rdiv__",
    "Tensor.__pow__": "pow",
    "Tensor.__matmul__": "matmul",
    "Tensor.true_divide": "true_divide",
    "torch.det": "linalg.det",
    "Tensor.det": "linalg.det",
    "torch.slogdet": "linalg.slogdet",
    "Tensor.slogdet": "linalg.slogdet",
    "torch.special.polygamma": "polygamma",
}


@functools.cache
def _by_function():
    found = {}
    for op in op_db:
        if op.variant_test_name == "singular":  # Its samples are factors of the argument.
            continue
        for name in op.name, *[alias.name for alias in op.aliases or ()]:
            for spelling in name, f"torch.{name}", f"Tensor.{name}":
                found.setdefault(spelling, []).append(op)
    return found


def infos(table):
    return _by_function().get(_BORROWED.get(table.name, table.name), [])


def is_tensor(x):
    return isinstance(x, torch.Tensor)


def is_float(x):
    return is_tensor(x) and (x.is_floating_point() or x.is_complex())


def tensors(value):
    return [x for x in atoms(value) if is_tensor(x)]


def arguments(op, sample):
    args = (sample.input, *sample.args)
    if op.name == "polygamma":
        args = args[::-1]
    elif op.name == "where":
        args = args[1], args[0], args[2]
    elif op.name == "einsum":
        args = args[1], *args[0]
    return args, sample.kwargs


@functools.lru_cache(16)
def _samples(op_index, dtype):
    torch.manual_seed(0)
    op = op_db[op_index]
    # `op.sample_inputs` inspects the stack for every sample, which takes longer than the test.
    return [arguments(op, s) for s in op.sample_inputs_func(op, "cpu", dtype, False)]


_INDEX = {id(op): i for i, op in enumerate(op_db)}


def samples(table, dtype, most):
    """Calls that torch supports. Each spelling and dtype gets a choice of its own."""
    found = [
        call
        for op in infos(table)
        if op.supports_dtype(dtype, "cpu")
        for call in _samples(_INDEX[id(op)], dtype)
        if is_tensor(call[0][0]) or not table.name.startswith("Tensor.")
    ]
    return random.Random(f"{table.name}{dtype}").sample(found, min(most, len(found)))


def bad_samples(table):
    ops = [op for op in infos(table) if op.error_inputs_func]
    return [
        arguments(op, bad.sample_input) for op in ops for bad in op.error_inputs_func(op, "cpu")
    ]


def grouped(tables):
    """The spellings of each function, which share its samples."""
    groups = {}
    for table in tables:
        groups.setdefault(canonical(table), []).append(table)
    return groups


def map_floats(f, call):
    return map_leaves(f, call, is_float)


def summary(table, call):
    def brief(x):
        return f"{x.dtype}{list(x.shape)}"

    return f"{table.name}{map_leaves(brief, call, is_tensor)}"


def assert_same_values(got, want, note):
    """To the rounding of the largest entry, in the coarsest precision that is named in `note`."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype), note
    if not is_float(want):
        assert torch.equal(got, want), note
        return
    coarsest = next((d for d in ("bfloat16", "float16", "float32") if d in note), "float64")
    eps = max(torch.finfo(want.dtype).eps, torch.finfo(getattr(torch, coarsest)).eps)
    tolerance = 8 * eps if eps > 1e-4 else 1000 * eps
    if "polygamma" in note:  # torch's series for order 1 is cut off at about 1e-10.
        tolerance = max(tolerance, 1e-9)
    if re.search("special.(bessel_[jy]|airy_ai)", note):  # torch's are up to 1e-6 from mpmath's.
        tolerance = max(tolerance, 2e-6)
    sizes = want.detach().abs().double().nan_to_num(0, 0, 0)
    scale = max(sizes.max().item() if sizes.numel() else 0, 1)
    torch.testing.assert_close(
        got,
        want,
        rtol=0,
        atol=tolerance * scale,
        equal_nan=True,
        msg=lambda text: f"{note}: {text}",
    )

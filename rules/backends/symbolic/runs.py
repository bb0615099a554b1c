"""Compiling a formula with llvmlite, and running it on arrays, in several threads."""

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from rules.backends.arrays import Array
from rules.backends.symbolic.control import leaves, mapped
from rules.backends.symbolic.kernels import OUTER, Kernel, inputs_of
from rules.backends.symbolic.symbols import Moved, Symbol, refuse

_WORK_OF_A_THREAD = 1 << 21
"""Starting a thread takes about as long as a fifth of this many operations."""

_SHORT = 64
"""An inner axis shorter than this wastes lanes, so a longer one takes its place."""

Operand = tuple[Any, tuple[int, ...] | None]
"""An argument's dtype, and the shape of a batch element, which is None for a long row."""


@functools.lru_cache(256)
def _machine_code(text: str) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=2, jit=True
    )
    module = llvm.parse_assembly(text)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_new_gvn_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    function: Any = signature(engine.get_function_address("kernel"))
    function.engine = engine  # It owns the code.
    return function


def _checked(y: Any) -> Symbol:
    if not (isinstance(y, Symbol) and y.batched) or any(x.mixes for x in y.nodes.flat):
        refuse("each result must be an array, with one element for each element of the batch")
    return y


def _merged(lengths: Sequence[int], strides: Sequence[Sequence[int]]) -> list[tuple[int, list]]:
    """Axes as (length, each operand's stride), with neighbours joined where all operands allow."""
    axes: list[tuple[int, list]] = []
    for n, steps in zip(lengths, map(list, zip(*strides))):
        if axes and axes[-1][1] == [n * step for step in steps]:
            axes[-1] = axes[-1][0] * n, steps
        elif n > 1:
            axes.append((n, steps))
    return axes


def _is_packed(x: Array, ndim: int, stride: int) -> bool:
    """Whether elements `stride` apart, whose axes follow `ndim` others, leave no gaps."""
    size = x.itemsize
    for step, n in sorted(zip(x.strides[ndim:], x.shape[ndim:])):
        if n > 1 and step != size:
            return False
        size *= n
    return stride == size


class Program:
    """A formula, compiled for arguments with these dtypes and shapes of entries."""

    def __init__(self, formula: Callable[..., Any], operands: Sequence[Operand]) -> None:
        arguments = [
            inputs_of(dtype, (1,) if shape is None else shape, k, long=shape is None)
            for k, (dtype, shape) in enumerate(operands)
        ]
        results = mapped(_checked, formula(*arguments))
        kernel = Kernel(arguments, leaves(results))
        self.function, self.size = _machine_code(kernel.text()), kernel.size
        self.rows, self.weight, self.spare = kernel.rows, kernel.weight, kernel.spare
        self.long = [x.long for x in kernel.operands]
        self.results = mapped(
            lambda y: type(y)(np.empty(y.nodes.shape, object), y.dtype, long=y.long), results
        )

    def __call__(self, backend: Any, xs: list[Array], batch: tuple[int, ...]) -> Any:
        """The results in the backend's library, from NumPy arrays that have the whole batch."""
        ndim, length = len(batch), max(x.shape[-1] for x in xs) if self.rows else 0
        order = list(range(ndim))
        if all(x.ndim == ndim for x in xs):  # Like a ufunc's result, ours follows its argument.
            leading = max(xs, key=lambda x: np.count_nonzero(x.strides)).strides
            order.sort(key=lambda a: -abs(leading[a]) if all(leading) else 0)

        def allocated(y: Symbol) -> Array:
            shape = (*batch, *((length,) if y.long else y.nodes.shape))
            entries = list(range(ndim, len(shape)))
            axes = entries + order if type(y) is Moved else order + entries
            return backend.empty(shape, y.dtype, axes)

        results = mapped(allocated, self.results)
        self._run([*xs, *map(backend.shared_with_numpy, leaves(results))], order, backend)
        return results

    def _run(self, arrays: list[Array], order: list[int], backend: Any) -> None:
        ndim, shape = len(order), arrays[0].shape
        strides = [[x.strides[a] for a in order] for x in arrays]
        axes = _merged([shape[a] for a in order], strides)
        if self.rows:
            length = max(x.shape[-1] for x, long in zip(arrays, self.long) if long)
            inner = [x.strides[-1] if long else 0 for x, long in zip(arrays, self.long)]
        else:
            axes = axes or [(1, [0] * len(arrays))]
            longest = max(range(len(axes)), key=lambda a: axes[a][0])
            length, inner = axes.pop(-1 if axes[-1][0] >= _SHORT else longest)
        axes = [(1, [0] * len(arrays))] * (OUTER - len(axes)) + axes
        extra, outer = axes[:-OUTER], axes[-OUTER:]
        blocks = 1 if self.rows else -(-length // self.size)
        count = math.prod(n for n, _ in outer)
        items, work = count * blocks, count * length * self.weight
        threads = max(1, min(backend.threads(), items, work // _WORK_OF_A_THREAD))
        scratch = np.empty((threads, self.spare * length))
        chunk = max(1, items // (8 * threads))
        header = [0, 0, scratch.ctypes.data, items, chunk, length, blocks]
        for index in np.ndindex(*[n for n, _ in extra]):
            table = [*header, outer[1][0], outer[2][0]]
            for k, x in enumerate(arrays):
                start = x.ctypes.data + sum(i * steps[k] for i, (_, steps) in zip(index, extra))
                table += [start, *[steps[k] for _, steps in outer], inner[k], *x.strides[ndim:]]
                table.append(_is_packed(x, ndim, inner[k]))
            backend.in_threads(self.function, np.array(table, np.int64), threads, (arrays, scratch))

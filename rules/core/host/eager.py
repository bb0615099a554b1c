"""A host rule in plain reverse mode, where the caller has values and can hold the pullback itself.

This needs no token, no table of kept runs, and no primitive between the adapter and the rule.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rules.backends import quiet
from rules.backends.arrays import Array
from rules.core.calls.call import Flags
from rules.core.host import kept_runs
from rules.core.host.as_written import AsWritten
from rules.core.host.callbacks import checked_arrays, has_shape, spec_of
from rules.core.host.direct import first_run
from rules.core.values.trees import flatten


class EagerRun:
    """One run of the rrule of the `HostCall` `call`, for a framework's `arrays`.

    `xs` are NumPy copies of them. `values` are the outputs as NumPy arrays, which
    nobody may change, and `specs` say what they are declared to be.
    """

    __slots__ = ("call", "run", "specs", "values")

    @quiet
    def __init__(self, call: Any, arrays: Sequence[Array], xs: list[Array]) -> None:
        likes: list[Any] = []
        self.call = call
        call.output = flatten(call.result_like(arrays), likes, has_shape)
        self.specs = [spec_of(y, arrays) for y in likes]
        y, self.run = first_run(call, xs)
        self.values = [*map(np.array, checked_arrays(call.table.name, y, call.output, self.specs))]

    @quiet
    def pull(self, xs: Iterable[Array], vs: Sequence[Any], wanted: Flags) -> list[Any]:
        """The cotangents that are `wanted`, which the rule may still hold, all in NumPy.

        `xs` yields new copies of the arrays, and is read only if the rule has to run again.
        """
        if self.call.kwargs or self.run is None or self.call.table.parameters.options:
            self.call._refuse_settings(wanted)
        if self.run is None or self.run.is_overwritten():
            written = AsWritten(self.call, [*xs])
            ys, run = written.rrule()
            written.require_same(ys, [y if y.dtype.kind in "fc" else None for y in self.values])
            self.run = run
        return self.run.work(vs, wanted)

    def token(self) -> Array:
        """A NumPy token by which `HostCall.pull` finds this run, for as long as it lives."""
        token = kept_runs.new_token(())
        if self.run:
            kept_runs.file(token, self.run)
        return token

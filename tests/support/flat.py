"""A row of the sample table as maps between flat lists of arrays."""

import numpy as np

import rules
from rules.core.dispatch.tables import lookup
from rules.core.values.nesting import nest
from rules.core.values.trees import Slot, flatten, rebuild
from rules.testing.problems import is_array, is_perturbable, spelled_out


def is_data(x):
    return is_array(x) and is_perturbable(x)


class Flat:
    """`points` are the row's arrays, and `free` lists those that have a derivative.

    A tangent or cotangent is None where it is a symbolic zero.
    """

    def __init__(self, row, dtype):
        self.row, self.points = row, []
        table = lookup(row.f)
        args, self.kwargs = table.bind(row.arguments(dtype), dict(row.kwargs))
        self.skeletons = [flatten(a, self.points, is_array) for a in args]
        options = table.parameters.options
        fixed = {s.index for i, s in enumerate(self.skeletons) if i in options and type(s) is Slot}
        self.free = [i for i, x in enumerate(self.points) if is_data(x) and i not in fixed]

    def arguments(self, inputs):
        return [rebuild(s, inputs) for s in self.skeletons]

    def call(self, inputs):
        outputs = []
        flatten(self.row.f(*self.arguments(inputs), **self.kwargs), outputs, is_array)
        return outputs

    def reverse(self, inputs):
        """The outputs and their pullback."""
        y, pullback = rules.rrule(self.row.f, *self.arguments(inputs), **self.kwargs)
        outputs = []
        skeleton = flatten(y, outputs, is_array)

        def pull(y_bars):
            bars = pullback(nest(skeleton, y_bars), lazy=True)[1:]
            return spelled_out(self.skeletons, bars, len(inputs))

        return outputs, pull

    def forward(self, inputs, x_dots):
        """The outputs and their tangents."""
        dots = (rules.NoTangent(), *[nest(s, x_dots) for s in self.skeletons])
        y, y_dot = rules.frule(dots, self.row.f, *self.arguments(inputs), **self.kwargs)
        outputs = []
        skeleton = flatten(y, outputs, is_array)
        return outputs, spelled_out([skeleton], [y_dot], len(outputs))


def draw(rng, x):
    """A random NumPy array with the shape and dtype of `x`, which is in any library."""
    dtype = np.dtype(str(x.dtype).removeprefix("torch."))
    real, imaginary = rng.standard_normal((2, *x.shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real, dtype)
